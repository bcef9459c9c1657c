"""Where the rows that one load of a fragment reads lie in the banks, with a swizzle and without."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clfuse.analysis.trace.fragments import no_fragments, require_ir
from clfuse.analysis.trace.sites import SiteCost, worst_site
from clfuse.analysis.trace.touches import Touches
from clfuse.analysis.trace.warps import BANKS, WORD
from clfuse.core.errors import OptionError
from clfuse.core.layout import Array
from clfuse.ir import nodes as ir
from clfuse.ir.opcodes import Opcode
from clfuse.ir.warps import CHUNK, swizzled_width
from clfuse.lowering.launch import Launch

CHUNK_BYTES = CHUNK * ir.HALF.itemsize
ACROSS = BANKS * WORD // CHUNK_BYTES  # the chunks that cover the banks once


class Placement(NamedTuple):
    """The chunks of a block, in the order of `Swizzle.rows`."""

    is_swizzled: bool
    is_measured: bool
    slots: Array  # where each lies, counted in chunks


class Swizzle(NamedTuple):
    """Each array has an entry for each chunk of a block that the kernel touched."""

    cost: SiteCost
    rows: Array
    columns: Array  # of its first cell
    is_read: Array  # by the one access that is shown
    placements: tuple[Placement, ...]

    def turns(self, placement: Placement) -> Array:
        """How many of the chunks that are read lie in each four banks."""
        return np.bincount(placement.slots[self.is_read] % ACROSS, minlength=ACROSS)


def _fragment_loads(launch: Launch) -> dict[int, ir.BufferView]:
    calls = (s for s in ir.statements(require_ir(launch).body) if isinstance(s, ir.WarpCall))
    return {launch.listing.line_of[call]: call.places[0].view for call in calls if call.op.turn}


def _chunks(touches: Sequence[Touches]) -> tuple[Array, Array]:
    """The number of each chunk in row-major order, and the slot where it was found."""
    pairs = []
    for each in touches:
        moved = each.inside()
        moved = moved.where(moved.positions % CHUNK == 0)
        numbers, firsts = np.unique(moved.positions // CHUNK, return_index=True)
        pairs.append([numbers, moved.of(each.accesses.offsets)[firsts] // CHUNK_BYTES])
    numbers, slots = np.concatenate(pairs, axis=1)
    numbers, firsts = np.unique(numbers, return_index=True)
    return numbers, slots[firsts]


def swizzle_of(
    touches: Sequence[Touches],
    costs: Sequence[SiteCost],
    launch: Launch,
    tensor: str | None,
    line: int | None,
) -> Swizzle:
    """At the worst such load. The kernel's own placement is measured, and the other worked out."""
    if not (views := _fragment_loads(launch)):
        raise no_fragments(launch)
    cost = worst_site((c for c in costs if c.site.line in views), "local", tensor, line)
    if cost is None or cost.worst is None:
        where = f" of {tensor}" * (tensor is not None) + f" on line {line}" * (line is not None)
        raise OptionError(
            f"No warp loads a fragment{where}. The lines that would are "
            + ", ".join(f"{number} ({view.buffer})" for number, view in views.items())
            + "."
        )
    view = views[cost.site.line]
    width = int(view.layout.shape[-1])
    numbers, slots = _chunks([each for each in touches if each.tensor == cost.site.tensor])
    rows, columns = np.divmod(numbers * CHUNK, width)
    placements = [Placement(view.swizzled, True, slots)]
    if view.swizzled:
        placements.insert(0, Placement(False, False, numbers))
    elif width == swizzled_width(width):
        assert Opcode.SWIZZLED.meaning
        swizzled = Opcode.SWIZZLED.meaning(rows, columns, np.array(width)) // CHUNK
        placements.append(Placement(True, False, swizzled))
    is_read = np.isin(slots, cost.worst.offsets // CHUNK_BYTES)
    if not is_read.any():
        raise OptionError(f"The fragment on line {cost.site.line} lies outside {cost.site.tensor}.")
    return Swizzle(cost, rows, columns, is_read, tuple(placements))
