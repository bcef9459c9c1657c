"""Marks a class: runs each notebook on a copy, and has the answers judged elsewhere."""

import contextlib
import queue
import shutil
import tempfile
import threading
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from clfuse.core.errors import OptionError
from clfuse.exercises.classroom import inside, submissions
from clfuse.exercises.classroom.assignment import Assignment
from clfuse.exercises.classroom.examiner import Examiner
from clfuse.exercises.classroom.interpreter import CellError, Interpreter, StoppedError
from clfuse.exercises.classroom.notebooks import code_cells, mentions, parse
from clfuse.exercises.classroom.sheet import NOT_JUDGED, SOLVED, Grade, MarkSheet

_MOST_RUNS = 3
# Of the marks for one exercise in several notebooks, the earliest here counts.
_STATUSES = (SOLVED, NOT_JUDGED, "not solved", "error", "not answered")


def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="clfuse-", ignore_cleanup_errors=True)


def _lessons(assignment: Assignment, defined: Mapping[str, list[str]]) -> dict[str, str]:
    """The file that sets each exercise."""
    lessons = assignment.lessons()
    for name, file in lessons.items():
        if not any(name in names for names in defined.values()):
            raise OptionError(
                f"{file} has the exercise {name!r}, which nothing defines. Add the file that "
                "defines it to --own."
            )
    if not assignment.has_own_notebooks:
        lessons |= {name: file for file, names in defined.items() if file for name in names}
    if not lessons:
        raise OptionError("There is no exercise to mark. Name some with --lessons or --own.")
    return lessons


class _Marker:
    def __init__(
        self,
        assignment: Assignment,
        lessons: Mapping[str, str],
        time_limit: float,
        cancelled: threading.Event,
    ) -> None:
        self._assignment, self._lessons, self._names = assignment, lessons, list(lessons)
        self._time_limit, self._cancelled = time_limit, cancelled

    def student(self, sources: list[Path], examiner: Examiner) -> dict[str, Grade]:
        found: dict[str, list[Grade]] = {name: [] for name in self._names}
        with _scratch() as scratch:
            copy = Path(scratch)
            problems = submissions.gather(sources, copy)
            for path in filter(submissions.is_notebook, submissions.files_under(copy, problems)):
                file = path.relative_to(copy).as_posix()
                try:
                    cells = code_cells(parse(path.read_bytes(), file))
                except OptionError as error:
                    problems.append(f"{error}.")
                    continue
                if any(mentions(code, self._names) for code in cells.values()):
                    for name, mark in self._notebook(copy, file, cells, examiner):
                        found[name].append(mark._replace(notebook=file))
        missing = Grade("missing", " ".join(["No notebook attempts it.", *problems]))
        return {name: _best(marks) if marks else missing for name, marks in found.items()}

    def _notebook(
        self, copy: Path, file: str, cells: Mapping[int, str], examiner: Examiner
    ) -> Iterator[tuple[str, Grade]]:
        with _scratch() as scratch, _scratch() as answers:
            # Its own copy, since it may change or delete the student's other files.
            shutil.copytree(copy, scratch, dirs_exist_ok=True)
            folder = Path(scratch, file).parent
            self._supply(folder)
            setup = inside.call(inside.note_answers, self._names, answers, str(folder))
            try:
                faults, status = self._run(setup, cells), "error"
            except (CellError, StoppedError) as error:  # No cell of the student's is at fault.
                faults, status = dict.fromkeys(cells, f"Marking {error}"), NOT_JUDGED
            for number, name in enumerate(self._names):
                places = [place for place, code in cells.items() if mentions(code, [name])]
                if (answer := Path(answers, str(number))).exists():
                    yield name, examiner.judge(name, answer, folder)
                elif own_faults := [faults[place] for place in places if place in faults]:
                    yield name, Grade(status, own_faults[-1])
                elif places:
                    yield name, Grade("not answered", "clfuse's attempt was not called for it.")

    def _supply(self, folder: Path) -> None:
        """What was handed out and not handed back, and the teacher's definitions in any case."""
        for lesson in self._assignment.course:  # To run our solutions is not to answer.
            with contextlib.suppress(OSError):
                (folder / "solutions" / lesson).with_suffix(".py").unlink()
        definitions = self._assignment.definitions
        for name, content in {**self._assignment.support, **definitions}.items():
            with contextlib.suppress(OSError):  # The student has a folder of that name.
                if name in definitions or not (folder / name).exists():
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / name).write_bytes(content)

    def _run(self, setup: str, cells: Mapping[int, str]) -> dict[int, str]:
        """What went wrong in each cell. After one that hangs or crashes, start again without it."""
        fatal: dict[int, str] = {}
        while True:
            faults = {}
            with contextlib.closing(Interpreter(setup, self._cancelled)) as interpreter:
                for place in sorted(cells.keys() - fatal.keys()):
                    try:
                        interpreter.run(cells[place], self._time_limit)
                    except CellError as error:
                        faults[place] = f"Cell {place} {error}"
                    except StoppedError as error:
                        fatal[place] = f"Cell {place} {error}."
                        break
                else:
                    return faults | fatal
            if len(fatal) == _MOST_RUNS:
                cause = f"It was not reached, since {_MOST_RUNS} cells before it hung or crashed."
                return faults | {later: cause for later in cells if later > place} | fatal


def _best(marks: list[Grade]) -> Grade:
    best = min(marks, key=lambda mark: _STATUSES.index(mark.status))
    if len(marks) > 1:
        return best._replace(message=f"(The best of {len(marks)} notebooks.) {best.message}")
    return best


def mark_class(
    folder: Path, assignment: Assignment, output: Path, time_limit: float, jobs: int
) -> Generator[tuple[str, dict[str, Grade]], None, None]:
    """Each student and their marks, once those are in the CSV file `output`."""
    students = submissions.find(folder, [*assignment.notebooks, *assignment.course])
    cancelled = threading.Event()
    examiners = [Examiner(assignment, time_limit, cancelled) for _ in range(jobs)]
    idle: queue.SimpleQueue[Examiner] = queue.SimpleQueue()

    def mark_student(sources: list[Path]) -> dict[str, Grade]:
        examiner = idle.get()
        try:
            return marker.student(sources, examiner)
        except OSError as error:  # A path may be too long to copy, or a folder too large.
            return dict.fromkeys(lessons, Grade(NOT_JUDGED, f"The files cannot be used: {error}"))
        finally:
            idle.put(examiner)

    # Only the pool's threads touch processes, so an interrupt cannot fall amid their tidying up.
    pool = ThreadPoolExecutor(jobs)
    try:
        lessons = _lessons(assignment, pool.submit(examiners[0].defined).result())
        marker, sheet = _Marker(assignment, lessons, time_limit, cancelled), MarkSheet(output)
        for examiner in examiners:
            idle.put(examiner)
        for student, marks in zip(students, pool.map(mark_student, students.values()), strict=True):
            sheet.add(student, [(lessons[name], name, marks[name]) for name in marks])
            yield student, marks
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
        for examiner in examiners:
            examiner.close()
