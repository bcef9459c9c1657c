"""The one way from a result to its picture. A program that never draws never loads matplotlib."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["plots"]


class _Plots:
    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("clfuse.plots"), name)


if TYPE_CHECKING:
    from clfuse import plots
else:
    plots = _Plots()
