"""The options of `cf.fuse`, checked."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from clfuse.core.errors import OptionError, one_of, whole_number, whole_pair
from clfuse.core.layout import MAX_RANK, Spec, overlaps_itself
from clfuse.core.tiling import MAX_TILE, strategy_pair

MMA_FORMS = ("mma", "mma_unswizzled")
GEMM_FORMS = ("native", "reshaped", "packed", "local", "split", "local_split", "dot", *MMA_FORMS)
LONG_STEPS = (32, 64)  # the values of k0 that only those two take
MISTAKES = {
    "no_edge": (
        "Every work-item stores a whole tile, even where the tile hangs over the tensor's edge. "
        "The extra columns land at the start of the next row, and the extra rows past the buffer."
    ),
    "grid_rounded_down": (
        "The launch has L / T work-items on each axis, rounded down rather than up. "
        "The last tiles have no work-item, so their cells are never written."
    ),
    "k_tail_dropped": (
        "The loop over K takes whole steps of K0, and nothing adds the K mod K0 terms left over. "
        "Every sum is short of its last few terms."
    ),
    "bias_overread": (
        "The bias is loaded a whole tile wide, even where the tile hangs over its end. "
        "The extra lanes are never stored, so the answer is right while the read is out of bounds."
    ),
    "partial_on_wrong_item": (
        "The narrow store is given to the work-item at the wrong end of the axis. "
        "That item leaves a hole, and the one that should have been narrow stores too much."
    ),
    "unsigned_shift": (
        "The first tile's start, max(0 - shift, 0), is worked out in unsigned arithmetic. "
        "It wraps rather than stopping at zero, so that tile begins before the tensor."
    ),
}


def _boundary(value: Any) -> str | tuple[str, str]:
    rows, columns = strategy_pair(value)
    return rows if rows == columns else (rows, columns)


def _k0(value: Any) -> int:
    is_long = isinstance(value, int | np.integer) and value in LONG_STEPS
    return int(value) if is_long else whole_number("k0", value, 1, 16)


def _accumulate(value: Any) -> str:
    is_dtype = isinstance(value, np.dtype) or value is np.float16 or value is np.float32
    return one_of("accumulate", np.dtype(value).name if is_dtype else value, ("float32", "float16"))


def _out(value: Any) -> Spec | tuple[Spec, ...]:
    specs = tuple(value) if isinstance(value, tuple | list) else (value,)
    for spec in specs:
        if not isinstance(spec, Spec):
            raise OptionError(
                f"out is of type {type(spec).__name__}, but must be a cf.Spec for each result. It "
                "sets the result's strides; a call always returns a new array."
            )
        if overlaps_itself(spec):
            raise OptionError(f"In out={spec}, the axes overlap in memory. Use wider strides.")
    return specs if isinstance(value, tuple | list) else specs[0]


def _fusion(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise OptionError(f"fusion is {value!r}, but must be True or False.")
    return bool(value)


_CHECKS: dict[str, Any] = {
    "tile": lambda value: whole_pair("tile", value, 1, MAX_TILE),
    "boundary": _boundary,
    "work_group": lambda value: whole_pair("work_group", value, 1),
    "k0": _k0,
    "gemm": lambda value: one_of("gemm", value, GEMM_FORMS),
    "v0": lambda value: whole_number("v0", value, 1, 64),
    "h0": lambda value: whole_number("h0", value, 1, 64),
    "accumulate": _accumulate,
    "collapse": lambda value: whole_number("collapse", value, 1, MAX_RANK),
    "out": _out,
    "fusion": _fusion,
    "mistake": lambda value: one_of("mistake", value, MISTAKES),
    "device": lambda value: value,
}


# These hold for a whole program. Each of the others can be set for one kernel.
PROGRAM_WIDE = ("out", "fusion", "device")


@dataclass(frozen=True)
class Options(Mapping[str, Any]):
    """Read as attributes or as a mapping. None leaves an option to its default."""

    tile: tuple[int, int] | None = None
    boundary: str | tuple[str, str] | None = None
    work_group: tuple[int, int] | None = None
    k0: int | None = None
    gemm: str | None = None
    v0: int | None = None
    h0: int | None = None
    accumulate: str | None = None
    collapse: int | None = None
    out: Spec | tuple[Spec, ...] | None = None
    fusion: bool | None = None
    mistake: str | None = None
    device: Any = None

    def updated(self, changes: Mapping[str, Any]) -> Options:
        for name in changes.keys() - _CHECKS.keys():
            close = "".join(
                f" Did you mean {m}?" for m in difflib.get_close_matches(name, _CHECKS, 1)
            )
            raise OptionError(
                f"There is no option {name!r}; there are {', '.join(_CHECKS)}.{close}"
            )
        checked = {name: None if v is None else _CHECKS[name](v) for name, v in changes.items()}
        return Options(**{**self, **checked})

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return (field.name for field in fields(self))

    def __len__(self) -> int:
        return len(_CHECKS)
