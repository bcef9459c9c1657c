"""The explorer: a frozen state, and ipywidgets views of it."""

from clfuse.explorer.explorer import explore

__all__ = ["explore"]
