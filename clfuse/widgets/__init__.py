"""The explorer: a frozen state, and ipywidgets views of it."""

import html
from typing import Any

import ipywidgets  # type: ignore[import-untyped]

from clfuse import plots
from clfuse.errors import one_of
from clfuse.program import Program, fuse
from clfuse.widgets.presets import DEFAULT, PRESETS


class Explorer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._png = plots.to_png(program.kernels[-1].tiling.plot())
        source = ipywidgets.HTML(f"<pre>{html.escape(program.source)}</pre>")
        self.widget = ipywidgets.HBox([ipywidgets.Image(value=self._png), source])

    def __repr__(self) -> str:
        return "<clfuse explorer>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return {**self.widget._repr_mimebundle_(), "text/plain": repr(self), "image/png": self._png}


def explore(subject: Any = None, /, *args: Any, preset: str = DEFAULT, **options: Any) -> Explorer:
    """Show a program's tiles beside its source."""
    for name in ("view", "work_item", "kernel", "batch"):
        options.pop(name, None)
    if isinstance(subject, Program):
        return Explorer(subject.replace(**options))
    if subject is None:
        state = PRESETS[one_of("preset", preset, PRESETS)].state
        assert state.recipe
        subject, args = state.recipe.function(), tuple(state.recipe.arguments.values())
        options = {**state.options, **options}
    return Explorer(fuse(subject, *args, **options))
