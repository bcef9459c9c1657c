"""Copies of the course: whole for a reader, or with its answers put away for a class."""

import contextlib
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import nbformat
from nbformat import v4

from clfuse.core.errors import OptionError
from clfuse.exercises.classroom.assignment import Assignment
from clfuse.exercises.classroom.notebooks import Notebook, has_tag, parse

_MARK = "clfuse_handout"


def _unlinked(text: str, present: Collection[str]) -> str:
    """A link to a solution, or to a notebook that is not handed out, becomes plain words."""
    link = r"\[([^][]*)\]\(([\w-]+\.ipynb|solutions\b[^()#]*)(?:#[^()]*)?\)"
    return re.sub(link, lambda found: found[0 if found[2] in present else 1], text)


def _cell(cell: Any, present: Collection[str]) -> Any:
    kept = {key: value for key, value in cell.get("metadata", {}).items() if key != "execution"}
    source, is_answer = cell.source, has_tag(cell, "answer")
    if cell.cell_type == "markdown":
        source = _unlinked(source, present)
        if is_answer:  # The blank lines let Markdown work inside.
            source = f"<details>\n<summary>Show the answer</summary>\n\n{source}\n\n</details>"
    elif is_answer:
        kept["jupyter"] = {"source_hidden": True}
        if not source.startswith("%%"):  # JupyterLab shows a folded cell's first line.
            source = f"# Show the answer\n{source}"
    fresh = {**cell, "metadata": kept, "source": source}
    if cell.cell_type == "code":
        fresh |= {"outputs": [], "execution_count": None}
    return nbformat.from_dict(fresh)


def _for_students(notebook: Notebook, present: Collection[str]) -> bytes:
    metadata = {key: value for key, value in notebook.metadata.items() if key != "widgets"}
    cells = [_cell(cell, present) for cell in notebook.cells]
    fresh = nbformat.from_dict({**notebook, "metadata": metadata | {_MARK: True}, "cells": cells})
    return f"{v4.writes(fresh)}\n".encode()


def handout_files(assignment: Assignment) -> dict[str, bytes]:
    present = assignment.notebooks
    files = {name: _for_students(each, present) for name, each in assignment.notebooks.items()}
    for name, content in {**assignment.support, **assignment.definitions}.items():
        if name.endswith(".md"):
            text = _unlinked(content.decode(errors="surrogateescape"), present)
            content = text.encode(errors="surrogateescape")
        files[name] = content
    return files


def is_handout(folder: Path) -> bool:
    for path in folder.glob("*.ipynb"):
        with contextlib.suppress(OSError, OptionError):
            if _MARK in parse(path.read_bytes(), path.name).get("metadata", {}):
                return True
    return False


def _create(path: Path, content: bytes) -> bool:
    """Write a new file, or return False if the name is taken."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if os.path.lexists(path):
        return False
    file = path.open("xb")
    try:
        with file:
            file.write(content)
    except BaseException:
        path.unlink()  # Half a notebook would pass for the user's own next time.
        raise
    return True


def write_missing(folder: Path, files: Mapping[str, bytes]) -> int:
    """Returns how many were written."""
    try:
        return sum(_create(folder / name, content) for name, content in files.items())
    except OSError as error:
        raise OptionError(
            f"Cannot copy the notebooks to {folder}: {error}. Give a folder that you can write in."
        ) from None


def strangers(folder: Path, files: Mapping[str, bytes]) -> list[str]:
    """What the folder holds that is not one of these files, to the byte."""

    def is_ours(name: str) -> bool:
        with contextlib.suppress(OSError):
            return name in files and (folder / name).read_bytes() == files[name]
        return False

    paths = (path for path in sorted(folder.rglob("*")) if not path.is_dir())
    names = (path.relative_to(folder).as_posix() for path in paths)
    return [name for name in names if not is_ours(name) and not name.startswith(".git/")]
