"""The explorer: a frozen state, and ipywidgets views of it."""

from clfuse.widgets.explorer import explore

__all__ = ["explore"]
