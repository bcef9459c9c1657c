"""Ask Oclgrind, where it is installed, about bad accesses and races.

It always runs in a child process with a driver list of its own: listed beside PoCL, it crashes.
"""

from __future__ import annotations

import atexit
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
from clfuse.runtime.pool import borrowed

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
    def __init__(self, child: Child, time_limit: float) -> None:
        self.child, self._time_limit = child, time_limit

    def findings(self, job: Job, inputs: Mapping[str, Any]) -> list[Finding]:
        """Run on buffers of exactly the tensors' size."""
        self.child.run(
            run_guarded, job, inputs, POISONS[:1], 0, time_limit=self._time_limit, quiet=True
        )
        return parse(self.child.log)


@functools.cache
def _vendors(driver: Path) -> tempfile.TemporaryDirectory[str]:
    """A list of drivers with only this one. It lasts until exit."""
    folder = tempfile.TemporaryDirectory(prefix="clfuse-")
    Path(folder.name, "oclgrind.icd").write_text(f"{driver}\n")
    atexit.register(folder.cleanup)
    return folder


@contextlib.contextmanager
def oclgrind(time_limit: float) -> Iterator[Oclgrind | None]:
    if (driver := library()) is None:
        yield None
        return
    environment = {
        "OCL_ICD_VENDORS": _vendors(driver).name,
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_MAX_ERRORS": str(2**30),  # The count runs on from job to job.
    }
    with borrowed("oclgrind", environment=environment) as child:
        yield Oclgrind(child, time_limit)
