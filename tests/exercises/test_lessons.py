"""What the lessons say is true. nbval compares their text; this checks pictures and prose."""

import functools
import re
import subprocess
import sys
from dataclasses import replace

import nbformat
import numpy as np
import pytest
from lessons import LESSONS, NOTEBOOKS, block, lesson, read, run
from nbformat import v4
from nbval.plugin import get_sanitize_patterns

import clfuse as cf
from clfuse.analysis.timing import Timing
from clfuse.analysis.trace.touches import landings_in
from clfuse.exercises import attempt
from clfuse.runtime import devices

ROOT = NOTEBOOKS.parent


def moved(program):
    return program.cost().bytes_loaded + program.cost().bytes_stored


def same(x):
    return x + 0


def product(a, b):
    return a @ b


def fused(fn, *shapes, dtype=np.float32, **options):
    specs = (cf.Spec(shape, dtype) for shape in shapes)
    return cf.fuse(fn, *specs, **{"work_group": (1, 1), **options})


# The saved files


every_lesson = pytest.mark.parametrize("path", LESSONS.values(), ids=lambda path: path.stem)
GLOSSARY = NOTEBOOKS / "glossary.md"


def text_of(path, kind):
    return "\n".join(cell.source for cell in read(path).cells if cell.cell_type == kind)


@every_lesson
def test_a_lesson_has_every_part(path):
    number, prose, code = int(path.name[:2]), text_of(path, "markdown"), text_of(path, "code")
    assert prose.startswith(f"# {number}. ")
    assert re.search(r"\*\*Goals.*\*\*Predict.*## Exercises.*## Recap", prose, re.DOTALL)
    assert "attempt(" in code
    assert "](glossary.md#" in prose
    assert (NOTEBOOKS / "solutions" / f"{path.stem}.py").exists()
    if number + 1 in LESSONS:
        assert f"]({LESSONS[number + 1].name})" in prose.split("## Recap")[-1]


@pytest.mark.parametrize("path", [GLOSSARY, *NOTEBOOKS.glob("*.ipynb")], ids=lambda path: path.stem)
def test_every_link_leads_to_a_file_or_a_term_of_the_glossary(path):
    glossary = GLOSSARY.read_text("utf-8")
    terms = {term.lower().replace(" ", "-") for term in re.findall("^## (.*)", glossary, re.M)}
    prose = glossary if path == GLOSSARY else text_of(path, "markdown")
    for link in re.findall(r"\]\((.*?)\)", re.sub("`[^`]*`", "", prose)):
        name, _, term = link.partition("#")
        target = NOTEBOOKS / name if name else path
        assert target.exists(), link
        assert target != GLOSSARY or not term or term in terms, link


@every_lesson
def test_each_predict_has_an_answer_that_a_handout_can_fold_away(path):
    marks = ""
    for cell in read(path).cells:
        if "answer" in cell.metadata.get("tags", []):
            assert cell.cell_type == "markdown"
            assert not re.search(r"^#+ |\*\*Predict", cell.source, re.M)
            marks += "A"
        elif cell.cell_type == "markdown":
            marks += "".join(re.findall(r"^(?:> )?\*\*(P)redict", cell.source, re.M))
    assert re.fullmatch("(PA+)+", marks)


@every_lesson
def test_a_lesson_is_saved_small_with_its_outputs(path):
    text = path.read_text("utf-8")
    counts = [cell.execution_count for cell in read(path).cells if cell.cell_type == "code"]
    # nbval compares nothing in a cell that was not run.
    assert counts == list(range(1, len(counts) + 1))
    assert "image/png" in text
    assert len(text) < 250_000
    for unwanted in ("widget-view", "widget-state", '"stderr"', "iopub", f"{ROOT}/", "ipykernel_"):
        assert unwanted not in text


@pytest.mark.parametrize("number", [1, 2, 3, 6, 9])
def test_excerpts_of_vector_accesses_are_found_where_those_are_spelt_as_casts(number, monkeypatch):
    own = devices.target_of
    monkeypatch.setattr(devices, "target_of", lambda d: replace(own(d), casts_for_wide_access=True))
    run(number)  # An excerpt raises if it finds nothing.


@pytest.mark.parametrize(
    ("number", "programs"),
    [
        (
            3,
            lambda s: [
                p.replace(boundary=name) for p in (s.prog, s.large) for name in s.strategies
            ],
        ),
        (5, lambda s: [s.prog, s.reshaped, s.local]),
    ],
)
def test_the_costs_shown_are_the_same_on_a_gpu(number, programs, request):
    def shown(s):
        costs = (program.cost() for program in programs(s))
        return [(c.launches, c.cells_computed_twice, c.bytes_loaded, c.bytes_stored) for c in costs]

    own = shown(lesson(number))
    request.getfixturevalue("large_gpu")
    assert shown(run(number)) == own


def test_the_sanitiser_hides_times_and_nothing_that_is_counted():
    def clean(text):
        for pattern in get_sanitize_patterns((ROOT / "tests/nbval.cfg").read_text("utf-8")):
            text = re.sub(*pattern, text)
        return text

    times = [Timing((t, 2 * t), f"device {t}", 10**9, 10**9) for t in (1e-6, 0.02, 3)]
    assert {clean(f"fused: {timing}\nnext") for timing in times} == {"fused: TIMING\nnext"}
    counted = f"{lesson(2).prog.cost()}\nThe worst is 365.0; expected 527.0 ± 0. On line 48."
    assert clean(counted) == counted


def test_refreshing_saves_outputs_but_leaves_a_broken_notebook_alone(tmp_path):
    sources = {
        "good": "import ipywidgets; ipywidgets.IntSlider(7)",
        "raises": "1 / 0",
        "warns": "import warnings; warnings.warn('careful')",
    }
    paths = [tmp_path / f"{name}.ipynb" for name in sources]
    for path, source in zip(paths, sources.values(), strict=True):
        nbformat.write(v4.new_notebook(cells=[v4.new_code_cell(source)]), path)
    before = [path.read_bytes() for path in paths]
    command = [sys.executable, ROOT / "tools/refresh_notebooks.py", tmp_path / "absent", *paths]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert all(word in done.stderr for word in ("cannot be read", "ZeroDivisionError", "careful"))
    assert [path.read_bytes() for path in paths[1:]] == before[1:]
    saved = read(paths[0])
    assert saved.cells[0].outputs[0].data == {"text/plain": "IntSlider(value=7)"}
    assert "widgets" not in saved.metadata
    assert not saved.cells[0].metadata


# Each lesson's pictures and claims, then its exercises' answers found by another route


def test_1_the_measured_owners_are_the_predicted_ones():
    s = lesson(1)
    expected = np.kron(np.arange(12).reshape(4, 3), np.ones((2, 4), int))
    np.testing.assert_array_equal(s.tiling.owner, expected)
    np.testing.assert_array_equal(s.trace.owner["out"], expected)
    assert divmod(expected[5, 6], 3) == (2, 1)
    assert block(s.trace.work_item(2, 1).stores["out"]) == (range(4, 6), range(4, 8))
    assert s.single.cost().work_items == 96


def test_1_answers():
    program = fused(same, (48, 80), tile=(4, 8))
    assert attempt("count_work_items", program.cost().work_items)
    assert attempt("find_the_owner", divmod(program.kernels[0].tiling.owner[13, 42], 10))
    assert attempt("launch_size", program.kernels[0].global_size)


def test_2_each_bug_leaves_the_mark_described():
    s = lesson(2)
    written = s.prog.replace(mistake="grid_rounded_down").check(s.x, s.bias).results["out"].written
    assert block(np.argwhere(written)) == (range(8), range(12))

    assert len(s.no_edge.trace().violations) == 52
    wrong = np.argwhere(s.no_edge.check(s.x, s.bias).results["out"].status == "wrong")
    assert len(wrong)
    assert (wrong[:, 0] >= 1).all()
    assert (wrong[:, 1] < 2).all()

    report = s.overread.check(s.x, s.bias)
    assert (report.ok, report.wrong, report.unwritten) == (False, 0, 0)
    strays = {(v.tensor, v.index, v.work_item) for v in s.trace.violations}
    assert strays == {("bias", (n,), (row, 3)) for n in (14, 15) for row in range(3)}


def test_2_the_sweep_passes_only_where_the_tile_divides():
    results = lesson(2).no_edge.replace(tile=(2, 3)).sweep(progress=False).results
    assert results == {(m, n): m % 2 == n % 3 == 0 for m, n in results}
    assert results.keys() >= {(m, n) for m in range(1, 5) for n in range(1, 7)}


def test_2_the_store_map_shows_both_stores_to_the_cells_on_the_left():
    s = lesson(2)
    trace = s.no_edge.trace()
    landed = landings_in(
        [each for each in trace.touches if each.kind == "store"], cf.Spec((10, 14))
    )
    assert block(np.argwhere(landed)) == (range(1, 10), range(2))
    assert landed.sum() == 18


def test_2_answers():
    program = fused(same, (37, 53), tile=(4, 8), boundary="partial_last")
    report = program.replace(mistake="grid_rounded_down").check()
    assert attempt("unwritten_cells", report.unwritten)
    strays = program.replace(mistake="no_edge").trace().violations
    assert attempt("stray_stores", len(strays))
    assert (8, 55) in {v.index for v in strays}
    assert attempt("where_it_lands", np.unravel_index(8 * 53 + 55, (37, 53)))


def test_3_the_bands_and_the_branches_are_as_described():
    s = lesson(3)
    twice = np.outer(1 + np.isin(range(10), (2, 3)), 1 + np.isin(range(14), (2, 3)))
    np.testing.assert_array_equal(s.prog.kernels[0].tiling.compute_counts, twice)
    np.testing.assert_array_equal(s.prog.trace().loads["x"], twice)
    np.testing.assert_array_equal(s.prog.trace().stores["out"], np.ones((10, 14)))
    overlap = s.prog.replace(boundary="overlap")
    np.testing.assert_array_equal(overlap.trace().stores["out"], twice[::-1, ::-1])

    sources = {name: s.prog.replace(boundary=name).source for name in s.strategies}
    branches = {name: source.count("if (") for name, source in sources.items()}
    assert [branches[name] for name in s.strategies if name != "guard"] == [6, 3, 0, 0]
    assert "vload" not in sources["guard"]
    assert max(sources, key=lambda name: len(sources[name])) == "partial_last"


def test_3_the_five_agree_and_pad_moves_three_times_the_bytes():
    s = lesson(3)
    x = np.arange(140, dtype=np.float32).reshape(10, 14)
    for name in s.strategies:
        np.testing.assert_array_equal(s.prog.replace(boundary=name)(x), 2 * x + 1)
    *others, pad = (moved(s.large.replace(boundary=name)) for name in s.strategies)
    assert pad / np.array(others) == pytest.approx(3, abs=0.05)
    assert round(s.large.cost().cells_computed_twice / 1002**2, 3) == 0.004


def test_3_answers():
    tiling = cf.Tiling((1, 37), (1, 8), "partial_first")
    assert attempt("shifted_start", tiling.work_item(0, 2).computed[1].start)
    program = fused(same, (37, 53), tile=(4, 8), boundary="partial_first")
    assert attempt("computed_twice", (program.trace().loads["x"] > 1).sum())
    # One input and one result.
    assert attempt("padding_bytes", program.replace(boundary="pad").cost().padding_bytes / 2)


def test_4_fusion_saves_the_trips_described():
    s = lesson(4)
    assert (moved(s.unfused), moved(s.fused)) == (10_000, 4000)
    for depth in (512, 4):
        program = fused(s.layer, (512, depth), (depth, 512), (512,), **s.options)
        assert moved(program.replace(fusion=False)) - moved(program) == 4 * 512 * 512 * 4
    layers = fused(s.two_layers, (16, 32), (32, 32), (32, 8), **s.options)
    assert [kernel.tiling.grid[1] for kernel in layers.kernels] == [8, 2]
    assert [len(fused(fn, (16, 32)).kernels) for fn in (s.centre_rows, s.centre_columns)] == [1, 2]


def test_4_answers():
    def tanhs(x):
        return functools.reduce(lambda value, _: np.tanh(value), range(10), x)

    def network(x, w1, bias, w2):
        return 2 * (np.tanh(cf.relu(x) @ w1 + bias) @ w2)

    chain = fused(lambda x, y, z: cf.relu(x * y + z), 1000, 1000, 1000, tile=(1, 4), fusion=False)
    assert attempt("unfused_traffic", moved(chain))
    long = fused(tanhs, 64, tile=(1, 4))
    assert attempt("long_chain", moved(long.replace(fusion=False)) / moved(long))
    assert attempt("count_kernels", len(fused(network, (8, 8), (8, 8), 8, (8, 8)).kernels))


def test_5_one_work_item_reads_what_the_pictures_show():
    s = lesson(5)
    rows, columns = (range(4, 8), range(14)), (range(14), range(8, 12))
    native = s.prog.trace().work_item(1, 2)
    assert (block(native.loads["a"]), block(native.loads["b"])) == (rows, columns)
    packed = [block(cells) for cells in s.reshaped.trace().work_item(1, 2).loads.values()]
    assert packed == [(range(1, 2), range(56)), (range(2, 3), range(56))]
    assert (block(s.item.via_local["a"]), block(s.item.via_local["b"])) == (rows, columns)
    assert sum(map(len, s.item.loads.values())) == 56
    assert not set(s.item.loads["a"][:, 0]) <= set(rows[0])  # Some are for its neighbours.
    loaded = s.local.cost().bytes_loaded
    assert loaded == s.prog.cost().bytes_loaded / 2
    assert loaded == s.prog.replace(tile=(8, 8)).cost().bytes_loaded


def test_5_answers():
    def loads(side, **options):
        return fused(product, (side, side), (side, side), k0=4, **options).cost().bytes_loaded / 4

    assert attempt("gemm_loads", loads(64, tile=(4, 8), gemm="native"))
    tiles = [(rows, 36 // rows) for rows in (1, 2, 3, 4, 6, 9, 12)]
    assert attempt("best_tile", min(tiles, key=lambda tile: loads(36, tile=tile, gemm="native")))
    assert attempt("local_loads", loads(64, tile=(4, 4), gemm="local", work_group=(4, 4)))


def test_6_tiles_span_planes_only_when_collapsed():
    s = lesson(6)
    np.testing.assert_array_equal(s.batched.trace().loads["b"], np.full((6, 8), 6))
    apart, merged = (program.trace(s.view) for program in (s.apart, s.merged))
    assert apart.owner["out"][..., 0].ravel().tolist() == [
        4 * plane + first for plane in range(3) for first in (0, 0, 0, 0, 2)
    ]
    assert merged.owner["out"][..., 0].ravel().tolist() == [row // 4 * 2 for row in range(15)]
    for trace in (apart, merged):
        assert trace.violations == []
        assert (trace.loads["x"] == 1).all()


def test_6_answers():
    batched = fused(product, (6, 12, 20), (20, 16), tile=(4, 4), gemm="native")
    assert attempt("shared_b", np.unique(batched.trace().loads["b"]).item())
    assert attempt("element_position", lesson(6).view[2, 4, 5].item())
    programs = (fused(same, (8, 5, 16), tile=(4, 8), collapse=n) for n in (1, 2))
    assert attempt("spanning_planes", [program.cost().work_items for program in programs])


def test_7_the_halo_the_frame_and_the_false_edges():
    s = lesson(7)
    assert block(s.item.loads["x"]) == (range(4, 10), range(8, 14))
    assert block(np.argwhere(s.dark == s.light)) == (range(4, 96), range(4, 86))
    assert (s.dark <= s.light).all()

    border, nearest = (
        s.blur_with(mode, s.small).trace(s.small).loads["x"]
        for mode in ("clamp_to_border", "clamp_to_nearest")
    )
    np.testing.assert_array_equal(border, np.outer([1, 2, 2, 2, 2, 1], [1, 2, 2, 2, 2, 2, 2, 1]))
    np.testing.assert_array_equal(nearest, np.full((6, 8), 4))

    across, down = s.result[0].transpose(2, 0, 1)
    assert np.median(across[:, -1]) == np.median(down[0]) == 255
    assert max(np.median(across[:, -2]), np.median(down[1])) < 64


def test_7_answers():
    def window(x):
        return sum(x[i : i + 12, j : j + 24] for i in range(5) for j in range(5))

    item = fused(window, (16, 28), tile=(4, 8)).trace().work_item(1, 1)
    assert attempt("halo_cells", len(item.loads["x"]))
    assert attempt("dark_corner", lesson(7).border(np.full((100, 90), 90, np.float32))[0, 0])
    result = cf.conv2d(np.ones((1, 37, 53, 1)), np.ones((3, 3, 1, 1)), stride=2, padding=1)
    assert attempt("strided_output", result.shape[1:3])


def test_8_a_half_sum_stalls_and_the_bound_tells_rounding_from_a_bug():
    s = lesson(8)
    np.testing.assert_array_equal(s.sums, np.minimum(s.counts, 2048))
    right, wrong = (program.check(s.a, s.b).results["out"] for program in (s.prog, s.buggy))
    assert (right.error < right.bound / 10).all()
    assert (wrong.status == "wrong").all()
    assert 200 < (wrong.error / wrong.bound).max() < 1000

    steps = cf.fuse(s.floored, s.tenths, s.ones, **s.options).check(s.tenths, s.ones)
    on_a_step = steps.results["out"].status == "on a step"
    np.testing.assert_array_equal(on_a_step, np.tile(np.arange(1, 31) % 10 == 0, (8, 1)))


def test_8_answers():
    assert attempt("next_half", np.nextafter(np.float16(1000), np.float16(2000)).item())
    quarters, ones = np.full((41, 4000), 0.25, np.float16), np.ones((4000, 1), np.float16)
    assert attempt("stalled_sum", lesson(8).narrow(quarters, ones)[0, 0].item())
    x = np.arange(300, dtype=np.float16)
    assert attempt("largest_square", x[np.isfinite(cf.fuse(lambda x: x * x, x)(x))].max().item())


def test_9_only_the_careless_kernel_strays_and_only_at_its_edges():
    s = lesson(9)
    strays = {violation.work_item for violation in s.careless.trace().violations}
    assert strays == {(row, col) for row in range(3) for col in range(3) if 2 in (row, col)}
    assert s.careful.check()
    assert s.summed.trace().violations == []
    assert s.mirrored.check()


def test_9_a_sweep_finds_a_missing_barrier_that_no_value_need_show():
    def sharing(has_barrier):
        def build(w, x, out):
            at, x, out = w.tile_origin(), *(t.sampler(rows="skip", cols="skip") for t in (x, out))
            shared = w.local("shared", (2,))
            w.store(shared, w.local_id(0), w.tile("zero", (1, 1)))
            if has_barrier:
                w.barrier()
            w.store(out, at, w.load(x, at) + w.load(shared, 1 - w.local_id(0)))

        return cf.kernel(build, cf.Spec((1, 2)), reference=same, tile=(1, 1), work_group=(1, 2))

    assert sharing(True).check()
    assert sharing(False).sweep(progress=False).report.trace.races


def lines_touched(trace):
    cells = np.concatenate([trace.work_item(0, col).loads["x"] for col in range(32)])
    return len(set(np.ravel_multi_index(cells.T, trace.loads["x"].shape) * 4 // 64))


def test_10_a_transpose_scatters_the_same_bytes_over_more_lines():
    s = lesson(10)
    assert (lines_touched(s.along.trace()), lines_touched(s.across.trace())) == (2, 32)
    assert s.along.cost() == s.across.cost()
    assert s.along.cost().arithmetic_intensity == 0.125


def test_10_answers():
    def intensity(n):
        return fused(product, (n, n), (n, n), gemm="native").cost().flops / (3 * 4 * n * n)

    assert attempt(
        "cache_lines", lines_touched(fused(lambda x: 2 * x[::8], 256, tile=(1, 1)).trace())
    )
    cost = fused(lambda x, y, z: x * y + z, 64, 64, 64, tile=(1, 4)).cost()
    assert attempt("memory_roof", min(4000, 200 * cost.arithmetic_intensity))
    assert intensity(384) == 64
    assert attempt("ridge_size", next(n for n in (119, 120, 121) if 200 * intensity(n) >= 4000))
