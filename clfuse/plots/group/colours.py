"""Colours that follow a value from its global cell into local memory."""

import numpy as np
from matplotlib.colors import to_rgba_array

from clfuse.analysis.trace.group import Accessed, BarrierInterval, GroupTrace
from clfuse.core.layout import Array
from clfuse.plots.draw import style
from clfuse.plots.draw.style import Fill, Key, Swatches

UNTOUCHED = Fill("not touched", "#ECECEC")
_COMPUTED = Fill("any other local value", style.ORANGE)
_STORED = Fill("stored in global memory", "#F4B49C")
# Each from light to dark.
_HUES = (
    ("#D6EAF8", "#4C9BD6"),
    ("#D9F2E4", "#44AA88"),
    ("#EDE0F3", "#A878C0"),
    ("#F7F1CF", "#BBAA44"),
)


class Colours:
    """Each loaded tensor has a hue, which darkens through the cells that an interval loads.

    `keys` lists those that have been asked for.
    """

    def __init__(self, group: GroupTrace) -> None:
        self._group = group
        loaded = (name for each in group.intervals for name in each.loads)
        names = [name for name in dict.fromkeys(loaded) if name not in group.local_arrays]
        self._hues = {name: _HUES[n % len(_HUES)] for n, name in enumerate(names)}
        self.keys: list[Key] = []

    def of(self, name: str, found: Accessed, interval: BarrierInterval, is_store: bool) -> Array:
        """An RGBA row for each entry."""
        if name not in self._group.local_arrays and not is_store:
            return self._shades(name, found.cells, interval)
        if name not in self._group.local_arrays:
            self.keys.append(_STORED)
            return np.repeat(to_rgba_array(_STORED.colour), len(found.cells), axis=0)
        colours = np.repeat(to_rgba_array(_COMPUTED.colour), len(found.cells), axis=0)
        for source, copied in found.origins.items():
            colours[copied.entries] = self._shades(source, copied.cells, interval)
        if sum(len(copied.entries) for copied in found.origins.values()) < len(colours):
            self.keys.append(_COMPUTED)
        return colours

    def _shades(self, name: str, cells: Array, interval: BarrierInterval) -> Array:
        """By rank among the cells of the latest loads that have them, so that a copy matches."""
        shape = self._group.shapes[name]
        places = _places(cells, shape)
        among = np.unique(places)
        for earlier in self._group.intervals[interval.number :: -1]:
            if name in earlier.loads:
                loaded = np.unique(_places(earlier.loads[name].cells, shape))
                if np.isin(among, loaded).all():
                    among = loaded
                    break
        share = (np.searchsorted(among, places)[:, None] + 0.5) / len(among)
        self.keys.append(Swatches(f"from {name}", self._hues[name]))
        light, dark = to_rgba_array(self._hues[name])
        return np.asarray(light + share * (dark - light))


def _places(cells: Array, shape: tuple[int, ...]) -> Array:
    return np.asarray(np.ravel_multi_index([*cells.T], shape)) if shape else np.zeros(len(cells))
