"""The Run button, and what the last run found."""

import statistics

from clfuse.analysis.timing import Timing
from clfuse.core.formatting import in_seconds
from clfuse.explorer.panels import parts
from clfuse.explorer.panels.parts import paragraph
from clfuse.explorer.state.model import RUN, Model, Task
from clfuse.explorer.state.verdict import RunResult

_PAGES = ("source", "edit")  # The result shows beneath these.
_TOO_SHORT = 1e-4  # Seconds. Below this, both times are mostly those of making a call.


class RunView:
    def __init__(self, model: Model) -> None:
        self._model = model
        tip = "Build the kernels, check them against NumPy, and time them"
        self.button = parts.button(model, "Run", "run", self._run, tip)
        self.button.button_style = "primary"
        self.widget = parts.text("report")

    def _run(self) -> None:
        if self._model.page not in _PAGES:
            self._model.page = "source"
        if self._model.draft and self._model.has_unrun_text:
            self._model.run_edit(self._model.draft.text)
        else:
            self._model.run()

    def show(self) -> None:
        task = self._model.tasks.get(RUN)
        self.button.disabled = not self._model.is_valid
        self.widget.value = self._html(task) if task else ""
        is_unrun = self._model.has_unrun_text
        parts.set_style(self.widget, "outdated", is_unrun or not self._model.is_valid)
        parts.set_style(self.widget, "unrun", is_unrun)  # This dims the map too.
        parts.show_if(self.widget, task and self._model.page in _PAGES)

    def _html(self, task: Task) -> str:
        if not task.is_done:
            return paragraph("Building and running…", "busy")
        if task.failure:
            return paragraph(task.failure, "bad")
        result: RunResult = task.result
        report = result.report
        kind = {"right": "good", "inconclusive": "unsure"}.get(report.outcome, "bad")
        # Indented lines keep their layout. In a build log, a caret has to line up under each.
        code = "code unwrapped" if report.outcome == "failed" else "code"
        lines = (line for detail in report.details for line in detail.splitlines())
        details = (paragraph(line, code * line.startswith("    ")) for line in lines)
        head = paragraph(self._whose() + report.headline, f"head {kind}")
        return "".join([head, *details, paragraph(self._speed(result))])

    def _whose(self) -> str:
        model = self._model
        if not model.is_valid:
            return "Before the setting that was refused. "
        if model.has_unrun_text:
            return "Before your last change to the text. "
        if model.scene.state.edits:
            return "Edited source. "
        return "Without the edit that is set aside. " if model.draft else ""

    def _speed(self, result: RunResult) -> str:
        if result.timing is None:
            return result.why_untimed
        if result.numpy_seconds is None:
            return f"{result.timing!r}."
        text = f"{result.timing!r}.\n{beside_numpy(result.timing, result.numpy_seconds)}"
        if self._model.scene.plan.target.kind == "simulator":
            return text + " This device is a simulator, so its times say nothing of a real one."
        return text + " Larger sizes say more." * (result.numpy_seconds < _TOO_SHORT)


def beside_numpy(timing: Timing, numpy_seconds: float) -> str:
    ratio, head = numpy_seconds / timing.median, f"NumPy takes {in_seconds(numpy_seconds)}"
    # One time in ten may be disturbed at either end.
    low, *_, high = statistics.quantiles(timing.samples * 2, n=10, method="inclusive")
    if low <= numpy_seconds <= high:
        span = f"{in_seconds(low)} to {in_seconds(high)}"
        return f"{head}, within the noise of the kernel's {span}: this cannot tell which is faster."
    how = f"{max(ratio, 1 / ratio):,.1f}× {'faster' if ratio > 1 else 'slower'}"
    return f"{head}: the kernel is {how}."
