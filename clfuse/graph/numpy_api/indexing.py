"""`x[key]`."""

from __future__ import annotations

from typing import Any

from clfuse.graph import views
from clfuse.graph.stand_in import METHODS
from clfuse.graph.symbolic import SymbolicArray, sharing, tensor


def getitem(a: SymbolicArray, key: Any) -> SymbolicArray:
    parts = key if isinstance(key, tuple) else (key,)
    result = tensor(lambda node: views.index(node, key), a)
    result.is_scalar &= not any(part is ... for part in parts)
    return result if result.is_scalar else sharing(result, a)


METHODS["__getitem__"] = getitem
