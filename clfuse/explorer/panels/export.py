"""The Export page: the Python for this state, the OpenCL, and the figures."""

import html
import io
from collections.abc import Callable
from functools import partial

import anywidget
from matplotlib.figure import Figure

from clfuse.explorer.maps.studies import STUDIES
from clfuse.explorer.panels import parts
from clfuse.explorer.panels.parts import button, control
from clfuse.explorer.panels.picture import current_figure
from clfuse.explorer.state.model import Model
from clfuse.explorer.state.script import script

_MOST_SHOWN = 2**16  # bytes of arrays


class Saver(anywidget.AnyWidget):
    """Hands files to the browser, which may be on another machine than the kernel."""

    _esm = parts.static("saver.js")

    def save(self, name: str, content: bytes) -> None:
        self.send({"name": name}, [content])


class ExportView:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._saver = parts.styled(Saver(), "hidden")
        self._script = parts.text("script")
        self._figure = control(
            model, "Dropdown", "figure", lambda _: None, description="figure", options=["map"]
        )
        self._edit = button(
            model,
            "My edit (.py)",
            "save-edit",
            self._save_edit,
            "With the text that has not been run",
        )
        files = parts.box(
            "group",
            button(model, "Python (.py)", "save-python", self._save_python, "The text above"),
            button(model, "OpenCL (.cl)", "save-source", self._save_source, "Every kernel"),
            self._edit,
        )
        formats = (
            button(model, kind.upper(), f"save-{kind}", partial(self._save_figure, kind), "")
            for kind in ("png", "svg")
        )
        bar = parts.box("group", files, parts.box("group", self._figure, *formats), self._saver)
        self.widget = parts.box("page", self._script, bar)

    def _figures(self) -> dict[str, Callable[[], Figure]]:
        """Every figure that there is for this program."""
        model = self._model

        def predicted(study: str, name: str) -> Figure:
            return STUDIES[study].predict(model.scene).figures[name]

        found: dict[str, Callable[[], Figure]] = {
            "map": partial(current_figure, model),
        }
        if model.scene.plan.is_generated:
            found["fusion"] = partial(predicted, "costs", "fusion")
        if model.scene.plan.is_generated and not model.scene.state.edits:
            found["strategies"] = partial(predicted, "strategies", "strategies")
        for task in (model.tasks.get(name) for name in STUDIES):
            figures = task.result.figures if task and task.result else {}
            found |= {name: partial(figures.__getitem__, name) for name in figures}
        return found

    def _save(self, ending: str, content: bytes) -> None:
        self._saver.save(self._model.scene.plan.main.name + ending, content)

    def _save_python(self) -> None:
        self._save(".py", script(self._model.scene).encode())

    def _save_edit(self) -> None:
        if draft := self._model.draft:
            self._save("_edited.py", script(draft.scene, draft.text).encode())

    def _save_source(self) -> None:
        self._save(".cl", self._model.scene.program.source.encode())

    def _save_figure(self, kind: str) -> None:
        name, file = self._figure.value, io.BytesIO()
        self._figures()[name]().savefig(file, format=kind, dpi=200)
        self._save(f"_{name.replace(' ', '_')}.{kind}", file.getvalue())

    def show(self) -> None:
        if self._model.page == "export":
            text = script(self._model.scene, most_bytes=_MOST_SHOWN)
            self._script.value = f"<pre>{html.escape(text)}</pre>"
            names, chosen = list(self._figures()), self._figure.value
            parts.set_choices(self._figure, names, chosen if chosen in names else "map")
            parts.show_if(self._edit, self._model.draft)
