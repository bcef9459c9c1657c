"""The explorer: its state, the maps drawn from that, and the ipywidgets panels that show both."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clfuse.explorer.explorer import explore

__all__ = ["explore"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that the state loads without ipywidgets or matplotlib."""
    if name != "explore":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from clfuse.explorer.explorer import explore

    return explore
