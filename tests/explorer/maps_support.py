"""Kernels to debug, and ways to read the picture that an explorer has drawn."""

import numpy as np
from explorer_support import Hands
from matplotlib.colors import to_rgb

import clfuse as cf

REDUCE = """\
__kernel void reduce(__global const float *x, __global float *sums, __local float *part) {
    int own = get_local_id(0);
    part[own] = x[get_global_id(0)];
    for (int half_ = get_local_size(0) / 2; half_ > 0; half_ /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (own < half_)
            part[own] += part[own + half_];
    }
    if (own == 0)
        sums[get_group_id(0)] = part[0];
}
"""
TRANSPOSE = """\
__kernel void transpose(__global const float *x, __global float *y) {
    __local float block[32][32];
    int col = get_global_id(0), row = get_global_id(1);
    block[row][col] = x[row * 32 + col];
    WAIT
    y[row * 32 + col] = block[col][row];
}
"""


def reduction():
    x = np.arange(128, dtype=np.float32)
    return cf.opencl(REDUCE, x, cf.Out(2), cf.Local(64), global_size=128, local_size=64)


def transpose(wait="barrier(CLK_LOCAL_MEM_FENCE);"):
    """Of the first 8 rows only, so it also reads cells that nothing stored."""
    x, sizes = np.ones((8, 32), np.float32), {"global_size": (32, 8), "local_size": (32, 8)}
    return cf.opencl(TRANSPOSE.replace("WAIT", wait), x, cf.Out((8, 32)), **sizes)


class Eyes(Hands):
    def __init__(self, *args, room=(560, 400), **options):
        super().__init__(cf.explore(*args, **options))
        self["picture"].room = [*room, 1]
        self.wait()

    def table(self, tensor):
        return next(each for each in self["picture"].maps if each["name"] == tensor)

    def cells(self, tensor):
        """The tensor's map, as it was last drawn."""
        (view,) = (show.__self__ for show in self.model.views if hasattr(show.__self__, "_picture"))
        return next(sheet.cells for sheet in view._picture.sheets if sheet.plane.name == tensor)

    def click(self, tensor, row, column):
        self["picture"]._handle_custom_msg([tensor, row, column], [])
        self.wait()

    def click_line(self, line):
        self["listing"]._handle_custom_msg(line, [])
        self.wait()

    def zoom(self, *zoom):
        self["picture"].zoom = list(zoom)
        self.wait()

    def filled(self, tensor, colour):
        cells = self.cells(tensor)
        return under(cells, (cells.colours[..., :3] == to_rgb(colour)).all(axis=-1))

    def outlined(self, tensor, label):
        cells = self.cells(tensor)
        return set().union(*(under(cells, m) for m, key in cells.borders if key.label == label))

    def numbers(self, tensor):
        cells = self.cells(tensor)
        data = cells.data
        return dict(zip(sorted(under(cells, data.mask)), data.values[data.mask], strict=True))


def under(cells, mask):
    (rows, columns), window = np.nonzero(mask), cells.window
    at = window.rows.cells[rows].tolist(), window.columns.cells[columns].tolist()
    return set(zip(*at, strict=True))
