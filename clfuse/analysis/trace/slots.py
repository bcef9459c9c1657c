"""Tables with a slot for each key, so that accesses can be grouped without sorting them."""

from collections.abc import Sequence

import numpy as np

from clfuse.core.layout import Array

NONE = np.iinfo(np.int64).max
_ENTRY_BITS = 32


class Slots:
    """Keys from 0 up to `space`. If few are in use, those get a slot each, and the rest one."""

    def __init__(self, space: int, used: Sequence[Array]) -> None:
        self._keys, self.count = None, space
        if space > 8 * sum(map(len, used)) + 2**16:
            keys = np.sort(np.concatenate([*used, [NONE]]))
            self._keys = keys[np.diff(keys, prepend=-1) != 0]
            self.count = len(self._keys)

    def __call__(self, keys: Array) -> Array:
        if self._keys is None:
            return keys
        places = np.searchsorted(self._keys, keys)
        return np.where(self._keys[places] == keys, places, self.count - 1)


def lowest(count: int, slots: Array, values: Array) -> Array:
    """For each slot the lowest of its values, or NONE."""
    table = np.full(count, NONE)
    np.minimum.at(table, slots, values.astype(np.int64, copy=False))
    return table


def place_of_lowest(count: int, slots: Array, values: Array) -> Array:
    """For each slot the first entry with the lowest of its values, which are int32; or -1."""
    table = lowest(count, slots, values.astype(np.int64) << _ENTRY_BITS | np.arange(len(slots)))
    return np.where(table == NONE, -1, table & (2**_ENTRY_BITS - 1))
