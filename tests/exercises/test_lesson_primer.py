"""What the primer says is true."""

import numpy as np
from answers import SOLUTIONS
from lessons import block, lesson

import clfuse as cf
from clfuse.exercises import attempt


def in_c(expressions, before=""):
    stores = "".join(f"out[{n}] = {text};" for n, text in enumerate(expressions))
    source = f"{before}\n__kernel void c(__global float *out) {{ uint i = 2; {stores} }}"
    return cf.opencl(source, cf.Out(len(expressions)), global_size=1)().tolist()


def test_a_loop_that_goes_too_far_reaches_the_next_row():
    s = lesson(0)
    np.testing.assert_array_equal(s.sums(), s.matrix.sum(axis=1))
    trace = s.too_far.trace()
    assert trace.loads["x"].tolist() == [[1, 1, 1, 1], [2, 1, 1, 1], [2, 1, 1, 1]]
    assert [stray.index for stray in trace.violations] == [(3, 0)]


def test_a_work_item_loads_its_four_cells_at_once():
    trace = lesson(0).fours.trace()
    assert block(trace.work_item(0, 2).loads["x"]) == (range(8, 12),)
    assert [(site.count, site.size) for site in trace.sites] == [(4, 16), (4, 16)]


def test_the_answers_and_the_asides_are_what_c_gives():
    expressions = ["17 / 5 * 2.0f", "(i - 5) % 10", "2 * NEXT", "get_global_id(0) - 1 < 0"]
    divided, wrapped, *asides = in_c(expressions, "#define NEXT 4 + 1")
    assert attempt("integer_division", divided)
    assert attempt("wrapped_round", wrapped)
    assert attempt("flat_index", np.unravel_index(42, (6, 9)))
    assert asides == [9, 0]


def test_right_values_by_single_floats_are_not_by_fours():
    vectors = "vstore4(vload4(0, x + at) - vload4(0, y + at), 0, out + at);"
    singly = "for (int k = at; k < at + 4; k++) out[k] = x[k] - y[k];"
    verdict = attempt("by_fours", dict(SOLUTIONS)["by_fours"].replace(vectors, singly))
    assert verdict.outcome == "unsolved"
    assert "is not of four floats" in repr(verdict)
