"""Lesson 11: work-groups, local memory and barriers."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from clfuse.analysis.trace.run import Trace
from clfuse.core.buffers import Out
from clfuse.core.layout import Array
from clfuse.exercises.draws import Draw
from clfuse.exercises.kernels import OpenCLKernel
from clfuse.exercises.number import Number
from clfuse.program import Program
from clfuse.text import opencl

_GROUP = 8
_BLOCK = 4


def _groups(cells: int, size: int = _GROUP) -> int:
    return -(-cells // size)


def _in_a_row(source: str, *args: Any, n: int, reference: Callable[..., Array]) -> Program:
    launched = _GROUP * _groups(n)
    return opencl(source, *args, global_size=launched, local_size=_GROUP, reference=reference)


def _minus_first(source: str, draw: Draw, n: int) -> Program:
    firsts = np.arange(n) // _GROUP * _GROUP
    return _in_a_row(source, draw(n), Out(n), n, n=n, reference=lambda x: x - x[firsts])


def _window(source: str, draw: Draw, n: int) -> Program:
    def reference(x: Any) -> Any:
        return x[:-2] + 2 * x[1:-1] + 3 * x[2:]

    return _in_a_row(source, draw(n + 2), Out(n), n, n=n, reference=reference)


def _weigh(source: str, draw: Draw, n: int, k: int) -> Program:
    return _in_a_row(source, draw(k), draw((k, n)), Out(n), n, k, n=n, reference=lambda v, b: v @ b)


def _product(source: str, draw: Draw, m: int, n: int, k: int) -> Program:
    return opencl(
        source,
        *(draw((m, k)), draw((k, n)), Out((m, n)), m, n, k),
        global_size=(_BLOCK * _groups(n, _BLOCK), _BLOCK * _groups(m, _BLOCK)),
        local_size=(_BLOCK, _BLOCK),
        reference=lambda a, b: a @ b,
    )


def _shares(trace: Trace, room: float = math.inf, **_: int) -> str | None:
    """A budget of loads alone is met by one work-item that does it all, or by one huge copy."""
    if (most := np.bincount(trace.owner["out"].ravel()).max()) > 1:
        return f"one work-item stores {most} cells of out. Each should store only its own."
    record = trace.record
    local = [record.specs[name] for name, space in record.spaces.items() if space == "local"]
    if (used := sum(math.prod(spec.shape) * spec.dtype.itemsize for spec in local)) > 4 * room:
        return f"it takes {used:,} bytes of local memory, and there is room for {room} floats."
    return None


EXERCISES = {
    "group_and_local_id": Number(
        (3, 8),
        because="200 = 3 × 64 + 8.",
        hint="The global id is group * local_size + local id, and all three count from 0.",
        slips={
            (8, 3): "Give the group first.",
            (4, 8): "Groups count from 0.",
            (3, 7): "Global ids count from 0 too, so group 3 starts at 192.",
        },
    ),
    "local_bytes": Number(
        2048,
        because="Two blocks of 256 floats, at 4 bytes each. The whole group shares them.",
        hint="Count the cells of a_block and b_block. A float has 4 bytes.",
        slips={
            512: "That is the number of floats.",
            1024: "There is a block of a, and one of b.",
            524_288: "The blocks belong to the group, and not to each of its work-items.",
        },
    ),
    "count_barriers": Number(
        10,
        because="There are 80 / 16 = 5 rounds, with two barriers each. M and N only add groups.",
        hint="Which size does the loop walk along, and in steps of what? Then count one round's.",
        slips={
            5: "That is the number of rounds.",
            40: "The loop now steps by 16.",
            60: "That counts a work-item of each of the six groups.",
        },
    ),
    "minus_first": OpenCLKernel(
        _minus_first,
        [{"n": n} for n in (7, 8, 17, 43)],
        hint="Declare __local float part[8]. If i < n, copy x[i] into part[l]. Then comes a "
        "barrier, outside the if. After it, if i < n, store part[l] - part[0].",
        max_loads=lambda n: n,
        audit=_shares,
    ),
    "shared_halo": OpenCLKernel(
        _window,
        [{"n": n} for n in (6, 8, 15, 17, 43)],
        hint="Declare __local float part[10]. Each work-item copies x[i] into part[l], and those "
        "with l < 2 also copy x[i + 8] into part[l + 8]. Guard each copy: its index in x must be "
        "below n + 2. After a barrier, if i < n, use part[l], part[l + 1] and part[l + 2].",
        max_loads=lambda n: (_GROUP + 2) * _groups(n),
        audit=_shares,
    ),
    "shared_vector": OpenCLKernel(
        _weigh,
        [{"n": n, "k": k} for n, k in [(7, 3), (8, 16), (17, 9), (21, 39)]],
        hint="Walk along k in rounds of 8, as the tiled product does. In each, if start + l < k, "
        "copy v[start + l] into part[l]. After a barrier, if col < n, add "
        "part[j] * b[(start + j) * n + col] for each j below 8 with start + j < k. End the round "
        "with a second barrier. A work-item with no column must still copy, and wait.",
        max_loads=lambda n, k: k * n + k * _groups(n),
        audit=partial(_shares, room=16),
    ),
    "ragged_product": OpenCLKernel(
        _product,
        [{"m": m, "n": n, "k": k} for m, n, k in [(2, 3, 1), (4, 8, 12), (9, 5, 3), (11, 18, 13)]],
        hint="Start from the lesson's product, and leave both barriers where they are. Guard each "
        "of the two copies by both the row and the column that it loads, and put 0.0f in the "
        "block where there is no such cell. Store only if row < m && col < n.",
        max_loads=lambda m, n, k: k * (m * _groups(n, _BLOCK) + n * _groups(m, _BLOCK)),
        audit=partial(_shares, room=64),
    ),
}
