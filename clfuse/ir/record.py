"""The log that a recorded kernel keeps. The pass over IR and the pass over text both write this.

A recorded kernel takes three more arguments, all `__global`:

- `int *LOG`: a row of `row_length` ints for each access, barrier, commit and wait;
- `uchar *VALUES`: the bytes of each store, padded to a multiple of four;
- `uint *CURSORS`: see `Cursor`. A kernel goes on counting when its room is spent, so that the next
  run can be given enough.

The rows of one work-item are in the order that it made them.
"""

import enum
from dataclasses import dataclass
from typing import Literal

from clfuse.core.layout import DType
from clfuse.ir.nodes import Statement
from clfuse.ir.opcodes import WarpOp

LOG, VALUES, CURSORS = "cl_trace_log", "cl_trace_values", "cl_trace_cursors"

Space = Literal["global", "local"]  # __constant arguments count as global
Kind = Literal["load", "store", "atomic", "barrier", "commit", "wait"]
MARKS: dict[WarpOp, Kind] = {WarpOp.COMMIT: "commit", WarpOp.WAIT: "wait"}


class Cursor(enum.IntEnum):
    ROWS = 0  # claimed so far
    BYTES = 1
    MAX_ROWS = 2  # the room for each
    MAX_BYTES = 3
    STRAYS_ONLY = 4  # for text: 1 to log only the accesses outside their memory, and no barriers
    SIZES = 5  # for text: from here on, the bytes of each of `Recorded.memories`


class Field(enum.IntEnum):
    """The first ints of a row. The pass over IR adds the access's coordinates after them."""

    ITEM = 0  # the work-item's row-major number in the launch
    SITE = 1  # a place in `Recorded.sites`, plus 2¹⁶ times one in `Recorded.memories`
    OFFSET = 2  # in bytes from the start of that memory, clamped to the range of an int
    LOCAL_INTERVAL = 3  # how many barriers that fence local memory the item has passed
    GLOBAL_INTERVAL = 4  # and how many that fence global memory
    # A hash of the calls and the rounds of the loops around the access. Work-items that have the
    # same one at a site would make that access together, in a warp.
    PATH = 5
    VALUE = 6  # for a store, where its bytes begin in VALUES


@dataclass(frozen=True)
class Memory:
    """A buffer argument, or a local array."""

    name: str  # as it is spelt in the source
    space: Space
    # For a local array that the kernel declares. A vector's lanes are the last axis, and a struct
    # is a last axis of bytes. The launch says what an argument is.
    shape: tuple[int, ...] | None = None
    dtype: DType | None = None


@dataclass(frozen=True)
class Site:
    """One access or barrier in the source. `x[i] += 1` is two sites, a load and a store."""

    line: int  # in the user's text, from 1; for an included file, that of the call or #include
    kind: Kind
    space: Space = "global"
    size: int = 0  # the bytes that it moves at once
    # Whether it is a work-group's asynchronous copy, of which no one work-item is the maker.
    is_copy: bool = False
    # The private array or `__constant` table that it indexes, as the text spells it. Such a site
    # has a row only for an index outside the array, and that is the row's OFFSET.
    array: str = ""
    # Whether it is the store of a staged copy, which may land at any time until its work-item has
    # committed it and waited. The OFFSET of a wait's row is how many batches it leaves pending.
    is_staged: bool = False


@dataclass(frozen=True)
class Recorded:
    """A kernel that keeps the log, and what the log's numbers stand for."""

    source: str
    name: str
    sites: tuple[Site, ...]
    memories: tuple[Memory, ...]
    row_length: int = len(Field)
    statements: tuple[Statement, ...] = ()  # for IR, that of each site
