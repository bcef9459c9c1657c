"""All the views, arranged on one screen."""

from dataclasses import replace
from typing import Any

from clfuse.explorer.maps.studies import STUDIES
from clfuse.explorer.panels import parts
from clfuse.explorer.panels.chain import ChainView
from clfuse.explorer.panels.editor import EditorView
from clfuse.explorer.panels.export import ExportView
from clfuse.explorer.panels.parts import box, control, show_if
from clfuse.explorer.panels.picture import PictureView
from clfuse.explorer.panels.run import RunView
from clfuse.explorer.panels.settings import OptionsView, RootView
from clfuse.explorer.panels.source import SourceView
from clfuse.explorer.panels.study_page import StudyView
from clfuse.explorer.state.model import Model
from clfuse.explorer.state.presets import PRESETS
from clfuse.explorer.state.scene import Scene, program_of


class Screen:
    def __init__(self, model: Model) -> None:
        self._model = model
        chain, root, options = ChainView(model), RootView(model), OptionsView(model)
        picture, run = PictureView(model), RunView(model)
        self._pages: dict[str, Any] = {
            "source": SourceView(model),
            "edit": EditorView(model),
            **{name: StudyView(model, name) for name in STUDIES},
            "export": ExportView(model),
        }
        titles = ["OpenCL", "Edit", *(study.title for study in STUDIES.values()), "Export"]
        self._tabs = control(
            model,
            "ToggleButtons",
            "tabs pages",
            lambda page: setattr(model, "page", page),
            options=list(zip(titles, self._pages, strict=True)),
        )
        presets = [("presets…", ""), *((preset.title, name) for name, preset in PRESETS.items())]
        self._preset = control(model, "Dropdown", "preset", self._load, options=presets)
        self._more = control(model, "ToggleButton", "more", lambda _: None, description="More")
        self._rare, self._error = options.rare, parts.text("error")
        ends = box("group ends", self._preset, self._more, run.button)
        right = box("right", *(page.widget for page in self._pages.values()), run.widget)
        self._main = box("main", picture.choice, self._tabs, picture.widget, right, picture.caption)
        self.widget = box(
            "explorer",
            box("bar", chain.widget, ends),
            box("settings", root.widget, options.form, options.common, options.rare),
            self._error,
            self._main,
        )
        # The picture comes late, so that the browser lays out the rest while it is drawn.
        # This view is last, to report an error in any other.
        views = (*self._pages.values(), chain, root, options, picture, run, self)
        with model.changing():
            model.views = [view.show for view in views]

    def _load(self, name: str) -> None:
        if name:
            state = PRESETS[name].state
            device = self._model.scene.state.options.device
            state = replace(state, options=replace(state.options, device=device))
            self._model.show(Scene(state, program_of(state)))

    def show(self) -> None:
        model, state = self._model, self._model.state
        self._tabs.value = model.page
        for name, page in self._pages.items():
            show_if(page.widget, name == model.page)
        parts.set_style(self._main, "studying", model.page in STUDIES)
        parts.set_style(self._main, "stale", not model.is_valid)
        chosen = state.with_options({"device": None})
        matches = (name for name, preset in PRESETS.items() if preset.state.has_program_of(chosen))
        self._preset.value = next(matches, "")
        show_if(self._preset, state.recipe)
        show_if(self._rare, self._more.value)
        kept = " The last state that worked is still shown." * (not model.is_valid)
        self._error.value = parts.paragraph(model.error and model.error + kept)
        show_if(self._error, model.error)
