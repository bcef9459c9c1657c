"""`prog.steps`: one work-item's statements, with values that are worked out here by hand."""

import numpy as np
import pytest

import clfuse as cf
from clfuse.analysis.steps import run
from clfuse.analysis.steps.values import Address

CONTROL = """\
#define TWICE(x) (2 * (x))
int clip(int v, int most) {
    if (v > most) return most;
    return v;
}
__kernel void control(__global const int *x, __global int *out) {
    int i = get_global_id(0), sum;
    sum = 0;
    for (int k = 0; k < 3; k++) {
        if (k == 1) continue;
        sum += clip(x[i + k], 3);
    }
    { int i = 7; sum = TWICE(sum) + i; }
    do sum--; while (sum > 15);
    switch (sum) { case 15: i += 0; break; default: sum = -1; }
    for (;; sum++) if (sum == 16) break;
    out[i] = sum;
}
"""


@pytest.fixture(scope="module")
def control():
    x = np.arange(6, dtype=np.int32)
    text = "\ufeff" + CONTROL.replace("\n", "\r\n")
    return cf.opencl(text, x, cf.Out(4, np.int32), global_size=(4,), local_size=(2,))


def cells(found):
    return {name: indices.tolist() for name, indices in found.items()}


def test_steps_follow_loops_branches_and_helpers(control):
    steps = control.steps(work_item=(0, 2))
    loop = [9, 10, 3, 4, 11, 9, 10, 10, 9, 10, 3, 3, 11, 9]
    rest = [13, 13, 14, 14, 14, 14, 15, 15, 15, 16, 16, 16, 16, 16, 17]
    assert [step.line for step in steps] == [7, 8, *loop, *rest]
    heads = [(step.values["k"], step.condition) for step in steps if step.line == 9]
    assert heads == [(0, True), (1, True), (2, True), (3, False)]
    assert steps[0].values == {"x": Address("x", 0), "out": Address("out", 0), "i": 2, "sum": None}
    assert (steps[12].function, steps[12].values) == ("clip", {"v": 4, "most": 3})
    assert [step.values["i"] for step in steps[16:19]] == [7, 7, 2]
    assert [step.values["sum"] for step in steps if step.line == 11] == [2, 5]
    assert type(steps[-1].values["sum"]) is np.int32
    assert (steps[-1].values["sum"], "k" in steps[-1].values) == (16, False)


def test_an_access_belongs_to_the_statement_that_has_it(control):
    steps = control.steps(np.arange(6, dtype=np.int32)[::-1], work_item=(0, 1))
    loads = [(step.line, cells(step.loads)) for step in steps if step.loads]
    assert loads == [(11, {"x": [[1]]}), (11, {"x": [[3]]})]
    assert steps[4].values["v"] == 4
    assert cells(steps[-1].loads_so_far) == {"x": [[1], [3]]}
    assert (steps[-2].stores_so_far, cells(steps[-1].stores)) == ({}, {"out": [[1]]})


def test_steps_show_as_tables_with_the_users_text_kept_as_text(control):
    steps = control.steps(work_item=(0, 2))
    assert "sum = 2; loads x[2]" in repr(steps)
    assert "  sum = ?" in repr(steps[0])
    assert "k &lt; 3" in steps._repr_html_()
    assert steps[1:2]._repr_html_().count("<mark>0</mark>") == 1


def test_a_work_item_outside_the_launch_or_past_the_limit_is_refused(control, monkeypatch):
    with pytest.raises(cf.ClfuseError, match="column is 4"):
        control.steps(work_item=(0, 4))
    with pytest.raises(cf.ClfuseError, match="pair"):
        control.steps(work_item=2)
    monkeypatch.setattr(run, "MAX_STEPS", 30)
    with pytest.raises(cf.ClfuseError, match="limit is 30 steps"):
        control.steps(work_item=(0, 2))


VALUES = """\
typedef struct { float3 at; uchar tag; __global const float *from; } Body;
__constant short TABLE[3] = {5, 6, 7};
float split(float v, float *low) { *low = v - 1; return v + 1; }
__kernel void values(__global const float *x, __global float *out, __local int *spare) {
    __local float tile[2][4];
    float never, grid[2][3], *own = &grid[1][0];
    never += 1;
    own[2] = 9;
    float4 v; v.yw = (float2)(1, 2); v.lo.x = 3;
    Body body; body.at = (float3)(1, 2, 3); body.from = x + 3;
    float low, high = split(x[1], &low);
    float whole, part = modf(2.5f, &whole), four[4];
    vstore2((float2)(7, 8), 1, four);
    int a = 0, b = 0;
    if (x[0] > 0 && (a = 1)) b++; else b--;
    __local float *row = tile[1];
    __constant short *entry = TABLE + 2;
    __global const float *before = x - 1, *none = 0;
    __local int *next = spare + 1;
    struct { int n; } pair[2], one = {4}; pair[1] = one;
    float far = x[1 << 28]; out[-5] = far;
    out[0] = body.from[0];
}
"""


def test_values_of_every_type_hide_what_is_not_set():
    arguments = np.arange(4, dtype=np.float32), cf.Out(1), cf.Local(4, np.int32)
    steps = cf.opencl(VALUES, *arguments, global_size=(1,), local_size=(1,)).steps(work_item=(0, 0))
    values = steps[-1].values
    assert values["never"] is None
    assert steps[0].values["grid"] is None
    assert values["grid"].tolist() == [[None] * 3, [None, None, 9]]
    assert values["v"].tolist() == [3, 1, None, 2]
    assert values["four"].tolist() == [None, None, 7, 8]
    assert values["body"]["at"].tolist() == [1, 2, 3]
    assert (values["body"]["tag"], values["body"]["from"]) == (None, Address("x", 3))
    assert values["pair"] == [None, {"n": 4}]
    scalars = ("low", "high", "whole", "part", "a", "b", "far")
    assert [values[name] for name in scalars] == [0, 2, 2, 0.5, 0, -1, 0]
    pointers = [repr(values[name]) for name in ("own", "row", "entry", "before", "none", "next")]
    assert pointers == ["grid + 3", "tile + 4", "TABLE + 2", "x - 1", "NULL", "spare + 1"]
    assert [step.written for step in steps if step.line == 15] == [(), ("b",)]
    strays = [(v.kind, v.tensor, v.index) for step in steps for v in step.violations]
    assert strays == [("load", "x", (1 << 28,)), ("store", "out", (-5,))]


def test_a_written_kernel_shows_what_its_group_shared_across_barriers():
    def total(w, x, out):
        item, sums = w.let("item", w.local_id(0)), w.local("sums", (8,), np.int32)
        w.store(sums, (item,), w.load(x, (w.global_id(2), w.global_id(0))))
        mine = w.tile("mine", dtype=np.int32)
        with w.halving("stride", 4) as stride:
            w.barrier()
            with w.if_(item < stride):
                mine[:] = w.load(sums, (item,)) + w.load(sums, (item + stride,))
                w.store(sums, (item,), mine)
        with w.if_(item == 0):
            w.atomic_add(out, (w.global_id(2),), mine)

    x = np.arange(32, dtype=np.int32).reshape(2, 16)
    launch = {"grid": (2, 1, 16), "work_group": (1, 8), "start": 0}
    prog = cf.kernel(total, x, reference=lambda x: x.sum(1, np.int32), **launch)
    steps = prog.steps(x, work_item=(0, 8), batch=1)
    sums = [step.values["mine"] for step in steps if "mine" in step.written]
    assert sums == [0, 24 + 28, x[1, 8::2].sum(), x[1, 8:].sum()]
    assert cells(steps[-1].loads_so_far)["sums"] == [[0], [4], [0], [2], [0], [1]]
    assert cells(steps[-1].loads) == cells(steps[-1].stores) == {"out": [[1]]}


@pytest.mark.parametrize("options", [{"boundary": "pad"}, {"gemm": "local"}])
def test_a_generated_kernel_touches_the_cells_that_its_trace_has(options):
    a, b = np.arange(35, dtype=np.float32).reshape(7, 5), np.ones((5, 70), np.float32).T.copy().T
    prog = cf.fuse(lambda a, b: (a + 1) @ b, a, b, tile=(2, 4), fusion=False, **options)
    steps, footprint = prog.steps(a, b, work_item=(3, 1)), prog.trace(a, b).work_item(3, 1)
    for found, traced in (
        (steps[-1].loads_so_far, footprint.loads),
        (steps[-1].stores_so_far, footprint.stores),
    ):
        for name, indices in traced.items():
            assert {*map(tuple, found[name].tolist())} == {*map(tuple, indices.tolist())}
    lines = prog.kernels[-1].source.splitlines()
    assert all(step.text == lines[step.line - 1].strip() for step in steps)
    # The first kernel has run, and the last store's tile holds the answer.
    last = next(step for step in reversed(steps) if "out" in step.stores)
    answer = ((a + 1) @ b)[tuple(last.stores["out"][0])]
    assert any(np.any(x == answer) for x in last.values.values() if isinstance(x, np.ndarray))


def test_edited_source_is_stepped_by_its_own_lines_and_names():
    text = """kernel void k(global const float *p, global float *q) {
        float rows[100];
        for (int n = 0; n < 100; n++) rows[n] = p[0] + n;
        q[get_global_id(0)] = rows[99];
    }"""
    prog = cf.fuse(lambda x: x + 1, cf.Spec(4), tile=(1, 1)).with_source(text)
    steps = prog.steps(np.full(4, 0.5, np.float32), work_item=(0, 3))
    assert len(steps) == 1 + 101 + 100 + 1
    assert steps[-1].values["rows"].tolist() == [n + 0.5 for n in range(100)]
    assert steps[140].values["rows"].count() == 70
    assert steps[0].values["p"] == Address("x", 0)
    assert "153 steps more" in repr(steps)


def test_an_included_function_is_stepped_over_and_its_writes_are_kept(tmp_path):
    (tmp_path / "get.h").write_text("void get(global const float *x, float *to) { *to = x[1]; }\n")
    (tmp_path / "k.cl").write_text(
        '#include "get.h"\nkernel void k(global const float *x, global float *y) {\n'
        "float v;\nget(x, &v);\ny[0] = v;\n"
        "size_t place = get_num_groups(0) * 100 + get_global_size(0) + get_group_id(0);\n}"
    )
    x = np.float32([3, 4])
    prog = cf.opencl(tmp_path / "k.cl", x, cf.Out(1), global_size=(12,), local_size=(4,))
    steps = prog.steps(work_item=(0, 9))
    assert [(step.line, step.values["v"]) for step in steps] == [(3, None), (4, 4), (5, 4), (6, 4)]
    assert cells(steps[1].loads) == {"x": [[1]]}
    assert steps[-1].values["place"] == 300 + 12 + 2
    assert steps.index(steps[2]) == 2


def test_steps_say_when_part_of_the_group_misses_a_barrier():
    text = """kernel void k(global float *y) {
        if (get_local_id(0) < 2) barrier(CLK_LOCAL_MEM_FENCE);
        y[get_local_id(0)] = 1;
    }"""
    prog = cf.opencl(text, cf.Out(4), global_size=(4,), local_size=(4,))
    steps = prog.steps(work_item=(0, 3))
    assert [step.condition for step in steps] == [False, None]
    assert "misses a barrier" in repr(steps)
