"""Notice the uses of a stand-in that Python does not tell it about.

`flag is True` and `type(s)` call no method, so they would take the wrong branch in silence; and in
`series * x`, the other library answers first. So each call of the user's code is looked at.
"""

import dis
import functools
import itertools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any, NamedTuple

from clfuse.core.errors import ClfuseError, DTypeError, UnsupportedError, at_line
from clfuse.graph.foreign import has_own_meaning, why_refused
from clfuse.graph.recording import Recording
from clfuse.graph.stand_in import Symbolic

MAX_LINES = 5_000_000  # under `jit`, where a loop may never touch a stand-in

_BOOKKEEPING = ("PRECALL", "PUSH_NULL", "COPY", "EXTENDED_ARG")
_BUILT_IN = frozenset(["bool", "int", "float", "complex", "str", "list", "tuple", "dict"])


class _Test(NamedTuple):
    variable: str
    line: int
    of_type: bool  # or else of identity with True or False
    names: frozenset[str] = frozenset()  # the globals and attributes on its line


def _variable(step: dis.Instruction) -> str | None:
    if "LOAD_FAST" not in step.opname and step.opname != "LOAD_DEREF":
        return None
    return str(step.argval[-1] if isinstance(step.argval, tuple) else step.argval)


def _is_for_show(step: dis.Instruction) -> bool:
    is_name = step.opname == "LOAD_GLOBAL"
    return step.opname.startswith("FORMAT") or (is_name and step.argval in ("print", "TypeError"))


@functools.lru_cache(256)
def _tests_in(code: CodeType) -> list[_Test]:
    steps = [step for step in dis.get_instructions(code) if step.opname not in _BOOKKEEPING]
    lines = [(step.positions and step.positions.lineno) or code.co_firstlineno for step in steps]
    messages = {line for step, line in zip(steps, lines, strict=True) if _is_for_show(step)}
    tests = []
    for first, second, last, line in zip(steps, steps[1:], steps[2:], lines, strict=False):
        if last.opname == "IS_OP":
            for one, other in ((first, second), (second, first)):
                if (name := _variable(one)) and isinstance(other.argval, bool):
                    tests.append(_Test(name, line, of_type=False))
        is_type = (first.opname, first.argval, last.opname) == ("LOAD_GLOBAL", "type", "CALL")
        if is_type and (name := _variable(second)) and line not in messages:
            own = (step for step, at in zip(steps, lines, strict=True) if at == line)
            names = frozenset(step.argval for step in own if step.opcode in dis.hasname)
            tests.append(_Test(name, line, of_type=True, names=names))
    return tests


def _misleads(test: _Test, kind: type) -> bool:
    """A test for some other type, such as `type(x) is list`, fails on the real value too."""
    if not test.of_type:
        return kind is bool
    return kind.__name__ in test.names or not test.names & _BUILT_IN


def _untold_test(frame: FrameType) -> ClfuseError | None:
    for test in _tests_in(frame.f_code):
        name, value = test.variable, frame.f_locals.get(test.variable)
        if isinstance(value, Symbolic) and _misleads(test, value.__class__):
            message = f"{name} is a stand-in while the function is being fused, so " + (
                f"type({name}) is not the argument's type. Use isinstance, or .dtype."
                if test.of_type
                else f"it never `is` True or False. Use np.where({name}, a, b), or a constant."
            )
            return UnsupportedError(at_line((frame.f_code.co_filename, test.line), message))
    return None


def _foreign_method(frame: FrameType) -> ClfuseError | None:
    code, caller = frame.f_code, frame.f_back
    if code.co_argcount < 2 or code.co_varnames[0] != "self" or caller is None:
        return None
    owner, operand = (frame.f_locals.get(name) for name in code.co_varnames[:2])
    is_mixed = isinstance(operand, Symbolic) and not isinstance(owner, Symbolic)
    if is_mixed and has_own_meaning(type(owner)):
        message = why_refused(type(owner), "A captured value")
        return DTypeError(at_line((caller.f_code.co_filename, caller.f_lineno), message))
    return None


@contextmanager
def watching(recording: Recording) -> Iterator[None]:
    """Note such uses as the recording's refusals, and end a loop of plain Python that is too long.

    Python has one tracer and one profiler, and another's stays. Only a tracer sees lines.
    """
    lines = itertools.count()

    def look(frame: FrameType, event: str, _: Any) -> Any:
        if event == "line":
            if next(lines) > MAX_LINES and recording.may_mutate:
                recording.refuse_loop(f"runs over {MAX_LINES:,} lines of Python")
        elif event in ("call", "return"):
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            if package == "clfuse" or package in sys.stdlib_module_names:
                return None
            if refusal := _foreign_method(frame) or (package != "numpy" and _untold_test(frame)):
                recording.refuse(refusal)
            if package == "numpy":
                return None
        return look

    if sys.gettrace() and sys.getprofile():
        yield
        return
    install = sys.setprofile if sys.gettrace() else sys.settrace
    recording.watcher = look
    install(look)
    try:
        yield
    finally:
        install(None)
