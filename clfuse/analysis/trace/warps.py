"""The model of a warp: which accesses are made together, and what each then costs.

A warp is 32 work-items in a row of a group's linear order. Its lanes make an access together when
they are at one site by one path. No device is asked, so a class sees the same figures everywhere.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clfuse.core.layout import Array

LANES = 32
BANKS = 32
WORD = 4  # the bytes of a bank
CACHE_LINE = 64
MODEL = "warps are a model"

_CHUNK = 4096  # warp accesses at a time, to stay in the cache
_FAR = 2**31 - 2**20  # A stray's offset is cut to this, so that adding its size fits an int32.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Groups:
    """How a launch falls into work-groups. Both sizes are (batch, rows, columns)."""

    launch: tuple[int, ...]
    shape: tuple[int, ...]

    @classmethod
    def of(cls, global_size: tuple[int, ...], local_size: tuple[int, ...]) -> Groups:
        return cls((*global_size, 1, 1)[2::-1], (*local_size, 1, 1)[2::-1])

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(n // size for n, size in zip(self.launch, self.shape, strict=True))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def warps(self) -> int:
        """In each group. The last may lack some lanes."""
        return -(-self.size // LANES)

    @cached_property
    def places(self) -> Array:
        """For each work-item, 32 times its warp's number in the launch, plus its lane."""
        firsts = np.arange(math.prod(self.counts)).reshape(self.counts) * self.warps * LANES
        within = np.arange(self.size).reshape(self.shape)
        places = firsts[:, None, :, None, :, None] + within[None, :, None, :, None, :]
        return np.asarray(places.ravel())

    def number(self, index: tuple[int, ...]) -> int:
        """Of the group at (batch, row, column)."""
        return int(np.ravel_multi_index(index, self.counts))

    def index(self, number: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(number, self.counts)))

    def members(self, number: int, items: Array) -> tuple[Array, Array]:
        """Which of `items` are in this group, and their places in its linear order."""
        places = self.places[items] - number * self.warps * LANES
        own = np.flatnonzero((places >= 0) & (places < self.size))
        return own, places[own]

    def lanes_of(self, warps: Array) -> Array:
        """How many lanes these warps have."""
        return np.asarray(np.minimum(self.size - warps % self.warps * LANES, LANES))


def numbered(keys: Array) -> tuple[Array, int]:
    """Number the distinct keys from 0, in linear time. Returns each key's number, and how many."""
    if not len(keys):
        return np.zeros(0, np.intp), 0
    low, high = int(keys.min()), int(keys.max())
    if high - low > 4 * len(keys):
        return _hashed(keys.astype(np.uint64))
    return _compact(np.subtract(keys, low, dtype=np.intp), high - low + 1)


def _compact(slots: Array, size: int) -> tuple[Array, int]:
    used = np.zeros(size, bool)
    used[slots] = True
    count = int(np.count_nonzero(used))
    return slots if count == size else (np.cumsum(used) - 1)[slots], count


def _hashed(keys: Array) -> tuple[Array, int]:
    """The keys that lose their slot to another go on to a table of their own."""
    bits = max(len(keys).bit_length() - 1, 4)
    mixed = keys * _GOLDEN  # It is odd, so distinct keys stay distinct.
    slots = (mixed >> np.uint64(64 - bits)).view(np.intp)
    table = np.empty(1 << bits, np.uint64)
    table[slots] = mixed
    lost = np.flatnonzero(table[slots] != mixed)
    numbers, count = _compact(slots, len(table))
    if len(lost):
        later, more = _hashed(mixed[lost])
        numbers[lost], count = later + count, count + more
    return numbers, count


def _repeats(keys: Array) -> Array:
    """How many equal keys come before each."""
    order = np.argsort(keys, kind="stable")
    repeats = np.empty(len(keys), np.intp)
    repeats[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return repeats


class WarpAccesses:
    """The runs of one site, gathered into the accesses that warps make.

    For each of those, `warps` has the warp's number in the launch and `active` how many lanes
    take part. `numbers` says which of them each run belongs to.
    """

    def __init__(self, groups: Groups, items: Array, paths: Array) -> None:
        places = groups.places[items]
        warps, bits = places >> 5, np.uint32(1) << (places & 31).astype(np.uint32)
        rounds, count = numbered(paths)
        numbers, count = numbered(warps * count + rounds)
        masks = np.bincount(numbers, bits, count).astype(np.int64).astype(np.uint32)
        if np.bitwise_count(masks).sum() != len(items):
            # A lane came twice by one path, as after a goto. Its second time is another access.
            numbers, count = numbered(_repeats(numbers * LANES + (places & 31)) * count + numbers)
            masks = np.bincount(numbers, bits, count).astype(np.uint32)
        self.numbers, self._masks = numbers, masks
        self.active = np.bitwise_count(masks).astype(np.intp)
        self.warps = np.empty(count, np.intp)
        self.warps[numbers] = warps
        self._starts = np.append(0, np.cumsum(self.active))
        # A counting sort: a run comes after those of the active lanes below its own.
        self._ranks = self._starts[numbers] + np.bitwise_count(masks[numbers] & (bits - 1))

    def by_lane(self, values: Array) -> Iterator[Array]:
        """The runs' values, a row of 32 for each access, some rows at a time. Idle lanes have the
        least int32."""
        ordered = np.empty(len(values), np.int32)
        ordered[self._ranks] = np.clip(values, -_FAR, _FAR)
        for start in range(0, len(self._masks), _CHUNK):
            masks = self._masks[start : start + _CHUNK]
            own = ordered[self._starts[start] : self._starts[start + len(masks)]]
            if len(own) < LANES * len(masks):
                active = np.unpackbits(masks.astype("<u4").view(np.uint8), bitorder="little")
                spread = np.full(len(active), np.iinfo(np.int32).min, np.int32)
                spread[active.view(bool)] = own
                own = spread
            yield own.reshape(-1, LANES)


def _sorted(offsets: Array) -> Array:
    """Each row in order. An idle lane repeats an active one, which costs nothing."""
    if offsets.min() < -_FAR:
        offsets = np.where(offsets < -_FAR, offsets.max(axis=1, initial=-_FAR)[:, None], offsets)
    return np.sort(offsets, axis=1)


def lanes_at_once(size: int) -> int:
    """How many lanes the banks serve together: 128 bytes' worth. Three floats count as four."""
    return max(BANKS * WORD // max(1 << (size - 1).bit_length(), WORD), 1)


def bank_conflicts(offsets: Array, size: int) -> Array:
    """For each row of `by_lane`, the most distinct words that it asks of one bank at once."""
    starts = _sorted(offsets.reshape(-1, lanes_at_once(size)))
    words, lasts = starts >> 2, (starts + (min(size, BANKS * WORD) - 1)) >> 2
    if (more := int((lasts - words).max())) > 0:
        each = np.minimum(words[:, :, None] + np.arange(more + 1, dtype=np.int32), lasts[..., None])
        words = np.sort(each.reshape(len(words), -1), axis=1)
    is_new = np.ones(words.shape, bool)
    is_new[:, 1:] = words[:, 1:] != words[:, :-1]
    slots = (words & (BANKS - 1)) + np.arange(len(words))[:, None] * BANKS
    asked = np.bincount(slots[is_new], minlength=len(words) * BANKS)
    return np.asarray(asked.reshape(len(offsets), -1).max(axis=1))


def cache_lines(offsets: Array, size: int) -> tuple[Array, Array]:
    """For each row of `by_lane`, the lines that it touches, and the fewest to hold its bytes."""
    starts = _sorted(offsets)
    ends = starts + size
    firsts, lasts = starts // CACHE_LINE, (ends - 1) // CACHE_LINE
    # Each lane adds only what the one before it left out.
    firsts[:, 1:] = np.maximum(firsts[:, 1:], lasts[:, :-1] + 1)
    starts[:, 1:] = np.maximum(starts[:, 1:], ends[:, :-1])
    return (lasts - firsts + 1).sum(axis=1), -(-(ends - starts).sum(axis=1) // CACHE_LINE)
