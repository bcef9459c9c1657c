"""Under the source: a step's variables, who touched a cell, or what a line touched."""

import html

from clfuse.explorer.panels import parts
from clfuse.explorer.state import measures
from clfuse.explorer.state.details import Details, chosen_details, step_details
from clfuse.explorer.state.model import Model
from clfuse.explorer.state.numbers import is_quick


def _as_html(details: Details) -> str:
    rows = (
        f"<div>{html.escape(row.text)} <code>{html.escape(row.code)}</code></div>"
        for row in details.rows
    )
    variables = (
        f'<span class="clfuse-variable{" clfuse-new" * each.is_new}">'
        f"<b>{html.escape(each.name)}</b> = {html.escape(each.value)}</span>"
        for each in sorted(details.variables, key=lambda each: not each.is_new)
    )
    return parts.paragraph(details.head, "head") + "".join([*rows, *variables])


class DetailsView:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._asked: tuple[object, ...] = (None, None)
        self._text = parts.text("said")
        close = parts.button(model, "✕", "forget", self._forget, "Drop the chosen cell or line")
        self._close, self.widget = close, parts.box("details", self._text, close)

    def _forget(self) -> None:
        self._model.look(cell=None, line=None)

    def show(self) -> None:
        model, state = self._model, self._model.scene.state
        asked = (state.cell, state.line)
        # A click is worth a trace, but each later move of a slider is not.
        if asked != self._asked and any(asked) and is_quick(model.scene):
            measures.traced(model)
        self._asked = asked
        found = [each for each in (chosen_details(model), step_details(model)) if each]
        self._text.value = "".join(map(_as_html, found))
        parts.show_if(self.widget, found)
        parts.show_if(self._close, any(asked))
        parts.set_style(self.widget, "stepping", state.mode is not None)
