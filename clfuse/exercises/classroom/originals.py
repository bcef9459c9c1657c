"""The course's files, without what anyone has typed into them since.

The wheel's build runs this file on its own, so it imports only the standard library.
"""

import io
import subprocess
import tarfile
from pathlib import Path, PurePosixPath


def committed(folder: Path) -> dict[str, bytes] | None:
    """The files of a checkout's top-level folder at the last commit, if git can tell."""
    if not (folder.parent / ".git").exists():
        return None
    command = ["git", "archive", "--format=tar", "HEAD", folder.name]
    try:
        done = subprocess.run(command, cwd=folder.parent, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        return {
            member.name.removeprefix(f"{folder.name}/"): file.read()
            for member in archive
            if member.isfile() and (file := archive.extractfile(member))
        }


def on_disk(folder: Path) -> dict[str, bytes]:
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    names = (path.relative_to(folder).as_posix() for path in paths)
    return {
        name: (folder / name).read_bytes()
        for name in names
        if not any(part.startswith((".", "__pycache__")) for part in PurePosixPath(name).parts)
    }
