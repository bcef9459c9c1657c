"""Judges noted answers, in a process that has run no student's notebook."""

import json
import tempfile
import threading
from pathlib import Path

from clfuse.core.errors import OptionError
from clfuse.exercises.classroom import inside
from clfuse.exercises.classroom.assignment import Assignment
from clfuse.exercises.classroom.handout import write_missing
from clfuse.exercises.classroom.interpreter import CellError, Interpreter, StoppedError
from clfuse.exercises.classroom.sheet import NOT_JUDGED, SOLVED, Grade

_STATUSES = {
    "solved": SOLVED,
    "unsolved": "not solved",
    "unanswered": "not answered",
    "unjudged": NOT_JUDGED,
}


class Examiner:
    """For one thread at a time."""

    def __init__(
        self, assignment: Assignment, time_limit: float, cancelled: threading.Event
    ) -> None:
        self._assignment, self._time_limit, self._cancelled = assignment, time_limit, cancelled
        self._home = tempfile.TemporaryDirectory(prefix="clfuse-", ignore_cleanup_errors=True)
        self._reply = Path(self._home.name, "reply.json")
        self._interpreter: Interpreter | None = None
        # A class gives the same numbers, and the same untouched starters, again and again.
        self._known: dict[tuple[str, bytes], Grade] = {}

    def _started(self) -> Interpreter:
        if not self._interpreter:
            folder, files = Path(self._home.name, "files"), self._assignment.definitions
            folder.mkdir(exist_ok=True)
            write_missing(folder, {**self._assignment.support, **files})
            setup = inside.call(inside.load_definitions, str(folder), [*files], str(self._reply))
            try:
                self._interpreter = Interpreter(setup, self._cancelled)
            except (CellError, StoppedError) as error:
                raise OptionError(f"Loading {', '.join(files) or 'the judge'} {error}") from None
        return self._interpreter

    def _stop(self) -> None:
        interpreter, self._interpreter = self._interpreter, None
        if interpreter:
            interpreter.close()

    def close(self) -> None:
        self._stop()
        self._home.cleanup()

    def defined(self) -> dict[str, list[str]]:
        """The exercises of each of the teacher's files, and under "" those of the course."""
        self._stop()
        self._started()
        return dict(json.loads(self._reply.read_text()))

    def judge(self, name: str, answer: Path, folder: Path) -> Grade:
        """`folder` has the modules that a build function may need."""
        packed = answer.read_bytes()
        if packed == inside.BLANK:
            return Grade("not answered", "The three dots are still there.")
        if packed.startswith(inside.STUCK):
            cause = packed[1:].decode(errors="replace")
            return Grade(NOT_JUDGED, f"The answer cannot be taken out of its notebook: {cause}")
        if (name, packed) in self._known:
            return self._known[name, packed]
        mark = self._ask(name, answer, folder)
        if not packed.startswith(inside.PLAIN):
            self._stop()  # It has run a student's Python, which may have changed anything.
        elif mark.status != NOT_JUDGED:
            self._known[name, packed] = mark
        return mark

    def _ask(self, name: str, answer: Path, folder: Path) -> Grade:
        cell = inside.call(inside.judge, name, str(answer), str(folder), str(self._reply))
        try:
            self._started().run(cell, self._time_limit)
        except (CellError, StoppedError) as error:
            self._stop()
            return Grade(NOT_JUDGED, f"Judging this answer {error}")
        outcome, text = json.loads(self._reply.read_text())
        return Grade(_STATUSES[outcome], text)
