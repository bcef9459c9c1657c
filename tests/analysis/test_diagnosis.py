"""A diagnosis quotes the line that made the faulty index, bound or condition."""

import re

import numpy as np
import pytest
from support import affine, operands

import clfuse as cf


def blamed(program):
    """The first line that the report gives as a cause, which must stand where it says."""
    text = "\n".join(program.check().problems)
    pattern = r"(?:from|loop on|condition on) line (\d+)[^:\n]*:\n +(.*)"
    number, quote = re.findall(pattern, text)[0]
    there = (k.source.splitlines()[int(number) - 1 : int(number)] for k in program.kernels)
    assert quote in [line.strip() for lines in there for line in lines]
    return quote, text


@pytest.mark.parametrize(
    ("mistake", "options", "line", "words"),
    [
        ("k_tail_dropped", {}, "for (int k = 0; k < K - K % K0;", "the last 3 columns of a"),
        ("k_tail_dropped", {"gemm": "local"}, "for (int k_block = ", "the last 3 columns of a"),
        ("k_tail_dropped", {"gemm": "reshaped"}, "for (int k = 0;", "3 terms of a_interleaved"),
        ("k_tail_dropped", {"gemm": "split"}, "for (int k = ", "of partial_sums"),
        ("unsigned_shift", {}, "const int row = (int)max((uint)", "row is -3"),
        ("partial_on_wrong_item", {}, "} else if (col + N0 >= N)", "is true for that work-item"),
        ("partial_on_wrong_item", {"boundary": "partial_last"}, "} else if (col == 0)", "false"),
        ("no_edge", {"boundary": "partial_last"}, "const int col =", "No condition around"),
    ],
)
def test_a_planted_mistake_is_followed_to_its_line(mistake, options, line, words):
    schedule = {"tile": (4, 4), "k0": 4, "work_group": (1, 1), **options}
    quote, text = blamed(cf.fuse(affine, *operands(9, 11, 7), mistake=mistake, **schedule))
    assert quote.startswith(line)
    assert words in text


def loop_stops_short(w, x, out):
    place, total = w.let("place", w.global_id(0)), w.tile("total")
    with w.for_("term", 0, x.shape[1] - 1) as term:
        total += w.load(x, (place, term))
    w.store(out, place, total)


def loop_runs_over(w, x, out):
    with w.for_("place", 0, x.shape[0] + 1) as place:
        w.store(out, place, summed(w, x, w.min(place, 4)))


def summed(w, x, place):
    total = w.tile("total")
    with w.for_("term", 0, x.shape[1]) as term:
        total += w.load(x, (place, term))
    return total


def index_is_shifted(w, x, out):
    before = w.let("before", w.global_id(0) - 1)
    w.store(out, w.let("place", before * 1 + 0), summed(w, x, w.global_id(0)))


def returns_early(w, x, out):
    place = w.let("place", w.global_id(0))
    with w.if_(place >= 4):
        w.return_()
    w.store(out, place, summed(w, x, place))


def guard_is_tight(w, x, out):
    place = w.let("place", w.global_id(0))
    total = summed(w, x, place)
    with w.if_(place > 0):
        w.store(out, place, total)


def index_repeats(w, x, out):
    half = w.let("half_way", w.global_id(0) // 2)
    w.store(out, w.global_id(0), summed(w, x, half))


@pytest.mark.parametrize(
    ("build", "line"),
    [
        (loop_stops_short, "for (int term = 0;"),
        (loop_runs_over, "for (int place = 0;"),
        (index_is_shifted, "const int before ="),
        (returns_early, "if (place >= 4) return;"),
        (guard_is_tight, "if (place > 0)"),
        (index_repeats, "const int half_way ="),
    ],
)
def test_a_kernel_written_by_hand_is_followed_to_its_line(build, line):
    program = cf.kernel(build, cf.Spec((5, 7)), reference=lambda x: x.sum(1))
    assert blamed(program)[0].startswith(line)


def test_cells_that_the_function_leaves_out_are_not_missed():
    def build(w, x, out):
        w.store(out, w.global_id(0), w.load(x, w.global_id(0)) + 1)

    report = cf.kernel(build, cf.Spec(9), reference=lambda x: x[:5]).check()
    assert report.wrong == 5
    assert "No work-item loaded" not in repr(report)


def test_edited_text_is_set_beside_the_lines_that_it_replaced():
    program = cf.fuse(lambda x: np.floor(x) + 1, cf.Spec((4, 4)), tile=(1, 4))
    lines = program.source.splitlines()
    changed, dropped = (
        next(n for n, line in enumerate(lines) if "acc" in line and line.endswith(end))
        for end in ("floor(x_tile);", "+= 1.0f;")
    )
    edited = [line.replace("floor(x_tile)", "ceil(x_tile)") for line in lines]
    edited[dropped] = "// A comment is no edit."
    text = repr(program.with_source("\r\n".join(edited)).check())
    assert f"line {changed + 1} to:\n      {edited[changed].strip()}" in text
    assert lines[changed].strip() in text and lines[dropped].strip() in text
