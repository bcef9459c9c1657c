"""The boundary strategies, as code: where a tile starts, and how it is loaded and stored.

This is written apart from `Tiling`'s formulas, so that a trace which agrees with them is evidence.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clfuse.writer import internal
from clfuse.writer.tile import Tile
from clfuse.writer.writer import KernelWriter


@dataclass(frozen=True)
class Edge:
    """One tiled axis of a kernel."""

    w: KernelWriter
    letter: str  # "M" or "N"
    length: int
    tile: int
    name: str  # of the strategy
    mistake: str | None = None

    @property
    def dimension(self) -> int:
        return 1 if self.letter == "M" else 0

    @property
    def is_ragged(self) -> bool:
        return self.length % self.tile != 0

    @property
    def strategy(self) -> "Strategy":
        if not self.is_ragged:
            return _ALIGNED
        strategy = STRATEGIES[self.name]
        # A tile has nowhere to move to in a tensor that is smaller than it.
        moves = strategy.start is not _in_step
        return STRATEGIES["partial_last"] if moves and self.length < self.tile else strategy

    @property
    def moves_tiles(self) -> bool:
        """Whether some tiles start off the multiples of their size."""
        return self.strategy.start is not _in_step

    @property
    def overhangs(self) -> bool:
        """Whether some tile reaches past the end of the buffers."""
        return self.strategy.load != "none"

    @property
    def extent(self) -> int:
        """The length of the buffers."""
        if not self.strategy.pads:
            return self.length
        return (self.length + self.tile - 1) // self.tile * self.tile

    @property
    def store_mode(self) -> str:
        if self.mistake == "no_edge":
            return "none"
        if self.mistake == "partial_on_wrong_item":
            swapped = {"partial_last": "overlapping_min", "overlapping_min": "partial_last"}
            return swapped.get(self.strategy.store, self.strategy.store)
        return self.strategy.store

    def start(self, item: Tile) -> Tile:
        return self.strategy.start(self, item)

    def is_idle(self, item: Tile) -> Tile:
        if self.mistake == "grid_rounded_down":
            return item >= self.length // self.tile
        return item * self.tile >= self.length

    @property
    def items(self) -> int:
        rounds_up = self.is_ragged and self.mistake != "grid_rounded_down"
        return int(self.length) // int(self.tile) + rounds_up

    @property
    def items_formula(self) -> str:
        """`items`, in the source's names."""
        quotient = f"{self.letter} / {self.letter}0"
        if not self.is_ragged:
            return quotient
        return f"{'floor' if self.mistake == 'grid_rounded_down' else 'ceil'}({quotient})"


def _in_step(edge: Edge, item: Tile) -> Tile:
    return item * edge.tile


def _shifted_back(edge: Edge, item: Tile) -> Tile:
    w = edge.w
    shift = w.define(f"SHIFT_{edge.letter}", edge.tile - edge.length % edge.tile)
    if edge.mistake == "unsigned_shift":
        return w.cast(w.max(w.cast(item * edge.tile, np.uint32) - shift, 0), np.int32)
    return w.max(item * edge.tile - shift, 0)


def _kept_inside(edge: Edge, item: Tile) -> Tile:
    start = edge.w.min(item * edge.tile, edge.length - edge.tile)
    internal.value_of(start).never_negative = True  # The tensor is longer than the tile.
    return start


class Strategy(NamedTuple):
    start: Callable[[Edge, Tile], Tile]
    load: str  # an address mode
    store: str
    description: str = ""
    pads: bool = False


_ALIGNED = Strategy(_in_step, "none", "none")
STRATEGIES = {
    "partial_last": Strategy(_in_step, "partial_last", "partial_last", "the last tile is partial"),
    "partial_first": Strategy(
        _shifted_back,
        "none",
        "overlapping_min",
        "the first tile is partial, and the rest move back",
    ),
    "overlap": Strategy(_kept_inside, "none", "none", "the last tile moves inward"),
    "guard": Strategy(_in_step, "skip_max", "skip_max", "every access is tested"),
    "pad": Strategy(_in_step, "none", "none", "the buffers are padded to whole tiles", pads=True),
}
