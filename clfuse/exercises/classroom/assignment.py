"""What a teacher has set: lessons of the course, and files of their own."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from clfuse.core.errors import OptionError
from clfuse.exercises.classroom import originals
from clfuse.exercises.classroom.notebooks import Notebook, exercises_in, parse

PACKAGE = Path(__file__).resolve().parents[2]
EXPLORER = "00_explorer.ipynb"


def course_files() -> dict[str, bytes]:
    """A wheel has them inside the package, and a checkout beside it."""
    folder = PACKAGE / "notebooks"
    folder = folder if folder.is_dir() else PACKAGE.parent / "notebooks"
    if files := originals.committed(folder):
        return files
    files = originals.on_disk(folder)
    for name in files:
        # Jupyter notes Python's version in whatever it saves, and `make notebooks` takes that out.
        if name.endswith(".ipynb"):
            metadata = parse(files[name], str(folder / name)).metadata
            if "version" in metadata.get("language_info", {}):
                raise OptionError(
                    f"{folder / name} was saved by Jupyter, so it may hold someone's work, and "
                    "git cannot give the original. Install clfuse from a fresh copy."
                )
    return files


@dataclass(frozen=True)
class Assignment:
    """Each field is by file name."""

    notebooks: Mapping[str, Notebook]
    definitions: Mapping[str, bytes]  # the teacher's modules that call `define`
    support: Mapping[str, bytes]  # whatever else lies beside the notebooks
    course: Collection[str]  # every lesson, set or not
    has_own_notebooks: bool

    def lessons(self) -> dict[str, str]:
        """The file that sets each exercise."""
        found: dict[str, str] = {}
        for file, notebook in self.notebooks.items():
            for name in exercises_in(notebook):
                found.setdefault(name, file)
        return found


def _numbers(lessons: str, known: Collection[int]) -> set[int]:
    if lessons in ("all", "none"):
        return set(known) if lessons == "all" else set()
    chosen: set[int] = set()
    for part in lessons.replace("primer", "0").split(","):
        found = re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", part)
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (-1, -1)
        if first > last or first not in known or last not in known:
            raise OptionError(
                f"--lessons takes numbers from {min(known)} to {max(known)}, as in 1-4,7, or all "
                f"or none, but you gave {lessons!r}."
            )
        chosen.update(range(first, last + 1))
    return chosen


def _read_own(paths: Sequence[Path]) -> dict[str, bytes]:
    files = {}
    for path in paths:
        if path.is_dir():
            raise OptionError(f"{path} is a folder. --own takes just the files that students get.")
        if path.name in files:
            raise OptionError(f"--own has two files named {path.name}. Rename one.")
        try:
            files[path.name] = path.read_bytes()
        except OSError as error:
            raise OptionError(f"Cannot read {path}: {error.strerror}.") from None
    return files


def _defines(name: str, content: bytes) -> bool:
    return (
        name.endswith(".py") and b"clfuse" in content and bool(re.search(rb"\bdefine\b", content))
    )


def choose(lessons: str = "all", own: Sequence[Path] = ()) -> Assignment:
    """A file of the teacher's takes the place of the course's file of that name."""
    course, theirs = course_files(), _read_own(own)
    numbered = {
        name: int(found[1])
        for name in course
        if name != EXPLORER and (found := re.fullmatch(r"(\d\d)_\w+\.ipynb", name))
    }
    chosen = _numbers(lessons, set(numbered.values()))
    left_out = {name for name, number in numbered.items() if number not in chosen}
    left_out |= {name for name in course if name.startswith("solutions/")}
    files = {name: course[name] for name in course if name not in left_out} | theirs
    notebooks = {name: parse(files[name], name) for name in files if name.endswith(".ipynb")}
    definitions = {name: theirs[name] for name in theirs if _defines(name, theirs[name])}
    return Assignment(
        notebooks,
        definitions,
        support={name: files[name] for name in files if name not in notebooks | definitions},
        course=list(numbered),
        has_own_notebooks=any(name in notebooks for name in theirs),
    )
