"""Reading notebooks, whoever saved them, and finding their exercises."""

import json
import re
from collections.abc import Iterable
from typing import Any

import nbformat

from clfuse.core.errors import OptionError

Notebook = Any  # nbformat's NotebookNode, whose attributes have no types

# Or a line of comment, so that an attempt inside one is passed over.
_ATTEMPT = re.compile(r"""^\s*#.*|\battempt\(\s*(?:name\s*=\s*)?(["'])(.+?)\1""", re.M)


def parse(content: bytes, name: str) -> Notebook:
    try:
        # From bytes, json takes a BOM and UTF-16. nbformat's reader leaves out validation, which
        # real editors' files often fail for reasons that do not touch their cells.
        notebook = nbformat.convert(nbformat.reader.reads(json.dumps(json.loads(content))), 4)
        for cell in notebook.cells:
            cell.source, cell.cell_type = "".join(cell.source), str(cell.cell_type)
    except Exception as error:  # Damaged JSON can fail in any way.
        raise OptionError(f"{name} is not a readable notebook: {error}") from None
    return notebook


def code_cells(notebook: Notebook) -> dict[int, str]:
    """By their place among all cells, counted from 1."""
    cells = enumerate(notebook.cells, start=1)
    return {place: cell.source for place, cell in cells if cell.cell_type == "code"}


def has_tag(cell: Any, tag: str) -> bool:
    return tag in cell.get("metadata", {}).get("tags", [])


def exercises_in(notebook: Notebook) -> list[str]:
    """Where some cells are tagged `exercise`, an attempt in another is a worked example."""
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    cells = [cell for cell in cells if has_tag(cell, "exercise")] or cells
    names = (found[2] for cell in cells for found in _ATTEMPT.finditer(cell.source))
    return list(dict.fromkeys(filter(None, names)))


def mentions(code: str, names: Iterable[str]) -> bool:
    return any(f"{quote}{name}{quote}" in code for name in names for quote in "\"'")
