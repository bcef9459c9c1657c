"""The measured pictures agree with the predicted ones, and each could tell on the other."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import GENERAL_FORMS, affine, operands

import clfuse as cf
from clfuse.analysis.trace.footprint import predict_footprint
from clfuse.core.errors import LimitError
from clfuse.core.tiling import STRATEGIES, Axis
from clfuse.lowering import edges
from clfuse.plots import TraceMaps

strategies = st.sampled_from(STRATEGIES)
geometry = given(
    shape=st.tuples(st.integers(1, 20), st.integers(1, 40)),
    tile=st.tuples(st.integers(1, 7), st.integers(1, 18)),
    boundary=st.tuples(strategies, strategies),
    work_group=st.tuples(st.integers(1, 3), st.integers(1, 3)),
)


def assert_agrees(program):
    trace, tiling = program.trace(), program.kernels[-1].tiling
    assert trace.violations == []
    np.testing.assert_array_equal(trace.stores["out"], tiling.store_counts)
    np.testing.assert_array_equal(trace.owner["out"], tiling.owner)
    return trace


def measured_equals_predicted(shape, tile, boundary, work_group):
    options = {"tile": tile, "boundary": boundary, "work_group": work_group}
    program = cf.fuse(cf.relu, cf.Spec(shape), **options)
    tiling = cf.Tiling(shape, tile, boundary)
    assert program.kernels[0].tiling == tiling
    np.testing.assert_array_equal(assert_agrees(program).loads["x"], tiling.compute_counts)


def test_measured_stores_and_owners_equal_the_tilings():
    settings(max_examples=40)(geometry(measured_equals_predicted))()


def assert_the_property_fails():
    quick = settings(max_examples=40, phases=[Phase.generate], report_multiple_bugs=False)
    with pytest.raises(AssertionError):
        quick(geometry(measured_equals_predicted))()


def test_breaking_the_kernel_alone_fails_the_property(monkeypatch):
    monkeypatch.setitem(edges.STRATEGIES, "partial_first", edges.STRATEGIES["partial_last"])
    assert_the_property_fails()


def test_breaking_the_prediction_alone_fails_the_property(monkeypatch):
    monkeypatch.setattr(Axis, "shift", property(lambda axis: 0))
    assert_the_property_fails()


@pytest.mark.parametrize("form", GENERAL_FORMS)
@pytest.mark.parametrize("boundary", STRATEGIES)
def test_every_gemm_form_stores_as_predicted(form, boundary):
    options = {"tile": (3, 4), "work_group": (2, 2), "k0": 4, "gemm": form, "boundary": boundary}
    program = cf.fuse(affine, *operands(13, 19, 11), **options)
    program.check().raise_if_wrong()
    assert bool(assert_agrees(program).padding) == (boundary == "pad")


@pytest.fixture(scope="module")
def product():
    return cf.fuse(affine, *operands(6, 7, 5), tile=(4, 4), k0=2, boundary="partial_first")


def test_load_counts_show_the_reuse(product):
    trace = product.trace()
    assert trace.loads["a"][:, 0].tolist() == [2, 2, 4, 4, 2, 2]
    assert trace.loads["b"][0].tolist() == [2, 2, 2, 4, 2, 2, 2]
    cost = product.cost()
    assert cost.bytes_loaded == 4 * sum(counts.sum() for counts in trace.loads.values())
    assert cost.bytes_stored == 4 * 6 * 7


def test_a_footprint_has_one_items_cells_and_lines(product):
    item = product.trace().work_item(0, 1)
    assert item.stores["out"].tolist() == [[r, c] for r in range(2) for c in range(3, 7)]
    assert item.loads["a"].tolist() == [[r, k] for r in range(4) for k in range(5)]
    assert item.loads["bias"].tolist() == [[3], [4], [5], [6]]
    lines = product.source.splitlines()
    assert lines[item.lines[-1] - 2].endswith("// partial rows")
    predicted = predict_footprint(product._plan, product._plan.kernels[0], 0, 1)
    assert predicted.stores["out"].tolist() == item.stores["out"].tolist()


def test_a_footprint_tells_fetched_cells_from_those_read_through_local_memory():
    options = {"gemm": "local", "tile": (2, 2), "work_group": (2, 2), "k0": 4}
    trace = cf.fuse(affine, *operands(4, 4, 8), **options).trace()
    item = trace.work_item(1, 0)
    assert item.via_local["a"].tolist() == [[r, k] for r in (2, 3) for k in range(8)]
    assert len(item.loads["a"]) == 8
    assert (trace.loads["a"] == 1).all()


def test_an_access_off_a_rows_end_is_recorded_and_not_made():
    options = {"tile": (2, 4), "boundary": "partial_last", "mistake": "no_edge"}
    program = cf.fuse(cf.relu, cf.Spec((4, 7)), **options)
    trace = program.trace()
    assert [(v.tensor, v.index, v.work_item) for v in trace.violations] == [
        ("out", (row, 7), (row // 2, 1)) for row in range(4)
    ]
    assert "out" in program.source.splitlines()[trace.violations[0].line - 1]
    assert (trace.stores["out"] == 1).all()


@pytest.mark.parametrize("kind", ["counts", "loads", "stores", "owner", "predicted", "coalescing"])
def test_each_picture_of_a_trace_says_that_it_is_measured(product, kind):
    figure = product.trace().plot(kind)
    titles = [axes.get_title(loc=side) for axes in figure.axes for side in ("left", "center")]
    assert "measured" in " ".join(titles).lower()


@pytest.mark.parametrize("offset", [0, 4, 8])
def test_a_picture_shows_the_gaps_at_any_offset(offset):
    trace = cf.fuse(cf.relu, cf.Spec((3, 5), strides=(24, 4), offset=offset)).trace()
    maps = TraceMaps(trace, trace._plan, trace._launch)
    assert maps.panel("x", trace.loads["x"], "load").gaps.sum(axis=1).tolist() == [1, 1, 1]


def test_a_trace_past_the_limit_is_refused():
    with pytest.raises(LimitError, match="same leftovers"):
        cf.fuse(affine, *operands(4093, 4091, 4099)).trace()
