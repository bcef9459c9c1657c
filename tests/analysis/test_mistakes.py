"""Each planted mistake is found, placed and cut down to its smallest shape."""

import re

import numpy as np
import pytest
from support import affine, operands

import clfuse as cf
from clfuse.core.errors import OptionError, UnsupportedError
from clfuse.core.options import MISTAKES


def fused(mistake, boundary="partial_last", sizes=(9, 11, 7), tile=(4, 4), k0=4):
    options = {"tile": tile, "k0": k0, "work_group": (1, 1), "boundary": boundary}
    return cf.fuse(affine, *operands(*sizes), mistake=mistake, **options)


@pytest.mark.parametrize(
    ("mistake", "boundary", "words"),
    [
        ("no_edge", "partial_last", "fell outside out, all from the bottom and right-hand partial"),
        (
            "grid_rounded_down",
            "partial_last",
            "unwritten, all in the bottom and right-hand partial",
        ),
        ("k_tail_dropped", "partial_last", "No work-item loaded the last 3 columns of a"),
        ("partial_on_wrong_item", "partial_last", "unwritten, all in the top and left-hand whole"),
        ("unsigned_shift", "partial_first", "all from the top and left-hand partial tiles"),
    ],
)
def test_check_names_the_region(mistake, boundary, words):
    report = fused(mistake, boundary).check()
    assert not report.ok
    assert words in " ".join(repr(report).split())
    assert mistake not in repr(report)


def test_an_overread_gives_the_right_values_and_is_wrong_all_the_same():
    program = fused("bias_overread")
    report = program.check()
    assert (report.ok, report.wrong) == (False, 0)
    found = {(v.tensor, v.index, v.work_item) for v in program.trace().violations}
    assert found == {("bias", (11,), (row, 2)) for row in range(3)}
    with pytest.raises(UnsupportedError, match="not safe"):
        program.time()


def test_with_no_better_lead_the_worst_cell_has_its_work_item_and_store():
    def build(w, x, out):
        w.store(out, w.tile_origin(), w.load(x, w.tile_origin(), w.tile_shape) * 3)

    program = cf.kernel(build, cf.Spec((8, 12)), reference=lambda x: x * 2, tile=(4, 4))
    text = " ".join(repr(program.check()).split())
    pattern = r"out\[(\d+), (\d+)\], is .* ± .* Work-item \((\d), (\d)\) stored it, on line (\d+)"
    row, column, item_row, item_column, line = map(int, re.search(pattern, text).groups())
    assert (item_row, item_column) == (row // 4, column // 4)
    assert "out" in program.source.splitlines()[line - 1]


def test_an_overrun_really_corrupts_the_next_row():
    x = np.arange(1, 15, dtype=np.float32).reshape(2, 7)
    options = {"tile": (1, 8), "boundary": "partial_last", "mistake": "no_edge"}
    report = cf.fuse(lambda x: x + 100, x, **options).check(x)
    assert "2 stores fell outside out" in repr(report)
    # Whether row 1 keeps its own value or the stray one depends on which item ran last.
    assert report.results["out"].got[1, 0] in (100, 108)


@pytest.mark.parametrize(
    ("mistake", "boundary", "smallest"),
    [
        ("no_edge", "partial_last", (1, 1, 1)),
        ("grid_rounded_down", "partial_last", (1, 1, 1)),
        ("k_tail_dropped", "partial_last", (1, 1, 1)),
        ("bias_overread", "partial_last", (1, 1, 1)),
        ("partial_on_wrong_item", "partial_last", (1, 3, 1)),
        ("unsigned_shift", "partial_first", (1, 3, 1)),
    ],
)
def test_a_sweep_finds_the_smallest_failing_shape(mistake, boundary, smallest):
    sweep = fused(mistake, boundary, (5, 5, 3), (2, 2), k0=2).sweep(progress=False)
    assert (sweep.ok, sweep.smallest_failure) == (False, smallest)
    assert not sweep.report.ok
    assert sweep.results[(4, 4, 3)] == (mistake != "k_tail_dropped")


def test_a_right_program_sweeps_clean_over_every_leftover():
    seen = []
    program = fused(None, "partial_first", tile=(2, 3), k0=2)
    sweep = program.sweep(progress=lambda share, words: seen.append(share))
    assert sweep.ok
    for axis, most in enumerate((4, 6, 4)):
        assert {sizes[axis] for sizes in sweep.results} >= set(range(1, most + 1))
    assert seen == sorted(seen) and len(seen) == len(sweep.results)
    assert "<img" in sweep._repr_html_()


def test_an_interrupted_sweep_keeps_what_it_found():
    def interrupt(share, words):
        if share > 0:
            raise KeyboardInterrupt

    sweep = fused(None, "partial_first", tile=(2, 3), k0=2).sweep(progress=interrupt)
    assert (sweep.interrupted, sweep.ok, len(sweep.results)) == (True, False, 1)


@pytest.mark.parametrize(
    ("mistake", "options", "remedy"),
    [
        ("no_edge", {"boundary": "overlap"}, 'boundary="partial_last"'),
        ("no_edge", {"sizes": (8, 8, 7)}, r"\(9, 9\)"),
        ("k_tail_dropped", {"sizes": (9, 9, 8)}, "k0=3"),
        ("unsigned_shift", {}, 'boundary="partial_first"'),
        ("bias_overread", {"boundary": "pad"}, 'boundary="partial_last"'),
    ],
)
def test_a_hidden_mistake_is_refused_with_a_way_to_show_it(mistake, options, remedy):
    with pytest.raises(OptionError, match=f"would stay hidden.*{remedy}"):
        fused(mistake, **options)


def test_each_mistake_has_two_sentences():
    assert {len(re.findall(r"\.( |$)", text)) for text in MISTAKES.values()} == {2}
