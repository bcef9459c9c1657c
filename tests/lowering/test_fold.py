"""The folds that reductions share, in kernels written by hand."""

import numpy as np
import pytest

import clfuse as cf
from clfuse.lowering.roots.fold import combiner, fold_group, fold_lanes


@pytest.mark.parametrize(("work_group", "dimension"), [((2, 8), 0), ((1, 3), 0), ((5, 2), 1)])
def test_every_sharer_gets_each_fold(work_group: tuple[int, int], dimension: int) -> None:
    rows, columns = work_group

    def build(w, x, out):
        row, col = w.tile_origin()
        folds = []
        for name in ("sum", "max"):
            lanes = w.tile(f"{name}_lanes", w.tile_shape, x.dtype, w.load(x, (row, col), (1, 3)))
            own = fold_lanes(w, lanes, combiner(w, name), name)
            folds.append(
                fold_group(w, own, combiner(w, name), name, dimension, w.local_id(dimension))
            )
        w.store(out, (row, col), w.tile("both", w.tile_shape, x.dtype, folds[0] - folds[1]))

    def reference(x):
        cells, axes = x.reshape(rows, columns, 3), (1 - dimension, 2)
        both = cells.sum(axes, np.int32, keepdims=True) - cells.max(axes, keepdims=True)
        return np.broadcast_to(both, cells.shape).reshape(x.shape)

    x = np.random.default_rng(0).integers(-99, 99, (rows, 3 * columns), np.int32)
    prog = cf.kernel(build, x, reference=reference, tile=(1, 3), work_group=work_group)
    np.testing.assert_array_equal(prog(x), reference(x))
    assert not prog.trace().races
