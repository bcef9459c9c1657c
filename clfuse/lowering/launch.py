"""One kernel of a plan: its code, its role, and the sizes that it is launched with."""

from __future__ import annotations

import enum
import hashlib
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clfuse.core.errors import DTypeError, UnsupportedError
from clfuse.core.immutable import Immutable
from clfuse.core.layout import Layout
from clfuse.graph.fusion import Group
from clfuse.ir import nodes as ir
from clfuse.ir.printer import Listing
from clfuse.lowering.schedule import Schedule


class Role(enum.Enum):
    COMPUTE = "computes a group of operators, or is the user's own"
    PREPARE = "packs an operand, or sums parts, for the next kernel that computes"
    COPY = "moves a tensor into or out of a padded buffer"


@dataclass(frozen=True)
class Printed:
    """Code that was built as IR."""

    function: ir.Function
    listing: Listing

    @property
    def source(self) -> str:
        return self.listing.text


@dataclass(frozen=True)
class Text:
    """Code that the user supplied as OpenCL C. It may crash or never end."""

    source: str
    time_limit: float
    defines: tuple[tuple[str, str], ...] = ()
    include: tuple[str, ...] = ()  # the folders that are searched
    inlined: str | None = None  # the source with the files that it includes, if there are any

    @property
    def build_options(self) -> tuple[str, ...]:
        return tuple(
            f"-D{name}={value}"
            for name, value in self.defines
            if _is_word(name) and _is_word(value)
        )

    @property
    def built(self) -> str:
        """What the driver is given. Drivers split their options in ways of their own."""
        lines = [
            f"#define {name} {value}\n"
            for name, value in self.defines
            if not (_is_word(name) and _is_word(value))
        ]
        return "".join(lines) + "#line 1\n" * bool(lines) + (self.inlined or self.source)


def clean_text(text: object, taker: str) -> str:
    """Source as editors and Windows leave it, with the same lines and no byte order mark."""
    if not isinstance(text, str) or not text.strip() or re.search("[\0\ud800-\udfff]", text):
        raise DTypeError(f"{taker} takes OpenCL source as a string, but got {text!r:.60}.")
    return io.StringIO(text.removeprefix("\ufeff"), newline=None).read()


def _is_word(value: str) -> bool:
    return value.replace(".", "").replace("_", "").removeprefix("-").isalnum() and value.isascii()


class Packing(NamedTuple):
    """What an interleave or transpose kernel does: `factor` tiles share a row of `packed`."""

    source: str
    packed: str
    along_rows: bool
    factor: int


@dataclass(frozen=True)
class Launch(Immutable):
    """Its sizes are in OpenCL's order."""

    name: str
    code: Printed | Text
    arguments: tuple[ir.Argument, ...]
    grid: tuple[int, ...]  # the work-items that have a tile
    local_size: tuple[int, ...]
    schedule: Schedule
    role: Role = Role.COMPUTE
    group: Group | None = None  # what it computes, if the generator wrote it
    purpose: str = ""  # what it prepares
    packing: Packing | None = None
    is_tiled: bool = True  # whether the schedule's tiling says which work-item stores which cell
    # If other launches share its code and name, its own offsets and numbers.
    numbers: Mapping[str, np.generic] = field(default_factory=dict)

    @property
    def source(self) -> str:
        return self.code.source

    @property
    def built(self) -> str:
        return self.code.built if isinstance(self.code, Text) else self.code.source

    @property
    def is_text(self) -> bool:
        return isinstance(self.code, Text)

    @property
    def build_options(self) -> tuple[str, ...]:
        return self.code.build_options if isinstance(self.code, Text) else ()

    @property
    def _printed(self) -> Printed:
        if isinstance(self.code, Text):
            raise UnsupportedError(f"The kernel {self.name} is only text, and this needs its IR.")
        return self.code

    @property
    def function(self) -> ir.Function:
        return self._printed.function

    @property
    def listing(self) -> Listing:
        return self._printed.listing

    def cells_of(self, view: ir.BufferView) -> Layout:
        """Where the view's coordinates lie in the tensor, in this launch."""
        layout = view.unpadded or view.layout
        start = int(self.numbers[view.start].item()) if view.start else 0
        return Layout(layout.axes, int(layout.offset) + start)

    @property
    def global_size(self) -> tuple[int, ...]:
        return tuple(
            -(-n // size) * size for n, size in zip(self.grid, self.local_size, strict=True)
        )

    @cached_property
    def config_id(self) -> str:
        """Readable, and different for any two kernels that are built or launched differently."""
        tiling = self.schedule.tiling
        facts = self.source, self.global_size, self.local_size, *self.numbers.values()
        digest = hashlib.sha256(repr(facts).encode())
        results = (a.dtype for a in self.arguments if a.kind == "out")
        parts = [
            self.name,
            *dict.fromkeys(f"{dtype.kind}{8 * dtype.itemsize}" for dtype in results),
            "x".join(map(str, tiling.shape)) or "scalar",
            "tile{}x{}".format(*tiling.tile),
            *dict.fromkeys(tiling.boundary),
            digest.hexdigest()[:8],
        ]
        return "_".join(parts)
