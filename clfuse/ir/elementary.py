"""clfuse's own exp, log and their kin, which stand in for a driver's slow ones."""

import re
from collections.abc import Collection
from functools import cache
from importlib.resources import files

_CALL = re.compile(r"\b(?!as_|convert_)(\w+)_floatN\(")


@cache
def _texts() -> dict[str, str]:
    """Each function in elementary.cl, by the name of the built-in that it replaces."""
    _, *texts = (files("clfuse.ir") / "elementary.cl").read_text("utf-8").split("\n\n")
    return {_CALL.findall(text)[0]: text for text in texts}


def _for_width(text: str, width: int) -> str:
    return re.sub(r"(float|int)N\b", rf"\g<1>{width}" if width > 1 else r"\1", text)


def definitions(name: str, width: int, slow: Collection[str]) -> dict[str, list[str]]:
    """The lines of `name` for this width, after those of the `slow` functions that it calls."""
    text = _texts()[name]
    found: dict[str, list[str]] = {}
    for called in _CALL.findall(text)[1:]:
        if called in slow:
            found |= definitions(called, width, slow)
        else:
            text = text.replace(f"{called}_floatN(", f"{called}(")
    return found | {_for_width(f"{name}_floatN", width): _for_width(text, width).splitlines()}
