"""Changes to an array."""

from __future__ import annotations

from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, UnsupportedError, at_user_line
from clfuse.graph import views
from clfuse.graph.operators import cast_to
from clfuse.graph.promotion import elementwise
from clfuse.graph.symbolic import SymbolicArray, tensor


def _why_unchangeable(out: Any) -> str | None:
    if np.isscalar(out):
        return "a scalar"
    if not isinstance(out, SymbolicArray):
        return "a plain NumPy array, which cannot hold a tensor"
    if out.is_argument:
        return "an argument, which belongs to the caller"
    return "a view, or has had a view taken of it" if out.is_shared else None


def overwrite(out: Any, result: SymbolicArray) -> Any:
    """`y += x`, on a value that the function made itself."""
    if why := _why_unchangeable(out):
        message = (
            f"clfuse cannot change this array in place: it is {why}. Write `y = y + x` in place "
            "of `y += x` or out=."
        )
        raise UnsupportedError(at_user_line(message))
    if result.node.shape != out.node.shape:
        result = tensor(lambda node: views.copy(views.broadcast(node, out.shape)), result)
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise DTypeError(
            at_user_line(f"A {result.dtype} result cannot replace a {out.dtype} tensor.")
        )
    if result.dtype != out.dtype:
        result = elementwise(cast_to(out.dtype, False), result)
    out.node = result.node
    return out
