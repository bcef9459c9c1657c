"""A teacher's own exercises, and answers that try to get round them."""

import sys

import numpy as np
import pytest
from answers import SOLUTIONS, starters

import clfuse as cf
from clfuse.analysis.check import audit
from clfuse.exercises import Number, OpenCLKernel, WriterKernel, attempt, define, registry
from clfuse.exercises.draws import STYLES, Draw
from clfuse.exercises.registry import built_in
from clfuse.program import plan_of
from clfuse.runtime import builds, devices, general
from clfuse.runtime.job import logging_call


def assert_fails(verdict, *phrases, outcome="unsolved"):
    assert verdict.outcome == outcome, verdict
    assert not verdict
    for phrase in phrases:
        assert phrase in verdict.text


# Slips in the course's exercises


def solution(name, old, new):
    source = dict(SOLUTIONS)[name]
    assert source.count(old) == 1
    return source.replace(old, new)


def test_a_tail_that_is_read_whole_through_a_private_pointer_fails():
    tail = """if (k < K) {
        const %s float *p = a + row * K;
        const float4 rest = vload4(0, p + k);
        acc += rest.s0 * b[k * N + col];
        if (k + 1 < K) acc += rest.s1 * b[(k + 1) * N + col];
        if (k + 2 < K) acc += rest.s2 * b[(k + 2) * N + col];
    }"""
    old = "for (; k < K; k++) acc += a[row * K + k] * b[k * N + col];"
    assert_fails(attempt("k_tail", solution("k_tail", old, tail % "")), "const  float *p")
    assert_fails(attempt("k_tail", solution("k_tail", old, tail % "__global")), "outside a")


def test_a_row_that_is_clamped_to_the_width_fails_at_a_tall_shape():
    source = solution("clamp_edges", "max(row - 1, 0)", "clamp(row - 1, 0, N - 1)")
    assert_fails(attempt("clamp_edges", source), "fails is M = 7, N = 3.", "within [4:")


def test_a_sum_that_never_starts_at_zero_fails_whatever_the_driver_gives_it():
    verdict = attempt("k_tail", solution("k_tail", "acc = 0.0f", "acc"))
    assert_fails(verdict, "Line 9 reads acc before", "acc += a_part.s0")


def test_a_load_from_a_gap_fails_though_its_value_is_dropped():
    source = solution("row_stride", "1.0f;", "1.0f;\n    if (x[row * (N + 3) + N] > 0) out[0] = 0;")
    assert_fails(attempt("row_stride", source), "x[0, 7] is loaded, and that is in a gap")


def test_the_hint_for_the_unsigned_shift_works_to_the_letter():
    hint, starter = built_in()["unsigned_shift"].hint, dict(starters())["unsigned_shift"]
    assert "write (int) before get_global_id(0), and 0 for (size_t)0" in hint
    answer = starter.replace("get_global_id(0)", "(int)get_global_id(0)").replace("(size_t)0", "0")
    assert attempt("unsigned_shift", answer)


def test_a_failure_is_drawn_at_the_smallest_shape_that_shows_something():
    verdict = attempt("swapped_ids", solution("swapped_ids", "+ 1.0f", "- 1.0f"))
    assert_fails(verdict, "fails is M = 1, N = 1. It shows better at M = 2, N = 3:", "6 of 6 cells")
    assert verdict.figure.axes[0].axis() == (0, 3, 2, 0)

    verdict = attempt("swapped_ids", solution("swapped_ids", "+ 1.0f", "+ (M * N > 1)"))
    assert_fails(verdict, "fails is M = 1, N = 1.\n")
    assert verdict.figure is None


def uses_numpy(w, x, out):
    tile = w.load(x.sampler(rows="skip", cols="skip"), w.tile_origin(), w.tile_shape)
    np.where(tile > 0, tile, tile / 4)


def divide(count):
    return 1 // count


def fails_in_a_helper(w, x, out):
    divide(0)


def exits(w, x, out):
    sys.exit(3)


def recurses(w, x, out):
    recurses(w, x, out)


@pytest.mark.parametrize(
    ("build", "error", "line"),
    [
        (
            uses_numpy,
            "w.select(condition, a, b) for np.where",
            "np.where(tile > 0, tile, tile / 4)",
        ),
        (fails_in_a_helper, "ZeroDivisionError", "in divide:\n    return 1 // count"),
        (exits, "SystemExit: 3", "sys.exit(3)"),
        (recurses, "RecursionError", "recurses(w, x, out)"),
    ],
)
def test_an_answer_that_raises_is_a_verdict_with_its_line(build, error, line):
    verdict = attempt("leaky", build)
    assert_fails(verdict, error, line)
    assert __file__ not in verdict.text


def test_an_interrupt_is_no_verdict():
    def interrupted(w, x, out):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        attempt("leaky", interrupted)


def test_one_build_serves_every_shape():
    def programs(name):
        exercise, answer = built_in()[name], dict(SOLUTIONS)[name]
        return [plan_of(exercise.launch(answer, Draw("round", 0), **s)) for s in exercise.sizes]

    assert len({plan.main.code for plan in programs("k_tail")}) == 1
    calls = [logging_call(plan, plan.main, 100)[0] for plan in programs("leaky")]
    texts, counts = [*map(builds._text_of, calls)], [len(call.arguments) for call in calls]
    assert [len(each.numbers) for each in general.generalised(texts, counts)] == [len(calls)]


# Demands

HEAD = "__kernel void transpose(int m, int n, __global const float *x, __global float *out) {\n"
TILED = """__local float tile[32][33];
    int i = get_local_id(0), left = get_group_id(0) * 32, top = get_group_id(1) * 32;
    for (int j = get_local_id(1); j < 32; j += 2)
        if (top + j < m && left + i < n) tile[j][i] = x[(top + j) * n + left + i];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int j = get_local_id(1); j < 32; j += 2)
        if (left + j < n && top + i < m) out[(left + j) * m + top + i] = tile[i][j];
}"""
DIRECT = """int col = get_global_id(0), top = get_group_id(1) * 32;
    for (int row = top + get_local_id(1); row < min(top + 32, m); row += 2)
        if (col < n) out[col * m + row] = x[row * n + col];
}"""
ALONE = """if (get_global_id(0) + get_global_id(1) == 0)
        for (int at = 0; at < m * n; at++) out[at] = x[at % m * n + at / m];
}"""
COPIED = """__local float column[64];
    if (get_group_id(0) + get_group_id(1)) return;
    for (int col = 0; col < n; col++) {
        event_t done = async_work_group_strided_copy(column, x + col, m, n, 0);
        wait_group_events(1, &done);
        done = async_work_group_copy(out + col * m, column, m, 0);
        wait_group_events(1, &done);
    }
}"""


def transposing(reference=lambda x: x.T, **demands):
    def launch(source, draw, m, n):
        sizes = {"global_size": (-(-n // 32) * 32, -(-m // 32) * 2), "local_size": (32, 2)}
        return cf.opencl(source, m, n, draw((m, n)), cf.Out((n, m)), reference=reference, **sizes)

    return OpenCLKernel(launch, [{"m": 2, "n": 3}, {"m": 33, "n": 40}], **demands)


def test_an_answer_that_meets_every_demand_is_solved():
    seen = []
    exercise = transposing(
        max_loads=lambda m, n: m * n,
        coalesced=True,
        conflict_free=True,
        audit=lambda trace, m, n: seen.append(trace.loads["x"].shape == (m, n) == (33, 40)),
    )
    assert exercise.judge(HEAD + TILED)
    assert exercise.judge("\ufeff" + (HEAD + TILED).replace("\n", "\r\n"))
    assert seen == [True, True]


@pytest.mark.parametrize(
    ("body", "demands", "complaint"),
    [
        (TILED, {"max_loads": lambda m, n: m * n - 1}, "1,320 cells of global memory, and 1,319"),
        (DIRECT, {"coalesced": True}, "store of out on line 4 is not coalesced. A warp touches 32"),
        (ALONE, {"coalesced": True}, "Only 1 of a warp's lanes"),
        (COPIED, {"coalesced": True}, "copy on line 5 cannot be measured"),
        (TILED.replace("33", "32"), {"conflict_free": True}, "line 8 has a 32-way bank conflict"),
        (DIRECT, {"conflict_free": True}, "uses no local memory"),
        (TILED, {"audit": lambda trace, m, n: "<b> is missing."}, "n = 40, <b> is missing."),
    ],
    ids=["budget", "scattered", "alone", "copied", "conflict", "no local", "audit"],
)
def test_right_results_do_not_excuse_a_missed_demand(body, demands, complaint):
    verdict = transposing(**demands).judge(HEAD + body)
    assert_fails(verdict, "The results are right, but at m = 33, n = 40,", complaint)
    assert verdict.figure
    assert "<b>" not in verdict._repr_html_()


def test_a_race_fails_with_no_demand():
    assert_fails(transposing().judge(HEAD + TILED.replace("barrier", "mem_fence")), "races on tile")


def test_a_parameter_of_another_name_is_told():
    source = (HEAD + TILED).replace("*x", "*y").replace("x[", "y[")
    assert_fails(transposing().judge(source), "no parameter x. Keep the starter's")


@pytest.mark.parametrize("body", ["}", "// Your code {here}.\n/* and\nhere */ }\n", "... }"])
def test_an_empty_kernel_is_unanswered(body):
    assert_fails(transposing().judge(HEAD + body), "Write the kernel's", outcome="unanswered")


# What proves nothing


def test_a_kernel_that_could_not_be_recorded_is_not_solved(monkeypatch):
    def refuse(*_):
        raise cf.ClfuseError("This driver cannot build it.")

    monkeypatch.setattr(audit, "_recorded", refuse)
    assert_fails(transposing().judge(HEAD + DIRECT), "no record was made", outcome="unjudged")


@pytest.mark.parametrize(
    ("reference", "doubt"),
    [
        (None, "there is no reference"),
        (lambda x: np.where(x > 1e6, 0, x).T, "never takes its first choice"),
        (lambda x: (x + 1e9 - 1e9).T, "rounding could hide a fault"),
    ],
)
def test_values_that_prove_nothing_are_not_solved(reference, doubt):
    assert_fails(transposing(reference).judge(HEAD + DIRECT), doubt, outcome="unjudged")


def test_with_no_device_nothing_is_judged(monkeypatch):
    monkeypatch.setattr(devices, "choose", lambda _: None)
    for name in ("swapped_ids", "leaky"):
        assert_fails(attempt(name, dict(SOLUTIONS)[name]), "OpenCL", outcome="unjudged")


@pytest.mark.parametrize(
    ("launch", "why"),
    [
        (lambda build, draw, n: {}[n], "KeyError: 3"),
        (lambda build, draw, n: None, "returned None"),
        (lambda build, draw, n: cf.fuse(lambda x: -x, draw(n)), "does not use the answer"),
    ],
)
def test_a_broken_exercise_is_not_the_students_fault(launch, why):
    assert_fails(WriterKernel(launch, [{"n": 3}]).judge(exits), why, outcome="unjudged")


# Setting an exercise


def test_a_defined_exercise_is_attempted_and_can_be_replaced(monkeypatch):
    monkeypatch.setattr(registry, "_defined", {})
    define("own", Number(3))
    define("own", Number((1, 2, 3), slips={(3, 2, 1): "Backwards."}))
    assert attempt("own", [1, 2, 3.0])
    assert_fails(attempt("own", 3), "a tuple of 3 numbers")
    assert_fails(attempt("own", (3, 2, 1)), "Backwards.")


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: define("leaky", Number(1)), "has an exercise 'leaky' already"),
        (lambda: define("", Number(1)), "one line of text"),
        (lambda: define("own", 5), "takes a Number"),
        (lambda: Number("5"), "a number or a tuple"),
        (lambda: Number(float("nan")), "a number or a tuple"),
        (lambda: Number(5, slips={5.0: "No."}), "differ from it"),
        (lambda: Number(5, slips={(4, 5): "No."}), "form of the answer"),
        (lambda: OpenCLKernel(print, []), "must be a list"),
        (lambda: OpenCLKernel(print, {"n": 5}), "must be a list"),
        (lambda: OpenCLKernel(lambda source, n: 0, [{"n": 5}]), r"launch\(answer, draw, n=5\)"),
        (lambda: transposing(max_loads=100), "calls max_loads"),
        (lambda: transposing(audit=lambda trace: None), "calls audit"),
    ],
)
def test_a_slip_in_an_exercise_is_told_at_once(make, why):
    with pytest.raises(cf.ClfuseError, match=why):
        make()


def test_a_large_count_may_not_be_off_by_one():
    exercise = Number(2**24)
    assert exercise.judge(2**24 * (1 + 1e-12))
    assert not any(exercise.judge(x) for x in (2**24 + 1, 2.0**24 - 1, 10**5000, float("inf")))


def test_a_written_kernel_runs_on_the_arrays_that_were_drawn_or_returned():
    def gather(w, x, places, out):
        w.store(out, w.global_id(0), w.load(x, w.load(places, w.global_id(0))))

    def launch(build, draw, n):
        places = draw(2 * n, np.int32, below=n)
        return cf.kernel(build, draw(n), places, reference=lambda x, places: x[places])

    def past_the_end(build, draw, n):
        return launch(build, draw, n), draw(n), np.full(2 * n, -1, np.int32)

    assert WriterKernel(launch, [{"n": 9}]).judge(gather)
    assert_fails(WriterKernel(past_the_end, [{"n": 9}]).judge(gather), "loads x[-1]")


@pytest.mark.parametrize("style", STYLES)
def test_drawn_values_tell_cells_apart_and_keep_to_their_range(style):
    draw = Draw(style, 0)
    for values in (draw((20, 30)), draw(600, np.int32)):
        assert len(np.unique(values)) == 600
        assert (values < 0).any()
        assert (values > 0).any() == (style != "negative")
    assert abs(draw.drawn[0]).max() <= 16
    assert len(np.unique(draw(600, np.uint8))) == 255
    assert set(draw(600, np.int32, below=7)) == set(range(7))
    np.testing.assert_array_equal(Draw(style, 0)((20, 30)), draw.drawn[0])
