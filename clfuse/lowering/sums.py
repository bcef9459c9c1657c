"""Long sums of floats, in blocks.

A running sum's rounding error grows with its length. With blocks, and blocks of blocks, it grows
with the logarithm, as that of NumPy's pairwise sum does.
"""

from collections.abc import Callable

from clfuse.writer.control import Index
from clfuse.writer.tile import Tile
from clfuse.writer.writer import KernelWriter

# A loop of no more steps than this is left as it is.
_SHORT = 128
_STEPS_IN_A_BLOCK = 64
# The room that MAX_ELEMENTS leaves in an int, for a step past the last term.
_LARGEST_BLOCK = 2**20

# Adds the terms from a first to before a last into a tile.
Run = Callable[[Tile, Index, Index], None]


def _block_sizes(count: int, step: int) -> list[int]:
    """In terms, the innermost first."""
    sizes, size = [], int(step)
    while count > _SHORT * size and size * _STEPS_IN_A_BLOCK <= _LARGEST_BLOCK:
        size *= _STEPS_IN_A_BLOCK
        sizes.append(size)
    return sizes


def add_in_blocks(
    w: KernelWriter,
    total: Tile,
    count: int,
    step: int,
    run: Run,
    span: tuple[Index, Index] | None = None,
) -> None:
    """Add `count` terms to `total`. `run` takes `step` of them at a time.

    If they do not start at 0, `span` has their first and their end, at most `count` apart.
    """
    sizes = _block_sizes(count, step)

    def add(into: Tile, first: Index, last: Index, level: int) -> None:
        if not level:
            run(into, first, last)
            return
        name = "block" if level == 1 else f"block{level}"
        size = w.define(name.upper(), sizes[level - 1])
        with w.for_(name, first, last, size) as start:
            end = w.let(f"{name}_end", w.min(start + size, last))
            block_sum = w.tile(f"{name}_sum", total.shape, total.dtype, 0)
            add(block_sum, start, end, level - 1)
            into[:] = into + block_sum

    if sizes:
        w.comment("Each block is summed on its own, so that rounding errors do not pile up.")
    add(total, *(span or (0, count)), len(sizes))
