"""Races, unset reads and missed barriers are found from the record, and fail a check."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clfuse as cf
from clfuse.analysis.check import audit
from clfuse.analysis.trace import recorder
from clfuse.analysis.trace.record import Accesses, Record
from clfuse.analysis.trace.run import Trace
from clfuse.core.errors import DeviceError, LimitError
from clfuse.ir.record import Site
from clfuse.program import plan_of

X = np.arange(1, 17, dtype=np.float32)

REVERSE = """\
__kernel void reverse(__global const float *x, __global float *out) {
    __local float block[8];
    int i = get_global_id(0), l = get_local_id(0);
    block[l] = x[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = block[7 - l];
}
"""


def launched(text, x=X, reference=lambda x: x.reshape(2, 8)[:, ::-1].reshape(16), **out):
    sizes = {"global_size": (16,), "local_size": (8,)}
    return cf.opencl(text, x, cf.Out(16, **out), reference=reference, **sizes)


def edited(old, new, **others):
    assert old in REVERSE
    return launched(REVERSE.replace(old, new), **others)


def test_a_right_kernel_is_right_and_its_local_memory_is_followed():
    report = launched(REVERSE).check()
    assert report.outcome == "right"
    assert report.trace.races == report.trace.violations == []
    item = report.trace.work_item(0, 9)
    assert (item.loads["x"].tolist(), item.via_local["x"].tolist()) == ([[9]], [[14]])


@pytest.mark.parametrize("barrier", ["", "barrier(CLK_GLOBAL_MEM_FENCE);"])
def test_without_a_barrier_for_its_space_each_cell_races(barrier):
    report = edited("barrier(CLK_LOCAL_MEM_FENCE);", barrier).check()
    race = report.trace.races[0]
    assert (len(report.trace.races), race.tensor, race.index) == (16, "block", (0,))
    assert (race.first.work_item, race.first.line, race.first.kind) == ((0, 0), 4, "store")
    assert (race.second.work_item, race.second.line, race.second.kind) == ((0, 7), 6, "load")
    assert report.outcome == "wrong" and report.trace.violations == []
    assert "block[l] = x[i];" in repr(report) and "out[i] = block[7 - l];" in repr(report)
    assert [(f.message, f.line) for f in report.findings] == [
        ("Read-write data race at local memory", 6)
    ]


def test_a_read_that_nothing_stored_is_a_violation():
    report = edited("block[l] =", "if (l) block[l] =").check()
    assert [(v.reason, v.tensor, v.index, v.work_item) for v in report.trace.violations] == [
        ("unset", "block", (0,), (0, item)) for item in (7, 15)
    ]
    assert "2 reads of unset local memory" in repr(report)


def test_an_access_outside_a_local_array_is_a_violation():
    report = edited("7 - l", "8 - l").check()
    assert [(v.tensor, v.index, v.line) for v in report.trace.violations] == [
        ("block", (8,), 6)
    ] * 2
    assert "2 loads fell outside block" in repr(report)


def test_a_barrier_that_some_items_miss_is_never_waited_at():
    program = edited("barrier(", "if (l < 5) barrier(")
    report = program.check()
    first = report.trace.violations[0]
    assert (first.kind, first.line, first.work_item) == ("barrier", 5, (0, 0))
    assert report.outcome == "wrong" and "work-item (0, 5) never reaches it" in repr(report)
    for attempt in (lambda: program(X), program.time):
        with pytest.raises(DeviceError, match="may hang the device"):
            attempt()


def test_a_barrier_that_only_looks_divergent_without_those_before_it_is_right():
    shared = """__local int go; if (!l) go = 0; barrier(CLK_LOCAL_MEM_FENCE);
        if (l == 3) go = 1; barrier(CLK_LOCAL_MEM_FENCE); if (go) barrier("""
    report = edited("barrier(", shared).check()
    assert report.outcome == "right", report


@pytest.mark.parametrize(
    "around",
    [
        "for (int j = 0; j <= 1 - l % 2; j++)",
        "barrier(CLK_LOCAL_MEM_FENCE); if (l == 3) return;",
        "barrier(CLK_LOCAL_MEM_FENCE); for (int s = 8; s > l; s /= 2)",
        "barrier(CLK_LOCAL_MEM_FENCE); if (x[i] > 3)",
    ],
)
def test_a_later_barrier_that_some_items_miss_is_the_only_problem(around):
    (problem,) = edited("barrier(", f"{around} barrier(").check().problems
    assert "miss a barrier" in problem


def test_a_barrier_that_items_miss_by_what_others_stored_is_never_right():
    program = edited("out[i] =", "if (block[7 - l] > 3) barrier(CLK_LOCAL_MEM_FENCE); out[i] =")
    assert program.check().outcome != "right"


def test_a_store_to_an_input_names_start():
    text = REVERSE.replace("const ", "").replace("out[i] =", "x[i] = out[i] =")
    assert "start=" in str(launched(text).trace().violations[0])


def test_a_far_stray_is_recorded_and_harmless():
    report = edited("out[i]", "out[i == 3 ? 1 << 28 : i]").check()
    assert [(v.index, v.work_item) for v in report.trace.violations] == [((2**28,), (0, 3))]
    assert report.unwritten == 1


def test_items_that_store_the_bytes_of_one_element_do_not_race():
    assert edited("out[i] = block[7 - l]", "((__global uchar *)out)[i] = i").trace().races == []


def test_past_the_limit_a_check_doubts_and_still_sees_strays(monkeypatch):
    monkeypatch.setattr(audit.audit_of, "__defaults__", (20,))
    report = launched(REVERSE).check()
    assert report.outcome == "inconclusive" and "races were not looked for" in report.headline
    assert "2 loads fell outside block" in repr(edited("7 - l", "8 - l").check())


def test_a_record_past_the_limit_is_refused_with_a_smaller_launch(monkeypatch):
    monkeypatch.setattr(recorder.record_of, "__defaults__", (50,))
    with pytest.raises(LimitError, match=r"80 accesses.*global size of \(8,\)"):
        launched(REVERSE).trace()


def test_a_long_list_has_its_true_length():
    text = "__kernel void k(__global int *out) { out[get_global_id(0) / 2] = get_global_id(0); }"
    program = cf.opencl(text, cf.Out(2**15, np.int32), global_size=(2**17,), local_size=(64,))
    trace = program.trace()
    assert (len(trace.races), trace.races[-1].index) == (2**15, (2**15 - 1,))
    assert (len(trace.violations), trace.violations[-1].work_item) == (2**16, (0, 2**17 - 1))


def test_a_kernel_from_the_writer_has_its_races_found():
    def build(w, x, out):
        w.store(out, (0, 0), w.load(x, (0, w.global_id(0)), (1, 1)))

    program = cf.kernel(build, cf.Spec((1, 4)), reference=lambda x: x, tile=(1, 1))
    report = program.check()
    assert [race.index for race in report.trace.races] == [(0, 0)]
    assert "1 race on out" in repr(report)


accesses = st.tuples(
    st.sampled_from(["load", "store", "store", "atomic"]),
    st.sampled_from([0, 1, 2, 8, 9]),  # the work-item, in groups of 8
    st.integers(0, 2),  # the cell
    st.integers(0, 1),  # the interval
    st.integers(0, 1),  # the value
)


def trace_of(space, made):
    """As if a kernel had made these accesses, each on a line of its own."""
    plan, name = plan_of(launched(REVERSE)), "block" if space == "local" else "out"
    runs = []
    for line, (kind, item, cell, interval, value) in enumerate(made):
        columns = (np.array([n], np.int32) for n in (item, 4 * cell, interval, 0, line))
        values = np.array([[value, 0, 0, 0]], np.uint8) if kind == "store" else None
        runs.append(Accesses(Site(line, kind, space, 4), name, *columns, values))
    record = Record("", (16,), (8,), {name: cf.Spec(16)}, {name: space}, tuple(runs), (), {})
    return Trace(plan, plan.kernels[0], record)


def do_race(space, a, b):
    kinds, is_one_group = {a[0], b[0]}, a[1] // 8 == b[1] // 8
    if a[1] == b[1] or a[2] != b[2] or kinds in ({"load"}, {"atomic"}):
        return False
    if kinds == {"store"} and a[4] == b[4]:
        return False
    return a[3] == b[3] if is_one_group else space == "global"


@settings(max_examples=400)
@given(st.sampled_from(["local", "global"]), st.lists(accesses, max_size=9))
def test_the_races_are_those_of_the_definition(space, made):
    def place(access):
        return (access[1] // 8, access[3], access[2]) if space == "local" else access[2]

    pairs = [(made[r.first.line], made[r.second.line]) for r in trace_of(space, made).races]
    assert all(do_race(space, a, b) for a, b in pairs)
    assert sorted(place(a) for a, _ in pairs) == sorted(
        {place(a) for a, b in itertools.combinations(made, 2) if do_race(space, a, b)}
    )


@settings(max_examples=200)
@given(st.lists(accesses, max_size=9))
def test_the_unset_reads_are_those_of_the_definition(made):
    def is_set(line, read):
        return any(
            (other[1] // 8, other[2]) == (read[1] // 8, read[2])
            and other[0] not in ("load", read[0])
            and (other[3], other[1] == read[1] and when > line) <= (read[3], False)
            for when, other in enumerate(made)
        )

    unset = [n for n, read in enumerate(made) if read[0] != "store" and not is_set(n, read)]
    assert sorted(v.line for v in trace_of("local", made).violations) == unset


def test_items_with_nothing_to_stage_are_not_recorded_as_storing():
    """The test for them follows a short loop, where PoCL would let the first item choose."""
    options = {"gemm": "local", "tile": (4, 4), "work_group": (18, 5), "k0": 16}
    trace = cf.fuse(lambda a, b: a @ b, cf.Spec((70, 48)), cf.Spec((48, 20)), **options).trace()
    assert not trace.races
    assert not trace.violations
