"""An editable copy of the source. Nothing but its own buttons ever replaces an edit."""

import difflib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import traitlets

from clfuse.analysis.trace.margin import source_lines
from clfuse.explorer.panels import parts
from clfuse.explorer.panels.highlight import highlighted
from clfuse.explorer.panels.marks import Mark, marks_of
from clfuse.explorer.panels.parts import button, show_if
from clfuse.explorer.panels.source import MarkedLines
from clfuse.explorer.state import kept
from clfuse.explorer.state.model import Draft, Model
from clfuse.explorer.state.scene import Scene

_KEYS = "Shift+Enter runs. Esc, then Tab, leaves."
_NOT_IN_EDITOR = ("taken", "operator")


class Editor(MarkedLines):
    """Each of `lines` is a line's text and HTML. The browser sends what is typed as messages."""

    _esm = "".join(map(parts.static, ("lines.js", "indent.js", "kept.js", "editor.js")))
    value = traitlets.Unicode().tag(sync=True)
    # The box may be keystrokes ahead of `value`, so it takes that only when this changes.
    revision = traitlets.Int().tag(sync=True)
    # Where the browser keeps the text, and what it keeps with it.
    origin: Any = traitlets.Dict().tag(sync=True)


def moved(marks: Sequence[Mark], old: list[str], new: list[str]) -> list[Mark]:
    """Marks follow their lines as text is typed above them, and leave lines that were changed."""
    if not marks or old == new:
        return list(marks)
    blocks = difflib.SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    places = {a + n + 1: b + n + 1 for a, b, size in blocks for n in range(size)}
    return [
        replace(mark, lines=[places[line] for line in mark.lines if line in places], pull=0)
        for mark in marks
    ]


class EditorView:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._program_key = kept.program_key(model.scene)
        self._held: str | None = None  # the text that the box is known to have had last
        self._waiting: dict[str, str] = {}  # texts that the browser kept, by their kernel's key
        self._is_fresh = True
        self._restored: Draft | None = None
        self._text = parts.wired(model, parts.styled(Editor(), "editor"), self._type)
        self._text.on_msg(lambda _, message, __: self._receive(message))
        self._note = parts.text("note")
        run = button(model, "Run this source", "run-edit", self._run, "Shift+Enter")
        self._discard = button(
            model, "Discard my edit", "discard", self._drop, "Go back to the source as it was"
        )
        self._undo = button(model, "Bring my edit back", "undo", model.restore_edit, "")
        keys = parts.text("shortcuts", parts.paragraph(_KEYS, "quiet"))
        buttons = parts.box("group", run, self._discard, self._undo, keys)
        self.widget = parts.box("page", self._text, self._note, buttons)

    @property
    def _scene(self) -> Scene:
        """That of the text in the box."""
        model = self._model
        return model.draft.scene if model.draft and model.is_draft_behind else model.scene

    @property
    def _source(self) -> str:
        model = self._model
        return model.draft.text if model.draft else model.scene.launch.source

    def _receive(self, message: dict[str, Any]) -> None:
        model = self._model
        if "text" in message:
            self._text.value = message["text"]
        if "run" in message:
            model.act(self._run)
        if "line" in message and not model.draft:
            model.act(lambda: model.look(line=message["line"]))
        if "kept" in message:
            model.act(lambda: self._take_back(message["kept"]))

    def _type(self, text: str) -> None:
        self._held, self._is_fresh, scene = text, False, self._scene
        self._model.type(text)
        if text == scene.unedited.launch.source:
            self._forget(scene)

    def _run(self) -> None:
        self._model.run_edit(self._source)

    def _drop(self) -> None:
        self._forget(self._scene)
        self._model.discard_edit()

    def _forget(self, scene: Scene) -> None:
        key = kept.kernel_key(scene)
        self._waiting.pop(key, None)
        self._text.send({"forget": key})

    def _take_back(self, edits: list[dict[str, Any]]) -> None:
        """The last is the newest. The others wait until their kernels are shown."""
        model = self._model
        if not self._is_fresh:  # The page was reloaded, and this explorer has lost nothing.
            return
        self._is_fresh, self._waiting = False, {edit["key"]: edit["text"] for edit in edits}
        key = edits[-1]["key"]
        if key == kept.kernel_key(model.scene):
            self._restore(model.scene)
        elif scene := kept.scene_with(model.scene, edits[-1]["settings"], key):
            self._restore(scene)
        model.page = "edit" if self._restored else model.page

    def _restore(self, scene: Scene) -> None:
        text = self._waiting.pop(kept.kernel_key(scene), scene.launch.source)
        if text != scene.launch.source:
            self._model.draft = self._restored = Draft(scene, text)

    def show(self) -> None:
        model, box = self._model, self._text
        if model.page != "edit" and box.origin:
            return
        if self._waiting and not model.draft:
            self._restore(model.scene)
        scene, text = self._scene, self._source
        is_edited = bool(model.draft or scene.is_edited)
        lines = source_lines(text)
        marks = [] if model.is_draft_behind else marks_of(model)
        marks = [mark for mark in marks if mark.kind not in _NOT_IN_EDITOR]
        with box.hold_sync():
            if text != self._held:
                box.value = self._held = text
                box.revision += 1
            box.origin = {
                "program": self._program_key,
                "key": kept.kernel_key(scene),
                "settings": kept.settings_of(scene),
                "isEdited": is_edited,
            }
            box.show(
                [list(pair) for pair in zip(lines, highlighted(lines), strict=True)],
                moved(marks, source_lines(model.scene.launch.source), lines),
            )
        show_if(self._discard, is_edited)
        show_if(self._undo, model.discarded and not is_edited)
        self._note.value = parts.paragraph(self._about_draft())
        show_if(self._note, self._note.value)

    def _about_draft(self) -> str:
        model, draft = self._model, self._model.draft
        if draft and model.is_draft_behind:
            launch, tiling = draft.scene.launch, draft.scene.tiling
            return (
                f"Your edit is kept. It was made for {launch.name}, shape {tiling.shape}, tile "
                f"{tiling.tile}; running it puts the controls back there."
            )
        if draft and draft is self._restored:
            return "This browser kept your edit from last time. It has not been run yet."
        return ""
