"""Where each element of an operand goes in its packed buffer."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from numpy.typing import NDArray

from clfuse.plots.draw import style
from clfuse.plots.draw.cells import CellMap, as_plane, show
from clfuse.plots.draw.style import Fill, Swatches
from clfuse.plots.draw.viewport import Band, Indices, Viewport

_ROW_COLOURS = ("#77AADD", "#EE8866", "#EEDD88", "#FFAABB", style.PURPLE, "#44BB99", "#BBCC33")
_KEYS = (
    Swatches("colour: the source row", _ROW_COLOURS[:4]),
    Swatches("darker: a later source column", ("#D0E1F3", "#A4C6E8", _ROW_COLOURS[0])),
)


def packing_map(panels: Mapping[str, tuple[tuple[int, int], NDArray[Any]]]) -> Figure:
    """Draw each operand beside its packed buffer.

    A panel is the operand's shape, and a plane with the flat source index in each slot, or -1.
    """
    maps = []
    for name, (shape, slots) in panels.items():
        source = CellMap(f"{name}: {shape[0]} × {shape[1]}", shape, _window(shape))
        flat = source.window.rows.cells[:, None] * shape[1] + source.window.columns.cells
        _paint(source, flat, shape[1])
        slots = as_plane(f"The packed buffer of {name}", slots).astype(np.int64, copy=False)
        title = f"{name}, packed: {slots.shape[0]} × {slots.shape[1]}"
        packed = CellMap(title, slots.shape, _window(slots.shape))
        _paint(packed, packed.window.take(slots, -1), shape[1])
        maps += [source, packed]
    title = "Packing: each number is an element's row-major index in the source"
    return show(maps, title, per_row=2, room=(7.4, 3.6))


def _window(shape: tuple[int, ...]) -> Viewport:
    # Fewer cells than other maps show, to leave room for the numbers.
    return Viewport(Band.ends(shape[0], 6, 16), Band.ends(shape[1], 14, 32))


def _paint(cells: CellMap, flat: Indices, columns: int) -> None:
    used = flat >= 0
    row, column = np.divmod(flat[used], max(columns, 1))
    strength = 0.35 + 0.65 * column[:, None] / max(columns - 1, 1)
    cells.colours[used] = 1 - strength * (1 - to_rgba_array(_ROW_COLOURS)[row % len(_ROW_COLOURS)])
    cells.keys += _KEYS
    cells.number(used, flat)
    cells.fill(~used, Fill("unused or zero", style.WHITE, "////", style.GREY))
