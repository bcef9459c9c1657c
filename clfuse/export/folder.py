"""Write an export into a folder, replacing nothing but the untouched files of an earlier one."""

import hashlib
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from clfuse.core.errors import DTypeError, OptionError

# In the format of sha256sum. It is how a later export tells its own files from the user's.
RECORD = "clfuse.sha256"
# Nothing runs without one of these, so they are there only while all the other files are.
_ENTRANCES = ("manifest.json", "program.h")
_ENTRY = re.compile(r"([0-9a-f]{64})  (\w[\w.]*)")


def as_folder(folder: object) -> Path:
    text = os.fspath(folder) if isinstance(folder, os.PathLike) else folder
    if not isinstance(text, str) or not text or "\0" in text:
        raise DTypeError(
            f'folder is {folder!r:.60}, but must be a path, as in prog.export("build/layer").'
        )
    return Path(os.path.expanduser(text))


def _digest(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _exported_before(folder: Path) -> set[str]:
    """The files that are still as an earlier export left them."""
    if _digest(folder / RECORD) is None:
        return set()
    lines = (folder / RECORD).read_text("ascii", errors="replace").splitlines()
    entries = [entry for line in lines if (entry := _ENTRY.fullmatch(line))]
    if len(entries) < len(lines):
        return set()
    return {RECORD} | {entry[2] for entry in entries if _digest(folder / entry[2]) == entry[1]}


def _order(name: str) -> tuple[bool, bool, str]:
    return name in _ENTRANCES, name != RECORD, name


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Every move or, after an error or an interrupt, none."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                target.replace(source)
        raise


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    record = "".join(f"{digest}  {name}\n" for name, digest in digests.items()).encode()
    files, digests[RECORD] = {**files, RECORD: record}, hashlib.sha256(record).hexdigest()

    ours = _exported_before(folder)
    in_the_way = [
        name
        for name in sorted(files.keys() - ours)
        if os.path.lexists(folder / name) and _digest(folder / name) != digests[name]
    ]
    if in_the_way:
        raise OptionError(
            f"Exporting to {folder} would overwrite {', '.join(in_the_way)}, which clfuse did not "
            "write or which you have edited since. Nothing was changed. Move that out of the way, "
            "or export to another folder."
        )

    folder.mkdir(parents=True, exist_ok=True)
    # Staged, so that a full disk leaves the earlier export whole.
    with tempfile.TemporaryDirectory(prefix=".clfuse-", dir=folder) as staging:
        new, old = Path(staging, "new"), Path(staging, "old")
        new.mkdir()
        old.mkdir()
        for name, content in files.items():
            (new / name).write_bytes(content)
        leaving = ours | {name for name in files if os.path.lexists(folder / name)}
        # The record leaves last and comes first, so what a killed process left is known as ours.
        moves = [(folder / name, old / name) for name in sorted(leaving, key=_order, reverse=True)]
        _move_all([*moves, *((new / name, folder / name) for name in sorted(files, key=_order))])


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    try:
        _write(folder, files)
    except OSError as error:
        raise OptionError(
            f"Cannot export to {folder}: {error.strerror}. Give a folder that you can write in, "
            "or a new name in one."
        ) from None
