"""Who handed in what, in a folder as it comes from a course site or from email."""

import os
import shutil
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from clfuse.core.errors import OptionError

# Browsers and mail programs add the last two.
_NOTEBOOK_ENDINGS = (".ipynb", ".ipynb.json", ".ipynb.txt")
_ENVIRONMENT_SIGNS = ("pyvenv.cfg", "conda-meta")


def is_notebook(path: Path) -> bool:
    return path.name.lower().endswith(_NOTEBOOK_ENDINGS)


def _is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def _is_clutter(path: Path) -> bool:
    """Checkpoints, what macOS adds to an archive, and whole Python environments."""
    is_environment = any(os.path.exists(path / sign) for sign in _ENVIRONMENT_SIGNS)
    return path.name.startswith((".", "__MACOSX", "__pycache__")) or is_environment


def files_under(folder: Path, problems: list[str]) -> Iterator[Path]:
    """Links to folders are not followed, since they may lead in a circle."""
    for top, folders, files in os.walk(folder, onerror=lambda error: problems.append(str(error))):
        folders[:] = sorted(name for name in folders if not _is_clutter(Path(top, name)))
        paths = (Path(top, name) for name in sorted(files))
        yield from (path for path in paths if os.path.isfile(path) and not _is_clutter(path))


def _student(file: Path, lessons: Collection[str]) -> str:
    """Course sites put the student's name before the file's own."""
    name = file.stem if _is_archive(file) else file.name[: file.name.lower().rindex(".ipynb")]
    starts = (name.find(Path(lesson).stem) for lesson in lessons)
    return name[: min((at for at in starts if at >= 0), default=None)].rstrip("_-. ")


def find(folder: Path, lessons: Collection[str]) -> dict[str, list[Path]]:
    """Each student's folders, archives and loose notebooks. `lessons` are the files handed out."""
    try:
        entries = [path for path in sorted(folder.iterdir()) if not _is_clutter(path)]
    except OSError as error:
        raise OptionError(f"Cannot read the folder {folder}: {error.strerror}.") from None
    students = defaultdict(list)
    for path in entries:
        if os.path.isdir(path):
            students[path.name].append(path)
        elif is_notebook(path) or _is_archive(path):
            students[_student(path, lessons)].append(path)
    if unnamed := students.pop("", None):
        below = (file for path in entries for file in files_under(path, []))
        if not any(map(is_notebook, below)) and not any(map(_is_archive, entries)):
            return {folder.name: [folder]}  # It is one student's own folder.
        students[f"(loose in {folder.name})"] = unnamed
    if not students:
        raise OptionError(f"{folder} has no submissions. Give each student a folder inside it.")
    return dict(sorted(students.items(), key=lambda item: item[0].casefold()))


def gather(sources: Sequence[Path], copy: Path) -> list[str]:
    """Copy one student's files, with archives unpacked. Returns what could not be read."""
    problems: list[str] = []
    for source in sources:
        is_folder = os.path.isdir(source)
        for file in files_under(source, problems) if is_folder else [source]:
            name = file.relative_to(source if is_folder and len(sources) == 1 else source.parent)
            try:
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                if _is_archive(file):
                    with zipfile.ZipFile(file) as archive:
                        archive.extractall(copy / name)
                else:
                    shutil.copyfile(file, copy / name)
            except Exception as error:  # An archive may be cut short, locked, or in a new format.
                problems.append(f"{name} cannot be read: {error}.")
    return problems
