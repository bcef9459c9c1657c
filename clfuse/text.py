"""`cf.opencl`, a program from OpenCL C that the user already has, and `cf.sweep` over its sizes."""

import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from clfuse.analysis.check.report import Report
from clfuse.analysis.sweep.family import FamilySweep, sweep_family
from clfuse.core.errors import DTypeError, OptionError
from clfuse.core.options import Options
from clfuse.core.progress import Progress, progress_line
from clfuse.lowering.launch import Text, clean_text
from clfuse.lowering.launched import plan_launched
from clfuse.lowering.plan import Launched
from clfuse.program import Program, seconds
from clfuse.runtime import arguments as held
from clfuse.runtime import devices

Folder = str | os.PathLike[str]


def _read(source: Any) -> tuple[str, list[Path]]:
    """The text, and the folder of its file."""
    is_name = isinstance(source, str) and source.endswith(".cl") and not set("\n(") & set(source)
    if not (is_name or isinstance(source, os.PathLike)):
        return source, []
    path = Path(source).expanduser()
    try:
        # What is not UTF-8 can only be in a comment or a string.
        return path.read_text("utf-8", errors="replace"), [path.parent]
    except OSError as error:
        raise OptionError(f"Cannot read {path}: {error.strerror}.") from None


def _folders(include: Any) -> list[Path]:
    listed = [include] if isinstance(include, str | os.PathLike) else include or []
    if not np.iterable(listed) or not all(isinstance(each, str | os.PathLike) for each in listed):
        raise DTypeError(f'include is {include!r}, but must be folders, as in ["kernels/"].')
    return [Path(each).expanduser() for each in listed]


def checked_defines(defines: Any) -> tuple[tuple[str, str], ...]:
    if not isinstance(defines or {}, Mapping):
        raise DTypeError(f'defines is {defines!r}, but must be a dict, as in {{"TS": 16}}.')
    found = []
    for name, value in (defines or {}).items():
        if not isinstance(name, str) or not (
            name.isascii() and name.partition("(")[0].isidentifier() and name.isprintable()
        ):
            raise OptionError(f"In defines, {name!r} is no name for a macro.")
        text = (
            "1"
            if value is None
            else str(int(value) if isinstance(value, bool | np.bool_) else value)
        )
        if (
            not isinstance(value, str | Real | np.bool_ | None)
            or not text.isprintable()
            or text.endswith("\\")
        ):
            raise OptionError(f"In defines, {name} is {value!r}, but must be a number or one line.")
        found.append((name, text))
    return tuple(found)


def opencl(
    source: str | os.PathLike[str],
    /,
    *args: Any,
    global_size: int | Sequence[int],
    local_size: int | Sequence[int] | None = None,
    name: str | None = None,
    defines: Mapping[str, Any] | None = None,
    include: Folder | Sequence[Folder] = (),
    reference: Callable[..., Any] | None = None,
    time_limit: float = 10,
    device: Any = None,
) -> Program:
    """A program that runs one kernel of unchanged OpenCL C 1.2, given as text or as a `Path`.

    `args` are the kernel's, in its order, with a `cf.Out` for each result and a `cf.Local` for each
    `__local` pointer. The sizes are as for pyopencl. `reference` is a NumPy function that takes any
    of the kernel's parameters by name, and returns what the results should be.
    """
    text, home = _read(source)
    folders = tuple(str(folder.resolve()) for folder in [*home, *_folders(include)])
    code = Text(
        clean_text(text, "cf.opencl"),
        seconds("time_limit", time_limit),
        checked_defines(defines),
        folders,
    )
    on_device = [held.device_of(x) for x in args if isinstance(x, held.DeviceArray)]
    chosen = on_device[0] if on_device and device is None else devices.choose(device)
    # The program keeps copies, so that it never changes.
    given = tuple(x.copy() if isinstance(x, np.ndarray) else x for x in map(held.fetched, args))
    origin = Launched(code, name, given, global_size, local_size, reference)
    return Program(plan_launched(origin, Options(device=device), devices.target_of(chosen)), chosen)


def sweep(
    make: Callable[..., Program], /, *, progress: bool | Progress = True, **sizes: Any
) -> FamilySweep:
    """Check `make(**case)` for every combination of the sizes, smallest first.

    An interrupt returns what is known so far.
    """
    if not callable(make) or isinstance(make, Program):
        raise DTypeError(
            "cf.sweep takes a function that makes a program from its sizes, as in "
            "cf.sweep(lambda n: cf.opencl(...), n=range(1, 18))."
        )

    def check(**case: Any) -> Report:
        program = make(**case)
        if not isinstance(program, Program):
            raise DTypeError(
                f"The function given to cf.sweep returned {program!r:.60}, not a program."
            )
        return program.check()

    with progress_line(progress) as show:
        return sweep_family(check, sizes, show)
