"""The lessons' starters fail, the solutions pass, and so-nearly-right answers do not."""

import re

import numpy as np
import pytest
from answers import SOLUTIONS, answers_in, solution_file, starters

import clfuse as cf
from clfuse.exercises import Number, attempt, excerpt
from clfuse.exercises.course._tiled import shapes
from clfuse.exercises.registry import built_in

PREDICTIONS = {name: each for name, each in built_in().items() if isinstance(each, Number)}
STARTERS = starters()


def changed_solution(name, old, new):
    text = solution_file(name)
    assert text.count(old) == 1
    return dict(answers_in([text.replace(old, new)]))[name]


def assert_fails_with_a_picture(verdict, pattern):
    assert not verdict
    assert re.search(pattern, repr(verdict), re.DOTALL), verdict
    assert "<img" in verdict._repr_html_()
    assert "<summary>Hint</summary>" in verdict._repr_html_()


def test_every_exercise_is_set_once_and_solved_once():
    names = [name for name, _ in STARTERS]
    assert names == [name for name, _ in SOLUTIONS]
    assert sorted(names) == sorted(built_in())
    assert len(names) >= 20


@pytest.mark.parametrize(("name", "answer"), SOLUTIONS, ids=[name for name, _ in SOLUTIONS])
def test_the_solution_passes(name, answer):
    verdict = attempt(name, answer)
    assert verdict, verdict
    assert repr(verdict).startswith("Solved.")


@pytest.mark.parametrize("name", PREDICTIONS)
def test_an_unanswered_prediction_says_so_and_offers_its_hint(name):
    verdict = attempt(name, dict(STARTERS)[name])
    assert not verdict
    assert repr(verdict).startswith("Not answered yet.")
    assert verdict.hint
    assert "<summary>Hint</summary>" in verdict._repr_html_()


@pytest.mark.parametrize("name", PREDICTIONS)
def test_each_common_slip_has_its_own_reply(name):
    exercise = PREDICTIONS[name]
    assert exercise.slips
    for slip, reply in exercise.slips.items():
        verdict = attempt(name, slip)
        assert not verdict
        assert repr(verdict) == f"Not solved yet. {reply}"
    assert not attempt(name, np.add(exercise.answer, 1))


STARTER_FAULTS = {
    "swapped_ids": r"M = 1, N = 2\..*out\[0, 2\], was never written",
    "missing_guard": r"M = 1, N = 1\..*stores out\[2, 0\]",
    "unsigned_shift": r"M = 1, N = 1\..*never written.*stores out\[-1, 2\]",
    "k_tail": r"M = 1, N = 1, K = 1\..*expected -?\d",
    "row_stride": r"M = 2, N = 1\..*out\[1, 0\], is nan",
    "clamp_edges": r"M = 1, N = 1\..*is nan",
    "leaky": r"M = 1, N = 1\..*never written",
    "quiet_overread": r"M = 1, N = 1\..*loads bias\[3\]",
    "load_once": r"results are right.*loads 420 cells of global memory, and 240",
    "own_gemm": r"M = 1, N = 1, K = 1\..*expected -?\d",
    "coalesce": r"results are right.*load x\[0, 0\] and x\[1, 0\]",
}


@pytest.mark.parametrize("name", STARTER_FAULTS)
def test_a_starter_fails_at_its_smallest_shape(name):
    assert_fails_with_a_picture(attempt(name, dict(STARTERS)[name]), STARTER_FAULTS[name])


GUARD = "if (row >= M || col >= N) continue;"
SUM = "\n            const float sum = x[row * N + col] + bias[col];"
# For each kernel: a line of its solution, what a student might have written, and the reply.
NEAR_MISSES = {
    "swapped_ids": ("out[row * N + col]", "out[row * M + col]", r"M = 2, N = 1\..*race on out"),
    "missing_guard": (GUARD + SUM, SUM + GUARD, r"M = 1, N = 1\..*fell outside x"),
    "unsigned_shift": (
        "max((int)get_global_id(0) * 4 - SHIFT, 0)",
        "get_global_id(0) * 4",
        "N = 5",
    ),
    "k_tail": ("for (; k < K; k++)", "if (k < K)", r"K = 2\..*wrong"),
    "row_stride": ("out[row * N + col]", "out[row * (N + 3) + col]", r"M = 2, N = 1\..*never"),
    "clamp_edges": (
        "min(row + 1, M - 1)",
        "min(row + 1, N - 1)",
        r"M = 1, N = 2\..*x\[2, 0\]",
    ),
    "leaky": ("tile > 0, tile, tile / 4", "tile > 0, tile, 0", r"is 0.0; expected -"),
    "quiet_overread": (
        'bias.sampler(cols="partial_last")',
        'bias.sampler(rows="partial_last")',
        "names an axis that .* does not have",
    ),
    "load_once": ('cols="clamp_to_nearest"', 'cols="clamp_to_border"', r"4 of 6 cells are wrong"),
    "own_gemm": ('b.sampler(cols="skip")', "b", r"K = 1\..*loads b\[0, 3\]"),
    "coalesce": ("item // width, item % width", "item % width, item // width", "outside"),
}


@pytest.mark.parametrize("name", STARTER_FAULTS)
def test_a_near_miss_fails(name):
    old, new, pattern = NEAR_MISSES[name]
    verdict = attempt(name, changed_solution(name, old, new))
    assert not verdict
    assert re.search(pattern, repr(verdict), re.DOTALL), verdict
    # A kernel that the writer refuses never runs, so there is nothing to draw.
    assert (verdict.figure is None) == (name == "quiet_overread")


@pytest.mark.parametrize("tile", [(1, 1), (1, 4), (2, 4)])
def test_the_shapes_meet_every_leftover_from_the_smallest_up(tile):
    (m0, n0), pairs = tile, [(s["M"], s["N"]) for s in shapes(tile)]
    assert len({(m % m0, n % n0) for m, n in pairs if m > m0 and n > n0}) == m0 * n0
    assert pairs[0] == (1, 1)
    assert pairs == sorted(pairs, key=np.prod)
    assert any(m > n + 2 > 3 for m, n in pairs)
    assert any(n > m + 2 > 3 for m, n in pairs)
    assert {s["K"] for s in shapes(tile, k0=4)} >= set(range(1, 12))


def test_source_that_does_not_build_is_a_verdict_that_quotes_the_line():
    verdict = attempt("swapped_ids", changed_solution("swapped_ids", "int col", "int <b>col"))
    assert not verdict
    assert "const int <b>col" in repr(verdict)
    assert "<b>" not in verdict._repr_html_()


@pytest.mark.parametrize(
    ("name", "answer", "reply"),
    [
        ("count_work_items", "120", "one number, but you gave '120'"),
        ("count_work_items", True, "one number"),
        ("count_work_items", (12, 10), "one number"),
        ("count_work_items", float("nan"), "It is not nan"),
        ("count_work_items", 10**400, "It is not 1000"),
        ("find_the_owner", 35, "a pair of numbers"),
        ("find_the_owner", np.zeros((2, 2)), "a pair of numbers"),
        ("swapped_ids", print, "OpenCL source, as a string"),
        ("swapped_ids", " ", "OpenCL source, as a string"),
        ("leaky", "<script>", "the build function itself"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_answer_of_the_wrong_kind_is_told_the_right_kind(name, answer, reply):
    verdict = attempt(name, answer)
    assert not verdict
    assert reply in repr(verdict)
    assert "<script>" not in verdict._repr_html_()


def test_numpy_numbers_and_lists_are_answers():
    assert attempt("count_work_items", np.int64(120))
    assert attempt("find_the_owner", np.array([3, 5]))
    assert attempt("find_the_owner", [3.0, 5])


def test_an_unknown_exercise_lists_the_known_ones():
    with pytest.raises(cf.ClfuseError, match=r"'leeky'.*'leaky'"):
        attempt("leeky", 1)


def commented(w, x, out):
    w.comment("First ``` part.")
    at = w.tile_origin()
    w.comment("Second part.")
    tile = w.load(x, at)
    w.comment("Third part.")
    w.store(out, at, tile)


def test_an_excerpt_is_sections_or_lines_with_its_gaps_marked():
    program = cf.kernel(commented, cf.Spec((2, 3)), reference=lambda x: x + 0)
    sections = excerpt(program, "get_global_id(0)", "out[").splitlines()
    assert [line for line in sections if line.startswith("//")] == [
        "// First ``` part.",
        "// ...",
        "// Third part.",
    ]
    assert excerpt(program, "Second", lines=True) == "// Second part."
    assert excerpt(program).startswith("__kernel void commented(")
    assert program.source.rstrip().endswith(excerpt(program))
    assert excerpt(program)._repr_markdown_().startswith("````c\n")
    with pytest.raises(cf.ClfuseError, match="has no 'barrier'"):
        excerpt(program, "out[", "barrier")
