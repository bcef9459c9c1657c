"""The shown kernel's source, with its marks and the lines of the last change."""

import difflib
from typing import Any

import anywidget
import traitlets

from clfuse.analysis.trace.margin import source_lines
from clfuse.core.formatting import counted
from clfuse.explorer.panels import parts
from clfuse.explorer.panels.highlight import highlighted
from clfuse.explorer.panels.marks import Mark, as_traits, key_html, marks_of
from clfuse.explorer.state.model import Model
from clfuse.explorer.state.scene import Scene


def changed_lines(old: list[str], new: list[str]) -> list[int]:
    steps = difflib.SequenceMatcher(None, old, new).get_opcodes()
    spans = (range(start, stop) for kind, _, _, start, stop in steps if kind != "equal")
    return [place + 1 for span in spans for place in span if new[place].strip()]


class MarkedLines(anywidget.AnyWidget):
    """`as_traits` says what the last three hold."""

    lines: Any = traitlets.Any([]).tag(sync=True)
    marks: Any = traitlets.Dict().tag(sync=True)
    notes: Any = traitlets.Dict().tag(sync=True)
    revealed: Any = traitlets.List().tag(sync=True)

    def show(self, lines: list[Any], marks: list[Mark]) -> None:
        with self.hold_sync():
            self.lines = lines
            for name, value in as_traits(marks).items():
                setattr(self, name, value)


class SourceLines(MarkedLines):
    """Each of `lines` is an indent and HTML."""

    _esm = parts.static("lines.js") + parts.static("listing.js")


class SourceView:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._scene: Scene | None = None
        self._changed: list[int] = []
        self._lines: list[Any] = []
        self._listing = parts.styled(SourceLines(), "listing")
        self._listing.on_msg(lambda _, line, __: model.act(lambda: self._pick(line)))
        self._keys = parts.text("keys")
        self.widget = parts.box("page", self._listing, self._keys)

    def _pick(self, line: int) -> None:
        self._model.look(operator=self._model.scene.chip_at(line), line=line, cell=None)

    def show(self) -> None:
        old, scene = self._scene, self._model.scene
        if old is None or old.launch is not scene.launch:
            lines = [line.expandtabs(4) for line in source_lines(scene.launch.source)]
            codes = highlighted(line.lstrip() for line in lines)
            self._lines = [
                [len(line) - len(line.lstrip()), code]
                for line, code in zip(lines, codes, strict=True)
            ]
            self._changed = []
            if old and old.program is not scene.program:
                texts = (source_lines(each.launch.source) for each in (old, scene))
                self._changed = changed_lines(*texts)
        self._scene, marks = scene, marks_of(self._model)
        if self._changed:
            label = f"{counted(len(self._changed), 'line')} changed"
            marks.append(Mark("changed", self._changed, label))
        self._listing.show(self._lines, marks)
        self._keys.value = key_html(marks)
