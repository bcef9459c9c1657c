"""All the views, arranged on one screen."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import anywidget

from clfuse.explorer.maps.studies import STUDIES
from clfuse.explorer.panels import parts
from clfuse.explorer.panels.chain import ChainView
from clfuse.explorer.panels.details import DetailsView
from clfuse.explorer.panels.editor import EditorView
from clfuse.explorer.panels.export import ExportView
from clfuse.explorer.panels.launch import LaunchView
from clfuse.explorer.panels.parts import box, control, show_if
from clfuse.explorer.panels.picture import PictureView
from clfuse.explorer.panels.printed import PrintedView
from clfuse.explorer.panels.run import RunView
from clfuse.explorer.panels.settings import OptionsView, RootView
from clfuse.explorer.panels.source import SourceView
from clfuse.explorer.panels.study_page import StudyView
from clfuse.explorer.state.model import Model
from clfuse.explorer.state.presets import PRESETS
from clfuse.explorer.state.scene import Scene, program_of

# Further views, each with a `widget` and a `show()`, by where they go: among the "settings",
# under the "map", or under the "source" and the editor.
_PANELS: list[tuple[str, Callable[[Model], Any]]] = [
    ("source", DetailsView),
    ("settings", LaunchView),
    ("source", PrintedView),
]
_DEAD = (
    "This explorer has stopped, because its Python kernel was restarted or shut down. Run its "
    "cell again to get it back. This browser has kept any edit of yours."
)


class Shell(anywidget.AnyWidget):
    """The full-screen button. Its script also keeps the explorer's keys from Jupyter."""

    _esm = parts.static("shell.js")
    _css = parts.style_sheets()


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
        panels = [(place, make(model)) for place, make in _PANELS]

        def at(place: str) -> list[parts.Widget]:
            return [view.widget for where, view in panels if where == place]

        picture.widget.children += tuple(at("map"))
        pages = (page.widget for page in self._pages.values())
        right = box("right", *pages, *at("source"), run.widget)
        settings = (root.widget, *at("settings"), options.form, options.common, options.rare)
        controls = box("controls", box("bar", chain.widget, ends), box("settings", *settings))
        maps = box("maps", picture.choice, parts.styled(Shell(), "shell"))
        self._main = box("main", maps, picture.widget, picture.caption, self._tabs, right)
        dead = parts.text("dead", parts.paragraph(_DEAD))
        self._layout = box("screen", controls, self._error, self._main)
        self.widget = box("explorer", dead, self._layout)
        # The picture comes late, so that the browser lays out the rest while it is drawn.
        # This view is last, to report an error in any other.
        others = (view for _, view in panels)
        views = (*self._pages.values(), chain, root, options, *others, picture, run, self)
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
        is_stepping = model.scene.state.mode is not None and model.page == "source"
        parts.set_style(self._layout, "following", is_stepping)
        parts.set_style(self._main, "stale", not model.is_valid)
        chosen = state.with_options({"device": None})
        matches = (name for name, preset in PRESETS.items() if preset.state.has_program_of(chosen))
        self._preset.value = next(matches, "")
        show_if(self._preset, state.recipe)
        show_if(self._rare, self._more.value)
        kept = " The last state that worked is still shown." * (not model.is_valid)
        self._error.value = parts.paragraph(model.error and model.error + kept)
        show_if(self._error, model.error)
