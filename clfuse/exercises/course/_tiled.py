"""What the kernel exercises of lessons 1 to 10 share: a work-item for each tile of the result."""

import itertools
import math
import re
from collections.abc import Callable
from typing import Any

from clfuse.analysis.trace.warps import LANES
from clfuse.core.buffers import Out
from clfuse.core.errors import ClfuseError
from clfuse.exercises import OpenCLKernel, WriterKernel
from clfuse.exercises.draws import Draw
from clfuse.making import kernel
from clfuse.program import Program
from clfuse.text import opencl

Tile = tuple[int, int]
Inputs = Callable[..., list[Any]]  # from a draw and the sizes

TILE = (2, 4)  # Small, since each leftover is a shape to try.


def brighten(x: Any) -> Any:
    return 2 * x + 1


def add_bias(x: Any, bias: Any) -> Any:
    return x + bias


def matmul(a: Any, b: Any) -> Any:
    return a @ b


def matrix(draw: Draw, M: int, N: int) -> list[Any]:
    return [draw((M, N))]


def matrix_and_row(draw: Draw, M: int, N: int) -> list[Any]:
    return [draw((M, N)), draw(N)]


def factors(draw: Draw, M: int, N: int, K: int) -> list[Any]:
    return [draw((M, K)), draw((K, N))]


def shapes(tile: Tile, k0: int | None = None, largest: Tile | None = None) -> list[dict[str, int]]:
    """Every pair of leftovers, shapes inside one tile, a tall one and a wide one."""
    m0, n0 = tile
    pairs = {
        *itertools.product(range(m0 + 1, 2 * m0 + 1), range(n0 + 1, 2 * n0 + 1)),
        *((min(n, m0), n) for n in range(1, n0 + 1)),
        (1, n0 + 1),
        (m0 + 1, 1),
        (m0 + 1, 2 * n0 + 1),
        (2 * n0 + 5, n0 + 2),  # Its last rows lie past N, as the wide one's columns lie past M.
        largest or (3 * m0 + 1, 4 * n0 + 3),
    }
    ordered = sorted(pairs, key=lambda pair: (math.prod(pair), pair))
    if k0 is None:
        return [{"M": m, "N": n} for m, n in ordered]
    # Each shape has the next depth, until every tail of K has followed one step and two.
    ordered += ordered[-1:] * (3 * k0 - 1 - len(ordered))
    deepening = [{"M": m, "N": n, "K": k} for k, (m, n) in enumerate(ordered, start=1)]
    shallow = {"M": 2 * k0 + 1, "N": 2 * k0 + 2, "K": k0 + 1}  # For a loop that runs to M or N.
    return sorted([*deepening, shallow], key=lambda sizes: math.prod(sizes.values()))


def in_opencl(
    reference: Callable[..., Any],
    inputs: Inputs,
    tile: Tile,
    hint: str,
    k0: int | None = None,
    **demands: Any,
) -> OpenCLKernel:
    """The kernel takes the inputs and the result, by any names, and finds M, N and K defined."""

    def launch(source: str, draw: Draw, **sizes: int) -> Program:
        arrays, m, n = inputs(draw, **sizes), sizes["M"], sizes["N"]
        names = re.findall(r"\bvoid\s+(\w+)\s*\(", source)
        name = reference.__name__ if reference.__name__ in names else None

        def make(*numbers: int, defines: dict[str, Any]) -> Program:
            return opencl(
                source,
                *(*arrays, Out((m, n)), *numbers),
                global_size=(-(-n // tile[1]), -(-m // tile[0])),
                local_size=(1, 1),
                name=name,
                defines=defines,
                reference=lambda **given: reference(*[*given.values()][: len(arrays)]),
            )

        # A macro makes the sizes further parameters, so that one build serves every shape. Text
        # that needs them as constants does not parse so, except in an #if.
        if name and not re.search(r"#\s*(if|elif|undef|include)", source):
            own = ",".join(f"p{place}" for place in range(len(arrays) + 1))
            further = "".join(f", const int {letter}" for letter in sizes)
            try:
                return make(*sizes.values(), defines={f"{name}({own})": f"{name}({own}{further})"})
            except ClfuseError:
                pass
        return make(defines=sizes)

    return OpenCLKernel(launch, shapes(tile, k0), hint, **demands)


def by_writer(
    reference: Callable[..., Any],
    inputs: Inputs,
    tile: Tile,
    hint: str,
    k0: int | None = None,
    largest: Tile | None = None,
    **demands: Any,
) -> WriterKernel:
    def launch(build: Callable[..., Any], draw: Draw, **sizes: int) -> Program:
        arrays = inputs(draw, **sizes)
        across = LANES if sizes["N"] == LANES * tile[1] else 1  # So that a picture has a warp.
        return kernel(build, *arrays, reference=reference, tile=tile, work_group=(1, across))

    return WriterKernel(launch, shapes(tile, k0, largest), hint, **demands)
