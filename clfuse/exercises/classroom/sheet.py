"""The marks, as a CSV file that a spreadsheet leaves as it is."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from clfuse.core.errors import OptionError

SOLVED, NOT_JUDGED = "solved", "not judged"
_LONGEST = 1000
# The only letters in what a spreadsheet takes for a number, a date, a time or a truth value.
_VALUE_WORD = re.compile(
    r"e|t|am|pm|true|false|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
    r"|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?"
)


class Grade(NamedTuple):
    status: str
    message: str
    notebook: str = ""

    @property
    def points(self) -> int | None:
        return None if self.status == NOT_JUDGED else int(self.status == SOLVED)


def as_text(text: str) -> str:
    """On one line, and after an apostrophe if a spreadsheet would compute or convert it."""
    text = text.encode(errors="backslashreplace").decode()
    text = " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", text).split())
    if len(text) > _LONGEST:
        text = f"{text[:_LONGEST]} ..."
    words = re.findall(r"[^\W\d]+", text.lower())
    is_value = all(map(_VALUE_WORD.fullmatch, words)) and re.search(r"\d|true|false", text.lower())
    return f"'{text}" if is_value or text.startswith(tuple("=+-@#'")) else text


class MarkSheet:
    """Rows are on the disk as soon as they are added, so an interruption keeps them."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._write(
            "x", [("student", "lesson", "exercise", "mark", "status", "notebook", "message")]
        )

    def add(self, student: str, rows: Iterable[tuple[str, str, Grade]]) -> None:
        """Each row has a lesson, an exercise and its mark."""
        self._write(
            "a",
            [
                (student, lesson, name, mark.points, mark.status, mark.notebook, mark.message)
                for lesson, name, mark in rows
            ],
        )

    def _write(self, mode: str, rows: Iterable[tuple[object, ...]]) -> None:
        try:
            # Without the BOM, Excel garbles every name that is not ASCII.
            with self._path.open(mode, encoding="utf-8-sig", newline="") as file:
                csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(
                    [as_text(cell) if isinstance(cell, str) else cell for cell in row]
                    for row in rows
                )
        except OSError as error:
            raise OptionError(
                f"Cannot write {self._path}: {error.strerror}. Give another name with --output."
            ) from None
