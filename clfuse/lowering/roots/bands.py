"""An order of work-groups in which those that run at once share what they read."""

from clfuse.lowering.schedule import Pair
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile
from clfuse.writer.writer import KernelWriter


def down_bands(w: KernelWriter, number: Tile, grid: Pair, band: int) -> tuple[Tile, Tile]:
    """The row and column of a block, if blocks are counted one band of columns at a time."""
    (down, across), band = grid, w.define("BAND", band)
    number = w.let("group_number", number)
    if band >= across:
        return number // band, number % band
    first, place = w.let("band_start", number // (band * down) * band), number % (band * down)
    width: Index = band
    if across % band:
        width = w.let("band_width", w.min(across - first, band))
        internal.value_of(width).never_negative = internal.value_of(width).is_positive = True
    return place // width, first + place % width
