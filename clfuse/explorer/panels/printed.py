"""What the kernels printed in the last run."""

from clfuse.core.formatting import counted
from clfuse.explorer.panels import parts
from clfuse.explorer.state.model import RUN, Model

_MAX_LINES = 500


class PrintedView:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.widget = parts.text("printed")

    def show(self) -> None:
        task = self._model.tasks.get(RUN)
        lines = task.result.printed.splitlines() if task and task.result else []
        cut = f", of which these are the first {_MAX_LINES}" * (len(lines) > _MAX_LINES)
        head = parts.paragraph(f"printf wrote {counted(len(lines), 'line')}{cut}:", "quiet")
        self.widget.value = head + parts.paragraph("\n".join(lines[:_MAX_LINES]), "code")
        parts.show_if(self.widget, lines and self._model.page in ("source", "edit"))
