"""A block's chunks over the banks of local memory, without a swizzle and with one."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clfuse.analysis.trace.swizzles import ACROSS, Placement, Swizzle
from clfuse.analysis.trace.warps import BANKS, MODEL
from clfuse.core.formatting import counted
from clfuse.ir.warps import CHUNK
from clfuse.plots.draw import style
from clfuse.plots.draw.sheet import Sheet
from clfuse.plots.draw.style import Fill

_AT_ONCE = Fill("read, and served at once", style.SKY)
_WAITS = Fill("read, but waits for its banks", style.ORANGE)
_OTHER = Fill("another chunk of the block", "#F0F0F0")
_LEFT, _WIDTH, _HEIGHT, _TOP, _GAP = 0.55, 0.56, 0.4, 0.58, 0.25  # In inches.
_PANEL = _LEFT + ACROSS * _WIDTH


def _heading(placement: Placement, turns: int) -> str:
    what = "With the swizzle" if placement.is_swizzled else "Without a swizzle"
    finding = f"{turns}-way bank conflict" if turns > 1 else "no conflict"
    return f"{what}: {finding} ({'measured' if placement.is_measured else 'predicted'})"


def _panel(sheet: Sheet, found: Swizzle, placement: Placement, start: float) -> float:
    """Memory in lines of 128 bytes, so that each column is four banks. Returns where it ends."""
    lines, banks = np.divmod(placement.slots, ACROSS)
    shown, turns, left = np.unique(lines[found.is_read]), found.turns(placement), start + _LEFT
    sheet.text(_heading(placement, turns.max()), left + ACROSS * _WIDTH / 2, 0.12, size=10.5)
    bottom, step = _TOP + len(shown) * _HEIGHT, BANKS // ACROSS
    taken = set()
    for n in np.flatnonzero(np.isin(lines, shown))[np.argsort(lines[np.isin(lines, shown)])]:
        look = _OTHER
        if found.is_read[n]:
            look = _WAITS if banks[n] in taken else _AT_ONCE
            taken.add(banks[n])
        x, y = left + banks[n] * _WIDTH, _TOP + np.searchsorted(shown, lines[n]) * _HEIGHT
        sheet.boxes(x, y, _WIDTH, _HEIGHT, look.colour)
        words = f"row {found.rows[n]}\n{found.columns[n]}:{found.columns[n] + CHUNK}"
        ink = "#777777" if look is _OTHER else style.INK
        sheet.text(words, x + _WIDTH / 2, y + _HEIGHT / 2, ink=ink, room=_WIDTH - 0.06)
    for n, line in enumerate(shown):
        sheet.text(str(line * BANKS * 4), left - 0.06, _TOP + (n + 0.5) * _HEIGHT, "right")
    sheet.boxes(left + _WIDTH * np.arange(ACROSS), _TOP - 0.25, _WIDTH, 0.23, style.NAVY)
    for n, count in enumerate(turns.tolist()):
        middle = left + (n + 0.5) * _WIDTH
        sheet.text(f"{n * step}–{n * step + step - 1}", middle, _TOP - 0.135, ink=style.WHITE)
        ink = style.RED if count > 1 else style.INK if count else style.GREY
        sheet.text(str(count), middle, bottom + 0.18, size=12, ink=ink)
    sheet.text("banks", left - 0.06, _TOP - 0.135, "right")
    sheet.text("turns", left - 0.06, bottom + 0.18, "right")
    sheet.text("byte", start + 0.04, (_TOP + bottom) / 2, upright=True)
    return bottom + 0.36


def swizzle_map(found: Swizzle, ax: Axes | None) -> Figure:
    site, count = found.cost.site, len(found.placements)
    sheet = Sheet(count * (_PANEL + _GAP) - _GAP)
    for n, placement in enumerate(found.placements):
        sheet.height = max(sheet.height, _panel(sheet, found, placement, n * (_PANEL + _GAP)))
    has_conflict = any(found.turns(placement).max() > 1 for placement in found.placements)
    sheet.keys += [_AT_ONCE, *[_WAITS] * has_conflict, _OTHER]
    title = (
        f"On line {site.line}, a warp reads {counted(int(found.is_read.sum()), 'row')} of "
        f"{site.tensor} at once: a quarter of a fragment\n"
        f"Each box is a chunk of {CHUNK} halves, with its row and columns; {MODEL}"
    )
    return sheet.figure(title, ax)
