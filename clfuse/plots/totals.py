"""Several programs' measured totals, as bars."""

from collections.abc import Callable, Mapping

import numpy as np
from matplotlib.figure import Figure

from clfuse.analysis.trace.totals import Totals
from clfuse.analysis.trace.warps import LANES, MODEL
from clfuse.core.formatting import in_bytes
from clfuse.plots.draw import style
from clfuse.plots.draw.sheet import Sheet, notice
from clfuse.plots.draw.style import Fill
from clfuse.plots.draw.text import shorten, width_of

_MEASURED, _MODELLED = (
    Fill("measured", style.BLUE),
    Fill(f"from measured addresses; {MODEL}", style.ORANGE),
)
_CHARTS: tuple[tuple[str, Fill, Callable[[Totals], float], Callable[[float], str]], ...] = (
    ("Global memory moved", _MEASURED, lambda t: t.bytes_loaded + t.bytes_stored, in_bytes),
    ("Local accesses", _MEASURED, lambda t: t.local_accesses, "{:,}".format),
    ("Cache lines touched", _MODELLED, lambda t: t.cache_lines, "{:,}".format),
    (
        "Worst bank conflict",
        _MODELLED,
        lambda t: t.bank_conflict,
        lambda n: f"{n}-way" if n > 1 else "none",
    ),
    (f"Idle lanes, of {LANES}", _MODELLED, lambda t: LANES - t.active_lanes, "{:.1f}".format),
)
_CHART, _BAR, _HEAD, _ROW = 1.62, 0.95, 0.3, 0.3  # In inches.


def totals_map(totals: Mapping[str, Totals | None]) -> Figure:
    """A row for each program. None stands for one that could not be traced."""
    title = "What each program did"
    known = {row: each for row, each in enumerate(totals.values()) if each}
    if not known:
        return notice(title, "None of them could be traced.")
    names = [shorten(name, 2.0) for name in totals]
    left = max(map(width_of, names)) + 0.1
    sheet = Sheet(left + _CHART * len(_CHARTS), _HEAD + _ROW * len(totals))
    middles = _HEAD + _ROW * (np.arange(len(totals)) + 0.5)
    for row, name in enumerate(names):
        sheet.text(name, left - 0.1, middles[row], "right")
        sheet.text("not traced" * (row not in known), left, middles[row], "left", ink=style.GREY)
    for place, (heading, fill, value_of, text_of) in enumerate(_CHARTS):
        x, values = left + place * _CHART, [value_of(each) for each in known.values()]
        widths = np.maximum(np.divide(values, max(values) or 1) * _BAR, 0.01)
        sheet.text(heading, x, _HEAD / 2, "left", size=9)
        sheet.boxes(x, middles[[*known]] - 0.1, widths, 0.2, fill.colour)
        for row, value, width in zip(known, values, widths, strict=True):
            sheet.text(text_of(value), x + width + 0.05, middles[row], "left", room=_CHART - width)
        sheet.keys.append(fill)
    return sheet.figure(title)
