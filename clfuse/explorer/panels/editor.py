"""An editable copy of the source. Nothing but its own buttons ever replaces an edit."""

from dataclasses import replace

import anywidget
import traitlets

from clfuse.explorer.panels import parts
from clfuse.explorer.panels.parts import button, show_if
from clfuse.explorer.state import measures
from clfuse.explorer.state.model import Draft, Model


class Editor(anywidget.AnyWidget):
    _esm = parts.static("editor.js")
    value = traitlets.Unicode().tag(sync=True)


class EditorView:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._discarded: Draft | None = None
        self._typed: Draft | None = None
        self._text = parts.wired(model, parts.styled(Editor(), "editor"), self._edit)
        self._note = parts.text("note")
        self._run = button(
            model, "Run this source", "run-edit", self._run_draft, "In a child process"
        )
        self._discard = button(
            model, "Discard my edit", "discard", self._drop, "Go back to the generated source"
        )
        self._undo = button(model, "Bring my edit back", "undo", self._restore, "")
        buttons = parts.box("group", self._run, self._discard, self._undo)
        self.widget = parts.box("page", self._text, self._note, buttons)

    def _edit(self, text: str) -> None:
        model = self._model
        scene = model.draft.scene if model.draft else model.scene
        model.draft = self._typed = None if text == scene.launch.source else Draft(scene, text)

    def _drop(self) -> None:
        self._discarded = self._model.draft or self._discarded
        self._model.draft = self._typed = None

    def _restore(self) -> None:
        self._discarded, self._model.draft = self._model.draft, self._discarded

    def _is_behind(self) -> bool:
        """Whether the edit was made from another program or kernel than the one shown."""
        draft, scene = self._model.draft, self._model.scene
        if draft is None:
            return False
        is_same = draft.scene.state.has_program_of(scene.state)
        return not is_same or draft.scene.kernel != scene.kernel

    def _run_draft(self) -> None:
        model = self._model
        if model.draft and self._is_behind():
            old = model.draft.scene
            model.show(replace(old, state=replace(old.state, view=model.scene.state.view)))
        else:
            model.show(model.scene)
        measures.run(model, model.draft.text if model.draft else model.scene.launch.source)

    def show(self) -> None:
        model, draft = self._model, self._model.draft
        if model.page != "edit":
            return
        # The box may be a keystroke ahead of the draft that was typed in it, so leave that be.
        if draft is None or draft is not self._typed:
            self._text.value = draft.text if draft else model.scene.launch.source
        show_if(self._discard, draft)
        show_if(self._undo, self._discarded and not draft)
        note = ""
        if draft and self._is_behind():
            tiling = draft.scene.tiling
            note = (
                f"Your edit is kept. It was made for {draft.scene.launch.name}, shape "
                f"{tiling.shape}, tile {tiling.tile}; running it puts the controls back there."
            )
        self._note.value = parts.paragraph(note)
        show_if(self._note, note)
