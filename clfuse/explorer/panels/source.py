"""The generated source, with the lines of the selection and of the last change marked."""

import difflib
import html
import re
from functools import lru_cache
from typing import Any

import anywidget
import traitlets
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, String

from clfuse.core.formatting import counted
from clfuse.explorer.panels import parts
from clfuse.explorer.state.model import Model
from clfuse.explorer.state.scene import Scene

_LEXER: Any = get_lexer_by_name("c", stripnl=False)
_STYLES = {
    Comment.Preproc: "meta",
    Comment: "comment",
    Keyword: "keyword",
    Number: "number",
    String: "string",
}
_OPENCL = re.compile(
    r"__(kernel|global|local)|UNROLL|(u?(char|short|int|long)|half|float|double)\d*"
)


@lru_cache(maxsize=4096)
def highlighted(line: str) -> str:
    """Line by line, since few lines change at a time. The generator writes no block comments."""
    pieces = []
    for token, text in _LEXER.get_tokens(line):
        style = next((name for kind, name in _STYLES.items() if token in kind), "")
        style = "keyword" if token in Name and _OPENCL.fullmatch(text) else style
        text = html.escape(text.rstrip("\n"))
        pieces.append(f'<span class="clfuse-c-{style}">{text}</span>' if style else text)
    return "".join(pieces)


def changed_lines(old: list[str], new: list[str]) -> list[int]:
    steps = difflib.SequenceMatcher(None, old, new).get_opcodes()
    spans = (range(start, stop) for kind, _, _, start, stop in steps if kind != "equal")
    return [place + 1 for span in spans for place in span if new[place].strip()]


class SourceLines(anywidget.AnyWidget):
    _esm = parts.static("listing.js")
    # Each line's indent and HTML.
    lines: Any = traitlets.Any([]).tag(sync=True)
    # The line numbers that have each kind of mark.
    marks: Any = traitlets.Dict().tag(sync=True)


class SourceView:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._scene: Scene | None = None
        self._changed: list[int] = []
        self._listing = parts.styled(SourceLines(), "listing")
        self._listing.on_msg(lambda _, line, __: model.act(lambda: self._pick(line)))
        self._keys = parts.text("keys")
        self.widget = parts.box("page", self._listing, self._keys)

    def _pick(self, line: int) -> None:
        self._model.look(operator=self._model.scene.chip_at(line))

    def show(self) -> None:
        old, scene = self._scene, self._model.scene
        if scene is old:
            return
        self._scene, lines = scene, scene.launch.source.splitlines()
        if old and old.launch is not scene.launch:
            is_change = old.program is not scene.program
            self._changed = changed_lines(old.launch.source.splitlines(), lines) * is_change
        chip = scene.state.operator
        marks = {
            "taken": scene.path.ending if scene.path else [],
            "operator": [] if chip is None else scene.lines_of(chip, scene.launch),
            "changed": self._changed,
        }
        with self._listing.hold_sync():
            indents = (len(line) - len(line.lstrip()) for line in lines)
            self._listing.lines = [
                [indent, highlighted(line[indent:])]
                for indent, line in zip(indents, lines, strict=True)
            ]
            self._listing.marks = marks
        verb = "stores" if scene.has_tile else "returns"
        labels = {
            "taken": f"where work-item {scene.state.work_item} {verb}",
            "operator": "" if chip is None else scene.chips[chip],
            "changed": f"{counted(len(self._changed), 'line')} changed",
        }
        self._keys.value = "".join(
            f'<span class="clfuse-key clfuse-{kind}">{html.escape(labels[kind])}</span>'
            for kind in marks
            if marks[kind]
        )
