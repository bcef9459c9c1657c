"""clfuse's own exp, log and their kin, which stand in for a driver's slow ones.

A function of floats is known by the name of the built-in, and one of doubles as "log_double".
"""

import re
from collections.abc import Collection
from functools import cache
from importlib.resources import files

from clfuse.ir.opcodes import FLOAT_FUNCTIONS

_CALL = re.compile(r"\b(?!as_|convert_)(\w+)_(?:float|(double))N\(")


def _called(text: str) -> list[str]:
    return ["_".join(filter(None, call)) for call in _CALL.findall(text)]


@cache
def _texts() -> dict[str, str]:
    """Each function of the two files, by its name."""
    paths = (files("clfuse.ir") / f"elementary{kind}.cl" for kind in ("", "_double"))
    texts = (text for path in paths for text in path.read_text("utf-8").split("\n\n")[1:])
    return {_called(text)[0]: text for text in texts}


def _for_width(text: str, width: int) -> str:
    return re.sub(r"(float|double|int|long)N\b", rf"\g<1>{width}" if width > 1 else r"\1", text)


def definitions(name: str, width: int, slow: Collection[str]) -> dict[str, list[str]]:
    """The lines of `name` for this width, after those of the `slow` functions that it calls."""
    text = _texts()[name]
    found: dict[str, list[str]] = {}
    for called in _called(text)[1:]:
        if called in slow or called not in FLOAT_FUNCTIONS:
            found |= definitions(called, width, slow)
        else:
            text = text.replace(f"{called}_floatN(", f"{called}(")
    spelt = f"{name}N" if name.endswith("_double") else f"{name}_floatN"
    return found | {_for_width(spelt, width): _for_width(text, width).splitlines()}
