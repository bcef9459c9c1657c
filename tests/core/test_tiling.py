"""The geometry of tiles, against worked examples and brute force."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clfuse.core.errors import OptionError, ShapeError
from clfuse.core.tiling import STRATEGIES, Tiling

# A 6 × 7 matrix in tiles of 4 × 4, as Arm's GEMM kernels divide it. For each (row, col) of the
# grid: the first and last of the rows computed, columns computed, rows stored and columns stored.
RESHAPED_GEMM = {
    (0, 0): [(0, 3), (0, 3), (0, 3), (0, 3)],
    (0, 1): [(0, 3), (4, 7), (0, 3), (4, 6)],
    (1, 0): [(4, 7), (0, 3), (4, 5), (0, 3)],
    (1, 1): [(4, 7), (4, 7), (4, 5), (4, 6)],
}
NATIVE_GEMM = {
    (0, 0): [(0, 3), (0, 3), (0, 1), (0, 3)],
    (0, 1): [(0, 3), (4, 7), (0, 1), (4, 6)],
    (1, 0): [(2, 5), (0, 3), (2, 5), (0, 3)],
    (1, 1): [(2, 5), (4, 7), (2, 5), (4, 6)],
}


@pytest.mark.parametrize(
    ("boundary", "expected", "times_computed"),
    [
        ("partial_last", RESHAPED_GEMM, [1, 1, 1, 1, 1, 1]),
        (("partial_first", "partial_last"), NATIVE_GEMM, [1, 1, 2, 2, 1, 1]),
    ],
)
def test_arms_worked_examples(boundary, expected, times_computed):
    tiling = Tiling((6, 7), (4, 4), boundary)
    assert tiling.grid == (2, 2)
    for place, spans in expected.items():
        item = tiling.work_item(*place)
        assert [(span[0], span[-1]) for span in (*item.computed, *item.stored)] == spans
    assert tiling.compute_counts.tolist() == [[times] * 7 for times in times_computed]
    assert (tiling.store_counts == 1).all()


def test_regions_name_the_store_branch():
    tiling = Tiling((6, 7), (4, 4), "partial_last")
    regions = [tiling.work_item(*place).region for place in RESHAPED_GEMM]
    assert regions == ["whole tile", "partial columns", "partial rows", "corner"]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    shape=st.tuples(st.integers(1, 2), st.integers(0, 20), st.integers(0, 70)),
    tile=st.tuples(st.integers(1, 16), st.integers(1, 64) | st.integers(2, 8)),
    boundary=st.tuples(st.sampled_from(STRATEGIES), st.sampled_from(STRATEGIES)),
)
def test_closed_forms_equal_brute_force(shape, tile, boundary):
    tiling = Tiling(shape, tile, boundary)
    computed, stored, owner = np.zeros(shape, int), np.zeros(shape, int), np.full(shape, -1)
    places = itertools.product(range(shape[0]), *map(range, tiling.grid))
    for index, (batch, row, col) in enumerate(places):
        item = tiling.work_item(row, col)
        assert tuple(map(len, item.computed)) == tile
        computed[batch, *(slice(span.start, span.stop) for span in item.computed)] += 1
        cells = np.ix_([batch], *item.stored)  # Unlike slices, these raise outside the tensor.
        stored[cells] += 1
        owner[cells] = np.where(owner[cells] < 0, index, owner[cells])
    assert (stored >= 1).all()
    np.testing.assert_array_equal(tiling.compute_counts, computed)
    np.testing.assert_array_equal(tiling.store_counts, stored)
    np.testing.assert_array_equal(tiling.owner, owner)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_tensor_smaller_than_its_tile_has_one_item(strategy):
    tiling = Tiling((3, 1), (4, 4), strategy)
    assert tiling.grid == (1, 1)
    assert tiling.work_item(0, 0).computed == (range(4), range(4))
    assert tiling.work_item(0, 0).stored == (range(3), range(1))


@pytest.mark.parametrize(
    ("shape", "collapse", "batches", "grid"),
    [
        ((), 1, 1, (1, 1)),
        ((9,), 1, 1, (1, 3)),
        ((5, 9), 1, 1, (2, 3)),
        ((5, 9), 0, 5, (1, 3)),
        ((3, 5, 9), 1, 3, (2, 3)),
        ((3, 5, 9), 2, 1, (4, 3)),
        ((2, 3, 5, 9), 1, 6, (2, 3)),
        ((2, 3, 5, 9), 2, 2, (4, 3)),
        ((2, 3, 5, 9), 7, 1, (8, 3)),
    ],
)
def test_axes_divide_into_batch_rows_and_columns(shape, collapse, batches, grid):
    tiling = Tiling(shape, (4, 4), collapse=collapse)
    assert (tiling.batches, tiling.grid) == (batches, grid)
    assert tiling.owner.shape == tiling.store_counts.shape == tiling.compute_counts.shape == shape
    assert tiling.owner.max() == batches * grid[0] * grid[1] - 1


def test_a_collapsed_tile_spans_planes():
    owner = Tiling((2, 3, 1), (2, 1), collapse=2).owner
    assert owner[..., 0].tolist() == [[0, 0, 1], [1, 2, 2]]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"shape": (6, -1)}, ShapeError, r"\(6, -1\)"),
        ({"shape": (6, 1.5)}, ShapeError, "whole numbers"),
        ({"tile": 4}, OptionError, "pair"),
        ({"tile": (0, 4)}, OptionError, "from 1 to 16"),
        ({"tile": (4, 65)}, OptionError, "from 1 to 64"),
        ({"tile": (True, 4)}, OptionError, "True"),
        ({"boundary": "mask"}, OptionError, "'mask'.*'guard'"),
        ({"boundary": ("pad", None)}, OptionError, "None"),
        ({"collapse": -1}, OptionError, "collapse"),
    ],
)
def test_bad_arguments_get_clear_errors(arguments, error, message):
    with pytest.raises(error, match=message):
        Tiling(**{"shape": (6, 7), "tile": (4, 4), **arguments})


def test_a_work_item_outside_the_grid_is_refused():
    with pytest.raises(OptionError, match=r"row is 2.*from 0 to 1"):
        Tiling((6, 7), (4, 4)).work_item(2, 0)
