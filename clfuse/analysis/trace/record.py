"""What one launch did to memory, as arrays. All that a trace says is computed from this."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from clfuse.core.layout import Array, Spec
from clfuse.ir import nodes as ir
from clfuse.ir.record import Site, Space


@dataclass(frozen=True)
class Accesses:
    """The runs of one site on one tensor or local array. Each array has an entry for each run."""

    site: Site
    tensor: str
    items: Array  # the work-item's row-major number in the launch
    offsets: Array  # in bytes from the start of the buffer, and perhaps outside it
    intervals: Array  # how many barriers that fence this address space the item had passed
    paths: Array  # equal for the runs that the items of a warp would make together
    order: Array  # rises through the accesses of one work-item, over all the sites
    values: Array | None = None  # for a store, a row of `site.size` bytes
    # Only IR has these. Coordinates tell an access off a row's end from one to the next row.
    statement: ir.Statement | None = None
    coordinates: Array | None = None
    # For a staged copy's store, the `order` and `intervals` of its wait; huge if it has none.
    landed_order: Array | None = None
    landed_intervals: Array | None = None

    def only(self, runs: Array) -> "Accesses":
        """The runs at these places, or under this mask."""
        arrays = {n: x[runs] for n, x in vars(self).items() if isinstance(x, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Barriers:
    """The times that work-items reached one barrier."""

    site: Site
    items: Array
    paths: Array
    order: Array


@dataclass(frozen=True)
class Overruns:
    """The times that one site's index was outside its private array or table."""

    site: Site
    items: Array
    indices: Array


@dataclass(frozen=True)
class Record:
    source: str  # the text whose lines the sites name
    global_size: tuple[int, ...]  # in OpenCL's order
    local_size: tuple[int, ...]
    # Each tensor as the kernel's argument lies in its buffer, and each local array.
    specs: Mapping[str, Spec]
    spaces: Mapping[str, Space]
    accesses: tuple[Accesses, ...]
    barriers: tuple[Barriers, ...]
    # The buffer of each tensor that the kernel loads, as it was before the launch.
    before: Mapping[str, Array]
    overruns: tuple[Overruns, ...] = ()
