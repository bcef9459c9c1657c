"""An index outside a private array or a table is a fault, whatever values come of it."""

import numpy as np
import pytest

import clfuse as cf

TEXT = """typedef struct { float v[2]; } pair;
__constant float table[3] = {1, 2, 3};
float third(float few[1]) { return few[2]; }
__kernel void k(int n, __global const float *x, __global float *y) {
    int i = get_global_id(0);
    float acc[4] = {0}, grid[2][3] = {{0}};
    float4 wide[2] = {0, 0};
    pair p = {{0, 0}};
    float *end = &acc[4];
    LINE
    y[i] = x[i] + 0 * (third(acc) + end[-1] + grid[1][2] + wide[1].x + p.v[1] + table[i % 3]);
}"""
X = np.arange(8, dtype=np.float32)


def program(line, n=0):
    text = TEXT.replace("LINE", line)
    return cf.opencl(text, n, X, cf.Out(8), global_size=8, local_size=4, reference=lambda n, x: x)


def test_indices_inside_and_an_address_one_past_the_end_are_right():
    prog = program("acc[i % 4]++; grid[n][i % 3] = 2[acc]; wide[n].y = p.v[n];", 1)
    assert prog.check().outcome == "right"
    assert prog.steps(work_item=(0, 1))[-1].values["acc"].tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize(
    ("line", "array", "index", "kind", "count"),
    [
        ("for (int j = 0; j <= 4; j++) acc[j] = 1;", "acc", 4, "store", 8),
        ("acc[0] = acc[i - 1 > 3 ? 3 : i - 1];", "acc", -1, "load", 1),
        ("grid[n + 2][0] += 1;", "grid", 2, "store", 8),
        ("if (i == 3) grid[0][i] = 1;", "grid[0]", 3, "store", 1),
        ("wide[n + 2].x = 1;", "wide", 2, "store", 8),
        ("acc[0] = p.v[n + 2];", "p.v", 2, "load", 8),
        ("acc[0] = table[i];", "table", 3, "load", 5),
        ("acc[(long)(n + 1) << 40] = 1;", "acc", 2**31 - 1, "store", 8),
    ],
)
def test_a_trace_names_the_array_and_the_index(line, array, index, kind, count):
    found = program(line).trace().violations
    assert len(found) == count
    first = found[0]
    assert (first.tensor, first.index, first.kind) == (array, (index,), kind)
    assert (first.reason, first.line) == ("overrun", 10)


def test_an_edit_that_runs_one_past_a_tile_is_wrong():
    prog = cf.fuse(lambda a, b: a @ b, cf.Spec((4, 4)), cf.Spec((4, 4)), tile=(2, 4), gemm="native")
    clearing = "i < M0; i++) acc[i] = 0.0f"
    assert clearing in prog.source
    report = prog.with_source(prog.source.replace(clearing, clearing.replace("<", "<="))).check()
    assert report.outcome == "wrong" and "stores acc[2] on line" in repr(report)
    assert report._repr_html_()
