"""The exercises of the primer."""

from typing import Any

import numpy as np

from clfuse.analysis.trace.run import Trace
from clfuse.core.buffers import Out
from clfuse.exercises import Number, OpenCLKernel
from clfuse.exercises.draws import Draw
from clfuse.program import Program
from clfuse.text import opencl


def _launch(source: str, *arguments: Any, items: int, reference: Any) -> Program:
    """Rounded up to groups of 8, so that the kernel needs its guard."""
    size = -(-items // 8) * 8
    return opencl(source, *arguments, global_size=size, local_size=8, reference=reference)


def _differences(source: str, draw: Draw, n: int) -> Program:
    def reference(x: Any) -> Any:
        return x - np.pad(x, (1, 0))[:-1]

    return _launch(source, draw(n), Out(n), n, items=n, reference=reference)


def _column_means(source: str, draw: Draw, M: int, N: int) -> Program:
    return _launch(source, draw((M, N)), Out(N), M, N, items=N, reference=lambda x: x.mean(axis=0))


def _by_fours(source: str, draw: Draw, n: int) -> Program:
    return _launch(source, draw(n), draw(n), Out(n), n, items=n // 4, reference=lambda x, y: x - y)


def _moves_vectors(trace: Trace, n: int) -> str | None:
    for site in trace.sites:
        if site.size != 16:
            return f"the {site.kind} of {site.tensor} on line {site.line} is not of four floats."
    return None


EXERCISES = {
    "integer_division": Number(
        6,
        "17 / 5 comes first, and is 3. Only then is it made a float, to be multiplied.",
        "Go from left to right, and look at the types on both sides of each operator.",
        {6.8: "That is Python's answer. In C, 17 / 5 divides one int by another."},
    ),
    "wrapped_round": Number(
        3,
        "2 − 5 wraps round to 2³² − 3 = 4,294,967,293.",
        "A uint cannot hold −3. It holds 2³² − 3.",
        {
            7: "That is Python's answer. In C, i - 5 is a uint.",
            -3: "That is the answer for an int. A uint is never negative.",
        },
    ),
    "flat_index": Number(
        (4, 6),
        "42 = 4 × 9 + 6.",
        "Each row takes 9 places. How many whole rows come before place 42?",
        {
            (7, 0): "A row is as long as the number of columns, which is 9.",
            (6, 4): "The row comes first.",
        },
    ),
    "differences": OpenCLKernel(
        _differences,
        [{"n": n} for n in (5, 8, 19)],
        "Begin as brighten does. There is no x[-1], so i == 0 needs an if of its own.",
    ),
    "column_means": OpenCLKernel(
        _column_means,
        [{"M": m, "N": n} for m, n in ((2, 3), (7, 2), (1, 8), (5, 19))],
        "The id is the column, so return if it is N or more. Add up x[row * N + col] for each row "
        "in a float that starts at 0.0f, and store that divided by M.",
    ),
    "by_fours": OpenCLKernel(
        _by_fours,
        [{"n": n} for n in (12, 32, 76)],
        "Begin as brighten_fours does, and subtract one vload4 from another.",
        audit=_moves_vectors,
    ),
}
