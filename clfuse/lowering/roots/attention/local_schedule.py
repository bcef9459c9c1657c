"""The blocks of attention through local memory."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from clfuse.core.errors import OptionError
from clfuse.core.target import Target
from clfuse.core.tiling import MAX_TILE, Tiling
from clfuse.lowering.roots.attention.operands import AttentionSizes
from clfuse.lowering.roots.attention.running import warp_turns
from clfuse.lowering.schedule import WARP, Pair, Schedule, Wanted, retiled, rounded_up

VECTOR = 4
_MOST_CELLS = 128  # of scores and results, in one item's registers
_MOST_KEYS = 128  # in a block, unless more are asked for


class KeyBlock(NamedTuple):
    tile: Pair
    work_group: Pair
    k0: int  # keys for each item

    @property
    def shape(self) -> Pair:
        """Its queries and keys."""
        return self.tile[0] * self.work_group[0], self.k0 * self.work_group[1]

    def pitches(self, depth: int) -> dict[str, int]:
        """The lengths of the rows in local memory.

        With an odd number of vectors in a row, the same vector of eight rows is in all 32 banks.
        """
        columns = self.work_group[1]
        widths = {"q": depth, "kv": max(depth, columns * self.tile[1])}
        pitches = {name: rounded_up(n, 2 * VECTOR) + VECTOR for name, n in widths.items()}
        return pitches | {"weight": rounded_up(self.shape[1] + columns, VECTOR)}

    def local_bytes(self, depth: int, itemsize: int) -> int:
        pitch, (queries, keys) = self.pitches(depth), self.shape
        by_query = pitch["q"] + pitch["weight"] + self.work_group[1]
        return itemsize * (queries * by_query + keys * pitch["kv"])


def _cycles(block: KeyBlock, sizes: AttentionSizes, target: Target, itemsize: int) -> float:
    """A rough count of the instructions on one compute unit, where a load counts as several."""
    ((m0, n0), (rows, columns), k0), (queries, keys) = block, block.shape
    products = sizes.depth * (m0 * k0 + m0 + 2 * k0) + keys * (m0 * n0 + m0 + 2 * n0)
    softmax = m0 * (10 * k0 + n0 + 2 * columns)
    copies = 4 * keys * (sizes.depth + columns * n0) / (rows * columns)
    groups = sizes.batches * -(-sizes.queries // queries) * -(-sizes.width // (columns * n0))
    turns = warp_turns(groups, rows * columns, block.local_bytes(sizes.depth, itemsize), target)
    return turns * -(-sizes.keys // keys) * (products + softmax + copies + 200)


def _candidates(options: Wanted, itemsize: int) -> Iterator[KeyBlock]:
    tiles = [(m0, n0) for m0 in (8, 4, 2, 1) for n0 in (8, 4, 12)]
    groups = [(r, c) for c in (8, 16, 32) for r in (16, 8, 4, 2, 1) if WARP <= r * c <= 4 * WARP]
    for m0, n0 in [options.tile] if options.tile else tiles:
        for work_group in [options.work_group] if options.work_group else [*groups, (1, 8)]:
            steps = [n for n in (8, 4, 2, 1) if n == 1 or n * work_group[1] <= _MOST_KEYS]
            for k0 in [options.k0] if options.k0 else steps:
                if options.tile or m0 * (n0 + min(k0, 8)) * itemsize <= 4 * _MOST_CELLS:
                    yield KeyBlock((m0, n0), work_group, k0)


def best_block(
    sizes: AttentionSizes, options: Wanted, target: Target, itemsize: int
) -> KeyBlock | None:
    """The fastest that has these options and fits the device."""
    fitting = (
        block
        for block in _candidates(options, itemsize)
        if block.local_bytes(sizes.depth, itemsize) <= target.mma_local_bytes
        and (options.work_group or math.prod(block.work_group) <= target.max_work_group)
        and block.k0 <= MAX_TILE[1]
    )
    return min(fitting, key=lambda block: _cycles(block, sizes, target, itemsize), default=None)


def schedule(
    domain: Tiling, sizes: AttentionSizes, options: Wanted, target: Target, itemsize: int
) -> Schedule:
    if block := best_block(sizes, options, target, itemsize):
        tiling, steps = retiled(domain, block.tile), (VECTOR, block.shape[1])
        return Schedule(tiling, block.work_group, block.k0, "local", block=block.shape, steps=steps)
    asked = [name for name in ("k0", "work_group", "tile") if options[name]]
    told = "".join(f", {name}={options[name]}" for name in reversed(asked))
    least = min(each.local_bytes(sizes.depth, itemsize) for each in _candidates(options, itemsize))
    remedy = 'Use gemm="native", which needs none.'
    for count in range(1, len(asked) + 1):  # Give up as few of the options as will do.
        fewer = Wanted(**{name: options[name] for name in asked[count:]})
        if near := best_block(sizes, fewer, target, itemsize):
            remedy = f"The nearest is tile={near.tile}, work_group={near.work_group}, k0={near.k0}."
            break
    raise OptionError(
        f'An attention with gemm="local"{told} and queries of width {sizes.depth} needs {least:,} '
        f"bytes of local memory, but {target.name} has {target.mma_local_bytes:,}. {remedy}"
    )
