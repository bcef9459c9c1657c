"""Values as Python source: the user's functions with all that they refer to, and their arrays."""

import ast
import base64
import builtins
import dis
import functools
import inspect
import io
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

import clfuse
from clfuse.core.buffers import Local, Out
from clfuse.core.layout import Array, Spec
from clfuse.jitting import Jitted
from clfuse.runtime import devices

_INSTALLED = (
    *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")),
    Path(clfuse.__file__).parent,
)


def text_literal(text: str) -> str:
    """Several lines that still look like lines."""
    escaped = text.replace("\\", "\\\\").replace("'", "\\'").replace("\r", "\\r")
    return f"'''{escaped}'''"


def _global_names(code: CodeType) -> Iterator[str]:
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in loads)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _global_names(inner)


def _source(function: FunctionType) -> str | None:
    """Without its decorators, as this is the function that they were given."""
    code = function.__code__
    try:
        lines = inspect.findsource(code)[0]
        tree = ast.parse("".join(lines))
    except (OSError, SyntaxError):
        return None
    spans = [p for p in code.co_positions() if None not in p and p[2:] != (0, 0)]
    for node in ast.walk(tree):  # Outer ones come first.
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if min([node.lineno, *(n.lineno for n in node.decorator_list)]) == code.co_firstlineno:
                node.decorator_list, node.returns = [], None
                for argument in ast.walk(node.args):
                    if isinstance(argument, ast.arg):
                        argument.annotation = None  # It may name what only a type checker knows.
                return ast.unparse(node)
        elif isinstance(node, ast.Lambda) and code.co_name == "<lambda>":
            body = node.body  # One line may have several.
            own = (body.lineno, body.end_lineno, body.col_offset, body.end_col_offset)
            if node.lineno == code.co_firstlineno and own in spans:
                return ast.unparse(node)
    return None


class PythonSpeller:
    """`spell` gives an expression, which is valid after the lines of `head`."""

    def __init__(self) -> None:
        self._imports = ["import numpy as np", "import clfuse as cf"]
        self._definitions: list[str] = []
        self._bound: dict[str, Any] = {"np": np, "cf": clfuse}
        self._arrays: dict[str, Array] = {}
        self._missing: list[str] = []

    def head(self, most_bytes: float) -> list[str]:
        """Arrays of more than `most_bytes` in all are left out, and a comment says so."""
        lines = [f"# Define {name} yourself: it cannot be written here." for name in self._missing]
        lines += ["import base64, io"] * bool(self._arrays) + [*dict.fromkeys(self._imports), ""]
        if sum(array.nbytes for array in self._arrays.values()) > most_bytes:
            lines += ["_arrays = ...  # Too large to show. The saved file has them.", ""]
        elif self._arrays:
            file = io.BytesIO()
            np.savez_compressed(file, *self._arrays.values())
            data = base64.b64encode(file.getvalue()).decode()
            lines += [f'_arrays = np.load(io.BytesIO(base64.b64decode("{data}")))', ""]
        return lines + [f"{each}\n" for each in self._definitions]

    def spell(self, value: Any, name: str = "value") -> str:
        """`name` stands for the value if it cannot be written."""
        if isinstance(value, Spec):
            dense = Spec(value.shape, value.dtype)
            strides = f", strides={value.strides}" * (value.strides != dense.strides)
            offset = f", offset={value.offset}" * bool(value.offset)
            return f"cf.Spec({value.shape}, {self.spell(value.dtype)}{strides}{offset})"
        if isinstance(value, Out | Local):
            start = value.start if isinstance(value, Out) else None
            more = "" if start is None else f", start={self.spell(start)}"
            return f"cf.{type(value).__name__}({value.shape}, {self.spell(value.dtype)}{more})"
        if isinstance(value, devices.Device):
            return repr(devices.describe(value))
        if isinstance(value, np.dtype):
            return f"np.{value!r}" if value.names else repr(value.name)
        if isinstance(value, np.number | np.bool_):
            return f"np.{type(value).__name__}({self.spell(value.item())})"
        if isinstance(value, np.ndarray | np.void) and not value.dtype.hasobject:
            key = f"arr_{len(self._arrays)}"
            self._arrays[key] = np.asarray(value)
            return f'_arrays["{key}"]' + "[()]" * isinstance(value, np.void)
        if isinstance(value, float) and value - value != 0:  # Infinities and NaN have no literal.
            return f"float('{value}')"
        if type(value) in (bool, int, float, str, range, slice, type(None)):
            return repr(value)
        if type(value) in (tuple, list):
            items = ", ".join(self.spell(each, name) for each in value)
            return f"[{items}]" if type(value) is list else f"({items}{',' * (len(value) == 1)})"
        if type(value).__bases__ == (tuple,) and hasattr(value, "_fields"):
            self._imports.append("import collections")
            cls = f"collections.namedtuple({type(value).__name__!r}, {value._fields!r})"
            return f"{cls}(*{self.spell(tuple(value), name)})"
        if type(value) is SimpleNamespace:
            self._imports.append("import types")
            return f"types.SimpleNamespace(**{self.spell(vars(value), name)})"
        if type(value) is dict:
            pairs = (f"{self.spell(k, name)}: {self.spell(v, name)}" for k, v in value.items())
            return f"{{{', '.join(pairs)}}}"
        if isinstance(value, Jitted):  # It is part of the function that calls it.
            return self.spell(value.__wrapped__, name)
        if isinstance(value, functools.partial):
            self._imports.append("import functools")
            given = [self.spell(each, name) for each in (value.func, *value.args)]
            given += [f"{key}={self.spell(each, key)}" for key, each in value.keywords.items()]
            return f"functools.partial({', '.join(given)})"
        if found := self._own_function(value) or self._imported(value):
            return found
        self._missing.append(name)
        return name

    def _imported(self, value: Any) -> str | None:
        name = getattr(value, "__name__", "")
        for prefix, module in (("cf", clfuse), ("np", np)):
            if vars(module).get(name) is value:
                return f"{prefix}.{name}"
        home = getattr(value, "__module__", None) or "__main__"
        if home == "__main__" or getattr(sys.modules.get(home), name, None) is not value:
            return None
        self._imports.append(f"import {home}")
        return f"{home}.{name}"

    def _own_function(self, value: Any) -> str | None:
        if not isinstance(value, FunctionType):
            return None
        code = value.__code__
        if any(map(Path(code.co_filename).is_relative_to, _INSTALLED)):
            return None
        name, is_lambda = code.co_name, code.co_name == "<lambda>"
        if name in self._bound:
            return name if self._bound[name] is value else None
        if (source := _source(value)) is None:
            return None
        if not is_lambda:
            self._bound[name] = value
        scope = {**value.__globals__, **inspect.getclosurevars(value).nonlocals}
        for used in dict.fromkeys(_global_names(compile(source, "", "exec"))):
            if used in scope:
                self._bind(used, scope[used])
            elif not hasattr(builtins, used):
                self._missing.append(used)
        if is_lambda:
            return source
        self._definitions.append(source)
        return name

    def _bind(self, name: str, value: Any) -> None:
        value = value.__wrapped__ if isinstance(value, Jitted) else value
        if name in self._bound:
            if self._bound[name] is not value:  # Two scopes give one name two meanings.
                self._missing.append(f"the second {name}")
            return
        if isinstance(value, ModuleType):
            alias = f" as {name}" * (name != value.__name__)
            self._imports.append(f"import {value.__name__}{alias}")
        else:
            if getattr(value, "__name__", None) != name:
                self._bound[name] = value  # First, as a lambda may call itself.
            if (spelt := self.spell(value, name)) != name:
                self._definitions.append(f"{name} = {spelt}")
        self._bound[name] = value
