"""The exercises of lesson 15."""

from typing import Any

import numpy as np

from clfuse.core.buffers import Out
from clfuse.core.layout import Array
from clfuse.exercises import Number, OpenCLKernel
from clfuse.exercises.draws import Draw
from clfuse.graph.functions import attention, softmax
from clfuse.program import Program
from clfuse.text import opencl

_FAR = 200  # Past this, exp() of a float32 is infinity or 0.


def _scores(draw: Draw, m: int, n: int) -> Array:
    """Rows about 0, far above it and far below. Only the true maximum is safe to subtract."""
    x = draw((m, n))
    x[1::4] += _FAR
    x[2::4] -= _FAR
    x[3::4, ::3] -= _FAR
    return x


def _by_item(count: int) -> dict[str, Any]:
    return {"global_size": -(-count // 8) * 8, "local_size": 8}


def _softmax(source: str, draw: Draw, m: int, n: int) -> Program:
    arguments = m, n, _scores(draw, m, n), Out((m, n))
    return opencl(source, *arguments, **_by_item(m), reference=lambda x: softmax(x))


def _attention(source: str, draw: Draw, n: int) -> Program:
    q, k, v = draw((n, 4)) / 4, draw((n, 4)) / 4, draw((n, 4))
    # The first column moves most scores far above 0, and those of some queries far below it.
    q[2:, 0], q[5::6, 0] = 2, -2
    k[:, 0] += _FAR
    # Some keys stay behind, so that a query's scores leap and fall. At even sizes the first does.
    k[7 * (n % 2) :: 7, 0] -= _FAR
    return opencl(
        source,
        *(n, q, k, v, Out((n, 4))),
        **_by_item(n),
        reference=lambda q, k, v: attention(q, k, v, causal=True),
    )


def _log_of_sums(x: Any) -> Any:
    highest = x.max(axis=1)
    return highest + np.log(np.exp(x - highest[:, None]).sum(axis=1))


def _log_sum_exp(source: str, draw: Draw, m: int, n: int) -> Program:
    arguments = n, _scores(draw, m, n), Out(m)
    return opencl(source, *arguments, global_size=32 * m, local_size=32, reference=_log_of_sums)


EXERCISES = {
    "running_sum": Number(
        3,
        "The old sum shrinks by exp(−ln 3) to 2, and the new score adds exp(0) = 1.",
        "The maximum rises by ln 3. Shrink the old sum, and then add the new score's weight.",
        {
            9: "That is the sum relative to the old maximum, 2. The maximum has risen.",
            7: "The new weight is 1, but the old sum must shrink first.",
            2: "That is the old sum, shrunk. Add the new score's own weight.",
            19: "The old terms grow smaller beside a higher maximum, not larger.",
        },
    ),
    "blocks_visited": Number(
        136,
        "1 + 2 + … + 16 = 136 of the 256: the 120 below the diagonal, and the 16 on it.",
        "How many blocks does the first row of blocks visit? The second? How many rows are there?",
        {
            256: "That is every block. Those above the diagonal are skipped.",
            128: "That is half, but a block on the diagonal is visited whole.",
            120: "That is the number skipped. The diagonal's blocks are visited too.",
        },
    ),
    "running_softmax": OpenCLKernel(
        _softmax,
        [{"m": m, "n": n} for m, n in [(1, 1), (3, 4), (8, 2), (9, 13), (21, 10)]],
        "Return if the row is m or more. In a first loop, load each score into a variable, and "
        "update row_max and row_sum as the lesson's Python does, from -FLT_MAX and 0. A second "
        "loop stores exp(score - row_max) / row_sum.",
        max_loads=lambda m, n: 2 * m * n,
    ),
    "own_attention": OpenCLKernel(
        _attention,
        [{"n": n} for n in (1, 3, 8, 9, 22)],
        "Return if i is n or more, and load q[i] before the loop. For j from 0 to i, inclusive, "
        "the score is dot(query, k[j]) / 2. Keep a float4 acc beside row_sum: both start at 0 and "
        "shrink together, and acc gains weight * v[j]. Store acc / row_sum.",
        max_loads=lambda n: 4 * n + 8 * n * (n + 1) // 2,
    ),
    "log_sum_exp": OpenCLKernel(
        _log_sum_exp,
        [{"m": m, "n": n} for m, n in [(1, 1), (3, 5), (4, 32), (6, 33), (7, 150)]],
        "Item i keeps a running pair for the scores i, i + 32, ..., starting from -FLT_MAX (not "
        "-INFINITY) and 0. Put the pairs in two local arrays, and merge them in a tree, with a "
        "barrier before each step. To merge two, take the higher maximum, shrink each sum by "
        "exp(its own maximum - that one), and add. Item 0 stores the result.",
        max_loads=lambda m, n: m * n,
        coalesced=True,
    ),
}
