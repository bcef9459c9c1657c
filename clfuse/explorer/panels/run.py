"""The Run button, and what the last run found."""

import re

from clfuse.analysis.timing import Timing
from clfuse.core.formatting import in_seconds
from clfuse.explorer.panels import parts
from clfuse.explorer.panels.parts import paragraph
from clfuse.explorer.state import measures
from clfuse.explorer.state.measures import Verdict
from clfuse.explorer.state.model import Job, Model

_PAGES = ("source", "edit")  # The verdict shows beneath these.
_TOO_SHORT = 1e-4  # Seconds. Below this, both times are mostly those of making a call.


class VerdictView:
    def __init__(self, model: Model) -> None:
        self._model = model
        tip = "Build the kernels, check them against NumPy, and time them"
        self.button = parts.button(model, "Run", "run", self._run, tip)
        self.button.button_style = "primary"
        self.widget = parts.text("verdict")

    def _run(self) -> None:
        if self._model.page not in _PAGES:
            self._model.page = "source"
        measures.run(self._model)

    def show(self) -> None:
        job = self._model.jobs.get("run")
        self.button.disabled = not self._model.is_valid
        self.widget.value = self._html(job) if job else ""
        parts.show_if(self.widget, job and self._model.page in _PAGES)

    def _html(self, job: Job) -> str:
        if not job.is_done:
            return paragraph("Building and running…", "busy")
        if job.failure:
            return paragraph(job.failure, "bad")
        verdict: Verdict = job.result
        head, _, rest = repr(verdict.report).partition("\n  ")
        kind = "good" if verdict.report.ok else "bad"
        # Indented lines quote the source. In a build log, a caret has to line up under each.
        lines = [re.sub(r"^  (?! )", "", line) for line in rest.splitlines()]
        code = "code" if verdict.report.results else "code unwrapped"
        details = (paragraph(line, code * line.startswith("    ")) for line in lines)
        head = paragraph(self._whose(verdict) + head, f"head {kind}")
        return "".join([head, *details, paragraph(self._speed(verdict))])

    def _whose(self, verdict: Verdict) -> str:
        draft = self._model.draft
        if verdict.edit is None:
            return "Generated source, without your edit. " if draft else ""
        is_current = verdict.edit == (draft.text if draft else self._model.scene.launch.source)
        return "Edited source. " if is_current else "An earlier edit. "

    def _speed(self, verdict: Verdict) -> str:
        if verdict.timing is None:
            return verdict.why_untimed
        text = f"{verdict.timing!r}.\n{beside_numpy(verdict.timing, verdict.numpy_seconds)}"
        if self._model.scene.plan.target.kind == "simulator":
            return text + " This device is a simulator, so its times say nothing of a real one."
        return text + " Larger sizes say more." * (verdict.numpy_seconds < _TOO_SHORT)


def beside_numpy(timing: Timing, numpy_seconds: float) -> str:
    ratio, head = numpy_seconds / timing.median, f"NumPy takes {in_seconds(numpy_seconds)}"
    if abs(numpy_seconds - timing.median) <= timing.spread:
        return f"{head}: the same, within the noise."
    how = f"{max(ratio, 1 / ratio):,.1f}× {'faster' if ratio > 1 else 'slower'}"
    return f"{head}: the kernel is {how}."
