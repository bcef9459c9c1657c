"""Ask Oclgrind, where it is installed, about bad accesses and races.

It always runs in a child process with a driver list of its own: listed beside PoCL, it crashes.
"""

from __future__ import annotations

import contextlib
import functools
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyopencl

from clfuse.runtime.child import Child
from clfuse.runtime.guarded import POISONS, run_guarded
from clfuse.runtime.job import Job

_ENTITY = re.compile(r"Global\((\d+),(\d+),(\d+)\)")
_LINE = re.compile(r"At line (\d+)")


@dataclass(frozen=True)
class Finding:
    message: str
    line: int | None
    work_item: tuple[int, int] | None  # (row, column)

    def __str__(self) -> str:
        line = f" on line {self.line}" if self.line else ""
        return self.message + line + (f", by work-item {self.work_item}" if self.work_item else "")


@functools.cache
def library() -> Path | None:
    """Oclgrind's driver, from its wheel or from beside the `oclgrind` command."""
    found = list(Path(pyopencl.__file__).parent.glob(".libs/liboclgrind-rt-icd*"))
    if command := shutil.which("oclgrind"):
        prefix = Path(command).resolve().parent.parent
        for folder in ("lib", "lib/*", "lib/*/oclgrind", "lib64"):
            found += prefix.glob(f"{folder}/liboclgrind-rt-icd.*")
    return next(iter(found), None)


def parse(log: str) -> list[Finding]:
    """One finding for each kind of fault on each line."""
    found: dict[tuple[str, int | None], Finding] = {}
    for block in re.split(r"\n(?=\S)", log):
        if "Kernel:" in block:
            message = re.sub(r" address 0x\w+", "", block.strip().splitlines()[0])
            entity, line = _ENTITY.search(block), _LINE.search(block)
            number = int(line[1]) if line else None
            item = (int(entity[2]), int(entity[1])) if entity else None
            found.setdefault((message, number), Finding(message, number, item))
    return list(found.values())


class Oclgrind:
    def __init__(self, child: Child, log: Path) -> None:
        self.child, self._log, self._seen = child, log, 0

    def findings(self, job: Job, inputs: Mapping[str, Any]) -> list[Finding]:
        """Run on buffers of exactly the tensors' size."""
        try:
            self.child.run(run_guarded, job, inputs, POISONS[:1], 0)
        finally:
            text = self._log.read_text(errors="replace") if self._log.exists() else ""
            # A child that was started again has begun the log anew.
            new, self._seen = text[self._seen if self._seen <= len(text) else 0 :], len(text)
        return parse(new)


@contextlib.contextmanager
def oclgrind(time_limit: float) -> Iterator[Oclgrind | None]:
    if library() is None:
        yield None
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "oclgrind.icd").write_text(f"{library()}\n")
        environment = {
            "OCL_ICD_VENDORS": name,
            "OCLGRIND_LOG": str(folder / "log"),
            "OCLGRIND_DATA_RACES": "1",
            "OCLGRIND_MAX_ERRORS": str(2**30),  # The count runs on from job to job.
        }
        with Child("oclgrind", time_limit, environment) as child:
            yield Oclgrind(child, folder / "log")
