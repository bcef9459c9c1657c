"""The page of one study: what is known with no device, and a button to measure the rest."""

import base64
import html
from collections.abc import Mapping

from clfuse import plots
from clfuse.explorer.maps.studies import STUDIES, Findings
from clfuse.explorer.panels import parts
from clfuse.explorer.panels.parts import button, paragraph, show_if
from clfuse.explorer.state.model import Model
from clfuse.program import Program

_SHARPNESS = 1.6  # Pixels for each of a figure's usual ones, since the page may stretch it.
_NOTHING = Findings()


class StudyView:
    def __init__(self, model: Model, name: str) -> None:
        self._model, self._name, self._study = model, name, STUDIES[name]
        self._program: Program | None = None
        self._predicted = self._measured = Findings()
        self._start = button(model, self._study.button, "start", self._measure, "")
        self._stop = button(model, "Stop", "stop", self._interrupt, "Keep what is known so far")
        self._adopt = button(model, "Use the best", "adopt", self._use_best, "")
        self._status, self._body = parts.text("status"), parts.text("findings")
        bar = parts.box("group", self._start, self._stop, self._adopt, self._status)
        self.widget = parts.box(f"page study study-{name}", bar, self._body)

    def _measure(self) -> None:
        scene = self._model.scene
        self._model.start(self._name, lambda progress: self._study.measure(scene, progress))

    def _interrupt(self) -> None:
        if task := self._model.tasks.get(self._name):
            task.should_stop = True

    def _use_best(self) -> None:
        if best := self._measured.best:
            self._model.page = "source"
            self._model.adopt(best)

    def show(self) -> None:
        model = self._model
        if model.page != self._name:
            return
        task = model.tasks.get(self._name)
        refusal = self._study.refusal(model.scene)
        is_busy = bool(task and not task.is_done)
        measured = task.result if task and task.result else _NOTHING
        if model.scene.program is not self._program or measured is not self._measured:
            self._body.value = ""  # If the study fails, another program's must not stay.
            if model.scene.program is not self._program:
                self._predicted = Findings(refusal) if refusal else self._study.predict(model.scene)
            self._program, self._measured = model.scene.program, measured
            self._body.value = _findings_html(self._predicted, measured)
        parts.set_style(self.widget, "outdated", model.has_unrun_text)
        show_if(self._start, not (is_busy or refusal))
        show_if(self._stop, is_busy)
        show_if(self._adopt, measured.best)
        self._start.disabled = not model.is_valid
        if task and is_busy:
            self._status.value = paragraph(task.progress or "Starting…", "busy")
        else:
            self._status.value = (
                paragraph(task.failure if task else "", "bad")
                or paragraph(measured.summary or self._predicted.summary)
                or paragraph(self._study.about, "quiet")
            )


def _findings_html(predicted: Findings, measured: Findings) -> str:
    names = {**predicted.table, **measured.table}
    table = {n: {**measured.table.get(n, {}), **predicted.table.get(n, {})} for n in names}
    return _figures_html(predicted) + _figures_html(measured) + _table_html(table)


def _figures_html(findings: Findings) -> str:
    images = []
    for name, figure in findings.figures.items():
        figure.set_dpi(100 * _SHARPNESS)
        data = base64.b64encode(plots.to_png(figure)).decode()
        width = f"width: {figure.get_figwidth() * 7.5:.1f}em"
        images.append(f'<img alt="{name}" style="{width}" src="data:image/png;base64,{data}">')
    return "".join(images)


def _table_html(table: Mapping[str, Mapping[str, str]]) -> str:
    if not table:
        return ""
    rows = dict.fromkeys(row for column in table.values() for row in column)
    head = "".join(f"<th>{html.escape(name)}</th>" for name in ["", *table])
    body = "".join(
        f"<tr><th>{html.escape(row)}</th>"
        + "".join(f"<td>{html.escape(column.get(row, ''))}</td>" for column in table.values())
        + "</tr>"
        for row in rows
    )
    return f"<table><tr>{head}</tr>{body}</table>"
