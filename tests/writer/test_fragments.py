"""Pieces of 16×16 cells that a warp shares: their lanes, their helpers, and their misuse."""

import re

import numpy as np
import pytest

import clfuse as cf
from clfuse.analysis.harness import Harness
from clfuse.core.errors import UnsupportedError, WriterError
from clfuse.ir.warps import definitions
from clfuse.program import plan_of
from clfuse.runtime.job import job_inputs, plain_job
from clfuse.writer import warps

WARP = {"grid": (1, 32), "work_group": (1, 32)}
LANE, VALUE = np.arange(32)[:, None], np.arange(8)
G, T = LANE // 4, LANE % 4

# The PTX manual's rows and columns, for each lane and each value of mma.m16n8k16.
A_CELLS = G + 8 * (VALUE // 2 % 2), 2 * T + VALUE % 2 + 8 * (VALUE // 4)
B_CELLS = 2 * T + VALUE[:4] % 2 + 8 * (VALUE[:4] // 2), G + 0 * VALUE[:4]
C_CELLS = G + 8 * (VALUE[:4] // 2), 2 * T + VALUE[:4] % 2


@pytest.fixture
def on_oclgrind(simulator, monkeypatch):
    """It builds these kernels in a hundredth of the time that PoCL takes."""
    monkeypatch.setattr(Harness, "call", lambda self, plan, *job: simulator.child.run(*job))


def cute(lane_strides, value_strides):
    """A layout as CUTLASS gives it, for lanes in a shape of (4, 8) and values by their bits."""
    values = VALUE[: 2 ** len(value_strides)]
    by_value = sum((values >> bit & 1) * stride for bit, stride in enumerate(value_strides))
    return T * lane_strides[0] + G * lane_strides[1] + by_value


def words(halves):
    return np.ascontiguousarray(halves, np.float16).view(np.uint32)


def small(shape, seed=0):
    return np.random.default_rng(seed).integers(-8, 9, shape).astype(np.float16)


def test_the_manual_and_cutlass_agree_on_the_lanes():
    assert np.array_equal(A_CELLS[0] + 16 * A_CELLS[1], cute((32, 1), (16, 8, 128)))
    assert np.array_equal(B_CELLS[1] + 8 * B_CELLS[0], cute((16, 1), (8, 64)))
    assert np.array_equal(C_CELLS[0] + 16 * C_CELLS[1], cute((32, 1), (16, 8)))


def operands(helper, instruction):
    """The variables after the instruction's text, in order."""
    text = "\n".join(definitions(helper)[helper])
    statement = re.search(instruction + r'.*?: "r".*?$', text, re.S | re.M)[0]
    return re.findall(r'"[=+]?[rf]"\(([\w.]+)\)', statement)


@pytest.mark.parametrize("use", ["A", "B"])
@pytest.mark.parametrize("transposed", [False, True])
def test_the_text_of_ldmatrix_gives_the_lanes_the_cells_that_mma_wants(transposed, use):
    text = "\n".join(definitions("load_fragment")["load_fragment"]).replace(" / ", " // ")
    text = re.sub(r"(\w+(?: == \w+)?) \? (.*) : (.*);", r"(\2) if \1 else (\3);", text)
    known = {"row": 0, "col": 0, "lane": np.arange(32), "use": use, "FOR_A": "A"}
    known |= {"turn": transposed, "AS_STORED": False, **{f"q{n}": f"q{n}" for n in range(4)}}
    for name in ("down_first", "down", "across"):
        known[name] = eval(re.search(rf"const \w+ {name} = (.*);", text)[1], known)
    named = re.search(r"offset = 2 \* PLACE_OF(\(.*\));", text)[1]
    rows, columns = eval(named, known)
    # CUTLASS counts through the 8 halves at lane 0's address, then those at lane 1's, and so on.
    dealt = cute((16, 1), (8, 64, 128)) if transposed else cute((2, 8), (1, 64, 128))
    cells = (16 * rows[dealt // 8] + columns[dealt // 8] + dealt % 8).reshape(32, 4, 2)
    results = operands("load_fragment", r"x4\.trans\.shared" if transposed else r"x4\.shared")[:4]
    returned = eval(re.search(r"return (.*q3.*);", text)[1].replace("(uint4)", ""), known)
    held = cells[:, list(map(results.index, returned))].reshape(32, 8)
    piece = np.arange(256).reshape(16, 16)
    assert np.array_equal(held, (piece.T if transposed else piece)[A_CELLS])


def test_the_text_of_mma_takes_each_half_of_b_and_of_the_sums_from_the_right_registers():
    text = "\n".join(definitions("mma_16x16")["mma_16x16"])
    assert operands("mma_16x16", "m16n8k16") == [
        "c0",
        "c1",
        "c2",
        "c3",
        "a.s0",
        "a.s1",
        "a.s2",
        "a.s3",
        "b0",
        "b1",
    ]
    assert "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}" in text
    piece, calls = np.arange(256).reshape(16, 16), re.findall(r"MMA_16X8\((s.*)\);", text)
    assert len(calls) == 2
    for half, call in zip(np.hsplit(piece, 2), calls, strict=True):
        *sums, b0, b1 = map(int, re.findall(r"s(\d)", call))
        assert np.array_equal(piece[A_CELLS][:, sums], half[C_CELLS])
        b_pairs = piece.T[A_CELLS].reshape(32, 4, 2)
        assert np.array_equal(b_pairs[:, [b0, b1]].reshape(32, 4), half[B_CELLS])


def every_helper(w, x, odd, plain, turned, sums_out, rounded, shuffled):
    """Each of two warps works on its own piece of x, and stores what each lane holds."""
    item, warp = w.let("item", w.local_id(0) + 16 * w.local_id(1)), w.let("warp", warps.warp(w))
    block = w.local("block", (16, 32), np.float16, swizzled=True)
    ragged = w.local("ragged", (16, 32), np.float16)
    row, col = w.let("row", item // 4), w.let("col", item % 4 * 8)
    assert warps.is_aligned(x, (item * 8,)) and not warps.is_aligned(odd, (item * 8 + 1,))
    warps.stage(w, block, (row, col), x, (item * 8,), w.min(item, 8))
    warps.stage(w, ragged, (row, col), odd, (item * 8 + 1,), item % 9)
    warps.commit(w)
    warps.wait(w)
    w.barrier()
    a = w.load_fragment(block, (0, warp * 16))
    b = w.load_fragment(ragged, (0, warp * 16), transposed=True)
    sums = w.tile("sums", (1, 8), value=1)
    w.mma(sums, a, b)
    # Each operand of mma has its own order of registers, so each is loaded both ways.
    a_turned = w.load_fragment(block, (0, warp * 16), transposed=True)
    w.mma(sums, a_turned, w.load_fragment(ragged, (0, warp * 16)))
    other = warps.shuffle_xor(w, "other", sums[:, :1], 5)
    held = a, b, sums, warps.to_fragment(sums), other
    for result, tile in zip((plain, turned, sums_out, rounded, shuffled), held, strict=True):
        w.store(result, (item, 0), tile)


def every_helper_in_numpy(x, odd):
    item = np.arange(64)[:, None]
    blocks = (
        np.where(np.less(VALUE, count), cells.reshape(64, 8), 0).reshape(16, 32)
        for cells, count in ((x, np.minimum(item, 8)), (odd[1:], item % 9))
    )
    a, b = (np.stack(np.hsplit(block, 2)) for block in blocks)

    def by_lane(pieces):
        return pieces[:, A_CELLS[0], A_CELLS[1]].reshape(64, 8)

    sums = by_lane(1 + a.astype(np.float32) @ b + a.mT.astype(np.float32) @ b.mT)
    return words(by_lane(a)), words(by_lane(b.mT)), sums, words(sums), sums[item[:, 0] ^ 5, :1]


def all_helpers():
    given = small(512), small(513, 1)
    launch = {"grid": (4, 16), "work_group": (4, 16)}
    return cf.kernel(every_helper, *given, reference=every_helper_in_numpy, **launch), given


def assert_same(found, wanted):
    assert [each.tolist() for each in found] == [each.tolist() for each in wanted]


def test_the_helpers_of_this_device_and_their_twins_give_each_lane_the_manuals_cells():
    """On NVIDIA the first run is of the PTX, and so proves the lanes that are drawn."""
    prog, given = all_helpers()
    wanted = every_helper_in_numpy(*given)
    assert_same(prog(*given), wanted)
    assert_same(prog.with_source("#define NO_PTX\n" + prog.source)(*given), wanted)


def test_the_quick_exp2_and_its_twin_round_to_the_same_halves():
    def powers(w, x, out):
        at = w.local_id(0), 0
        w.store(out, at, warps.exp2_flushed(w.load(x, at, (1, 8))))

    x = np.append(-np.arange(255), -np.inf).astype(np.float32).reshape(32, 8)
    prog = cf.kernel(powers, x, reference=lambda x: np.exp2(x).astype(np.float16), **WARP)
    for each in (prog, prog.with_source("#define NO_PTX\n" + prog.source)):
        assert np.array_equal(each(x), np.exp2(x).astype(np.float16))


def test_oclgrind_has_the_same_cells_and_finds_no_fault_in_the_twins(on_oclgrind, simulator):
    prog, given = all_helpers()
    assert_same(prog(*given), every_helper_in_numpy(*given))
    plan = plan_of(prog)
    inputs = job_inputs(plan, dict(zip(("x", "odd"), given, strict=True)))
    assert simulator.findings(plain_job(plan), inputs) == []


def copy_in(w, x, swizzled=False):
    block = w.local(f"{x.name}_block", x.shape, np.float16, swizzled=swizzled)
    with w.for_("cell", w.local_id(0) * 4, x.shape[0] * x.shape[1], 128) as cell:
        at = cell // x.shape[1], cell % x.shape[1]
        w.store(block, at, w.load(x, at, (1, 4)))
    return block


@pytest.mark.parametrize("columns", [16, 32, 64, 128])
@pytest.mark.parametrize("swizzled", [False, True])
def test_a_swizzle_spares_fragments_all_bank_conflicts(on_oclgrind, columns, swizzled):
    def gram(w, x, out):
        block, sums = copy_in(w, x, swizzled), w.tile("sums", (1, 8))
        w.barrier()
        at = 0, w.define("lane", columns - 16)  # The helpers have a variable of that name.
        w.mma(sums, w.load_fragment(block, at), w.load_fragment(block, at, transposed=True))
        w.store_fragment(out, (0, 0), sums)

    x = small((16, columns))
    prog = cf.kernel(gram, x, reference=lambda x: x[:, -16:] @ x[:, -16:], **WARP)
    assert np.array_equal(prog(x), x[:, -16:] @ x[:, -16:])
    record = prog.trace().record
    loads = [a for a in record.accesses if (a.site.kind, a.site.space) == ("load", "local")]
    assert len(loads) == 4 + 8 and set(record.specs) == {"x", "out", "x_block"}
    worst = {np.bincount(np.unique(each.offsets // 4) % 32).max() for each in loads}
    assert worst == {1 if swizzled else min(columns // 8, 8)}


def pipeline(slip=""):
    """A product in which the next pieces are on their way while these are multiplied."""

    def product(w, a, b, out):
        blocks = [w.local(name, (2, 16, 16), np.float16) for name in ("a_block", "b_block")]
        lane, sums = w.let("lane", w.local_id(0)), w.tile("sums", (1, 8))

        def start(step):
            for block, x in zip(blocks, (a, b), strict=True):
                warps.stage(
                    w, block, (step % 2, lane // 2, lane % 2 * 8), x, (step * 256 + lane * 8,)
                )

        start(0)
        warps.commit(w)
        with w.for_("step", 0, 3) as step:
            with w.if_(step < 2):
                start(step + 1)
            if slip != "no commit":
                warps.commit(w)
            if slip not in ("no wait", "late wait"):
                warps.wait(w, 2 if slip == "short wait" else 1)
            if slip != "no barrier":
                w.barrier()
            if slip == "late wait":
                warps.wait(w, 1)
            w.mma(sums, *(w.load_fragment(block, (step % 2, 0, 0)) for block in blocks))
            if slip != "early reuse":
                w.barrier()
        w.store_fragment(out, (0, 0), sums)

    def reference(a, b):
        return (a.reshape(3, 16, 16) @ b.reshape(3, 16, 16).mT).sum(0)

    return product, reference


def pipelined(slip=""):
    build, reference = pipeline(slip)
    return cf.kernel(build, small(768), small(768, 1), reference=reference, **WARP)


@pytest.mark.parametrize(
    "slip", ["", "no commit", "no wait", "short wait", "late wait", "no barrier", "early reuse"]
)
def test_a_slip_in_a_pipeline_is_a_race_though_the_twins_copy_at_once(on_oclgrind, slip):
    prog = pipelined(slip)
    lines = prog.source.splitlines()
    as_ir, as_text = prog.trace().races, prog.with_source(prog.source).trace().races
    assert bool(as_ir) == bool(slip) and len(as_ir) == len(as_text)
    for race in (*as_ir[:1], *as_text[:1]):
        assert "the staged copy of work-item" in str(race)
        assert "start_copy(" in lines[race.first.line - 1]
        assert "= load_fragment(" in lines[race.second.line - 1]


@pytest.mark.parametrize("waits", [False, True])
def test_a_work_item_may_read_its_own_copy_after_a_wait_and_no_sooner(on_oclgrind, waits):
    def own(w, x, out):
        block, lane = w.local("block", (32, 8), np.float16), w.local_id(0)
        warps.stage(w, block, (lane, 0), x, (lane * 8,))
        warps.commit(w)
        warps.wait(w, 0 if waits else 1)
        w.store(out, (lane * 8,), w.load(block, (lane, 0), (1, 8)))

    report = cf.kernel(own, small(256), reference=lambda x: +x, **WARP).check()
    assert report.ok == waits and ("the staged copy" in str(report)) != waits


def test_the_text_checks_steps_and_exports_with_each_helper_as_one_statement(on_oclgrind, tmp_path):
    prog = pipelined()
    assert prog.with_source(prog.source).check(small(768), small(768, 1)).ok
    first = prog.source[: prog.source.index("__kernel")].count("\n")
    lines = [step.line for step in prog.steps(work_item=(0, 5))]
    assert min(lines) > first
    assert sum("mma_16x16(" in prog.source.splitlines()[line - 1] for line in lines) == 3
    assert any(each.read_text() == prog.source for each in prog.export(tmp_path / "x").glob("*.cl"))


def test_text_whose_ptx_is_live_is_refused_by_name():
    with pytest.raises(UnsupportedError, match="inline assembly"):
        cf.opencl("#define __NV_CL_C_VERSION 120\n" + pipelined().source, global_size=32)


def test_a_piece_that_leaves_its_block_is_told_of_and_not_loaded(on_oclgrind):
    def past(w, x, out):
        block, sums = copy_in(w, x), w.tile("sums", (1, 8))
        w.barrier()
        w.mma(sums, w.load_fragment(block, (8, 0)), w.load_fragment(block, (0, 0)))
        w.store_fragment(out, (0, 0), sums)

    prog = cf.kernel(past, small((16, 16)), reference=lambda x: x @ x.T, **WARP)
    assert {each.tensor for each in prog.trace().violations} == {"x_block"}
    assert not prog.check().ok


def _in_a_branch(w, x, block):
    with w.if_(w.local_id(0) < 16):
        w.load_fragment(block, (0, 0))


def _wrong_sums(w, x, block):
    pieces = w.load_fragment(block, (w.row_numbers(2) * 16, 0))
    w.mma(w.tile("sums", (2, 8)), pieces, pieces)


@pytest.mark.parametrize(
    ("misuse", "said"),
    [
        (_in_a_branch, r"must reach w.load_fragment\(\)"),
        (_wrong_sums, r'w.tile\("sums", \(4, 8\)\)'),
        (lambda w, x, b: w.load_fragment(x, (0, 0)), "Copy it to a w.local"),
        (lambda w, x, b: w.load_fragment(w.local("f", (16, 16)), (0, 0)), "float16 matrix"),
        (lambda w, x, b: w.load_fragment(w.local("f", (16, 20), "f2"), (0, 0)), "Give it 24"),
        (lambda w, x, b: w.load_fragment(w.local("f", (8, 16), "f2"), (0, 0)), "is 16×16"),
        (lambda w, x, b: w.load_fragment(b, (0, 4)), "multiple of 8"),
        (lambda w, x, b: w.load_fragment(b, (w.local_id(0) // 4, 0)), "not on the lane"),
        (lambda w, x, b: w.local("f", (16, 48), "f2", swizzled=True), "Give it 64 columns"),
        (lambda w, x, b: w.local("f", (16, 16), swizzled=True), "Only a float16 matrix"),
        (lambda w, x, b: w.mma(w.tile("s", (1, 8)), w.tile("a", (1, 8), "f2"), 0), "load_fragment"),
        (lambda w, x, b: w.store_fragment(b, (0, 0), w.tile("s", (2, 8))), "one row of 8"),
    ],
)
def test_a_misuse_is_refused_with_what_would_work(misuse, said):
    def build(w, x, out):
        misuse(w, x, w.local("block", (32, 32), np.float16))

    with pytest.raises(WriterError, match=said):
        cf.kernel(build, small((16, 16)), reference=lambda x: +x, **WARP)


def test_a_group_of_part_of_a_warp_is_refused_with_the_nearest_whole_one():
    build, reference = pipeline()
    with pytest.raises(WriterError, match=r"work_group=\(1, 64\)"):
        cf.kernel(build, small(768), small(768), reference=reference, grid=60, work_group=(1, 60))
