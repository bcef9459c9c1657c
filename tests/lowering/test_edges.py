"""A fused product is right at every edge, and never leaves its buffers."""

import itertools

import numpy as np
import pytest
from support import assert_right, generic_source, layer, operands, simulated, small_integers

import clfuse as cf
from clfuse.core.tiling import STRATEGIES

LEFTOVERS = [((8 + rows, 8 + columns), (4, 4)) for rows in range(4) for columns in range(4)]
OTHER_TILES = [
    ((3, 2), (1, 1)),
    ((7, 13), (3, 5)),
    ((16, 33), (7, 13)),
    ((13, 127), (6, 64)),
    ((3, 1), (4, 4)),
    ((2, 11), (4, 4)),
    ((5, 7), (7, 13)),
]


def fused(shape, tile, boundary):
    return cf.fuse(layer, *operands(*shape, 7), tile=tile, boundary=boundary, k0=4)


@pytest.mark.parametrize("boundary", STRATEGIES)
@pytest.mark.parametrize(("shape", "tile"), LEFTOVERS + OTHER_TILES, ids=str)
def test_every_leftover_is_right(shape, tile, boundary):
    program = fused(shape, tile, boundary)
    assert_right(program)
    arrays = small_integers(*operands(*shape, 7))
    np.testing.assert_array_equal(program(*arrays), layer(*arrays))


@pytest.mark.parametrize("boundary", STRATEGIES)
def test_oclgrind_finds_no_invalid_access(simulator, boundary):
    for shape, tile in LEFTOVERS + OTHER_TILES:
        simulated(simulator, fused(shape, tile, boundary))


def test_oclgrind_would_find_an_overread(simulator):
    program = fused((9, 9), (4, 4), "partial_last").replace(mistake="bias_overread")
    with pytest.raises(AssertionError, match="Invalid read"):
        simulated(simulator, program)


def test_each_axis_has_its_own_strategy(simulator):
    for boundary in itertools.permutations(STRATEGIES, 2):
        simulated(simulator, fused((9, 11), (4, 4), boundary))


@pytest.mark.parametrize(
    ("leftover", "stores"),
    [(2, ["vstore2"]), (3, ["vstore3"]), (7, ["vstore4", "vstore3"]), (12, ["vstore8", "vstore4"])],
)
def test_a_partial_row_moves_as_narrower_vectors(leftover, stores):
    source = generic_source(
        np.floor, cf.Spec((2, 16 + leftover)), tile=(1, 16), boundary="partial_last"
    )
    for store in stores:
        assert store in source
        assert store.replace("store", "load") in source


@pytest.mark.parametrize("shape", [(), (5,), (3, 5), (2, 3, 5), (2, 1, 3, 2, 5)], ids=str)
def test_an_elementwise_chain_is_a_root_at_any_rank(shape):
    def chain(x, y):
        return np.maximum(np.floor(x * y - 1) / 2, y + x)

    x, y = small_integers(shape, shape[-1:])
    program = cf.fuse(chain, x, y, tile=(2, 4))
    assert len(program.kernels) == 1
    np.testing.assert_array_equal(program(x, y), chain(x, y), strict=True)
