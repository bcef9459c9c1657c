"""What a function's code refers to, and whose code it is."""

import dis
import functools
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType

_INSTALLED = (
    *(Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
    Path(__file__).parents[1],
)
_READS = ("LOAD_GLOBAL", "LOAD_NAME")
_WRITES = ("STORE_GLOBAL", "DELETE_GLOBAL")


@dataclass(frozen=True, eq=False)
class Code:
    """It covers the functions that are defined inside, too."""

    code: CodeType
    globals: tuple[str, ...]
    assigned: tuple[str, ...]  # the globals that it rebinds
    names: frozenset[str]  # all that may be the name of an attribute
    compares_types: bool  # whether it may ask `x.dtype.type is np.float32`


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@functools.lru_cache(4096)
def _read(identity: int, code: CodeType) -> Code:
    codes = list(_nested(code))
    steps = [step for each in codes for step in dis.get_instructions(each)]
    assigned = dict.fromkeys(step.argval for step in steps if step.opname in _WRITES)
    used = dict.fromkeys(step.argval for step in steps if step.opname in _READS)
    names = {part for each in codes for name in each.co_names for part in name.split(".")}
    has_identity_test = any(step.opname == "IS_OP" for step in steps)
    return Code(
        code,
        tuple(used | assigned),
        tuple(assigned),
        frozenset(names),
        has_identity_test and "type" in names,
    )


def read(code: CodeType) -> Code:
    return _read(id(code), code)  # Equal code may be in two files.


@functools.lru_cache(4096)
def is_installed(path: str | None) -> bool:
    """Whether a file belongs to a library, or to Python itself."""
    if path is None or path.startswith("<frozen"):
        return True
    parts = Path(path).parts
    is_known = any(map(Path(path).is_relative_to, _INSTALLED))
    return is_known or "site-packages" in parts or "dist-packages" in parts


def package_of(module: object) -> str:
    return str(module).partition(".")[0]


@functools.lru_cache(4096)
def is_library(module: str) -> bool:
    """A notebook has no file, and code that was run by `exec` may have no module."""
    if module == "__main__":
        return False
    path = getattr(sys.modules.get(module), "__file__", None)
    return is_installed(path) if path else package_of(module) in sys.stdlib_module_names
