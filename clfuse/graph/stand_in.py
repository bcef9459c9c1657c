"""What all stand-ins share. NumPy's protocols hand their uses to the tables here."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from clfuse.core.errors import UnsupportedError, at_user_line
from clfuse.graph.constants import SMALL_ARRAY
from clfuse.graph.nodes import Node
from clfuse.graph.recording import Recording
from clfuse.graph.refusals import ELSEWHERE, why_not

# Filled by `numpy_api`: NumPy's functions, and the array methods of the same names,
# special methods among them.
FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}
# And how `cf.jit` makes a tensor: "array" of a list, and "constant" of what NumPy has computed.
MAKE: dict[str, Callable[..., Any]] = {}


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
BINARY = (*_ARITHMETIC, "and", "or", "xor", "lshift", "rshift")


def unsupported(what: str, remedy: str = ELSEWHERE) -> UnsupportedError:
    return UnsupportedError(at_user_line(f"clfuse cannot fuse {what}. {remedy}."))


def refused(owner: str, name: str) -> UnsupportedError:
    """For a function or method that is in no table, such as "linalg.solve" of "np"."""
    cause, remedy = why_not(name)
    return unsupported(f"{owner}.{name}: {cause}", remedy)


def known(x: Symbolic) -> Any:
    """Under `cf.jit`, the read-only value of a tensor that is made only of constants. Else None."""
    if not x.recording.may_mutate or not isinstance(node := x.source(), Node):
        return None
    value = x.recording.constants.value(node)
    return value[()] if value is not None and np.isscalar(x) else value


def _plain(given: Any, met: list[Any]) -> Any:
    """With values for its tensors. `met` gets all that it holds."""
    if type(given) in (tuple, list):
        return type(given)(_plain(each, met) for each in given)
    if type(given) is dict:
        return {name: _plain(each, met) for name, each in given.items()}
    met.append(given)
    return known(given) if isinstance(given, Symbolic) else given


def _is_table(x: Any) -> bool:
    """Whether it is small and real. NumPy is never left to do the function's own work."""
    if isinstance(x, Symbolic):
        return (value := known(x)) is not None and value.size <= SMALL_ARRAY
    if isinstance(x, np.ndarray):
        return x.size <= SMALL_ARRAY and x.dtype.kind in "biuf"
    return not isinstance(x, complex | np.complexfloating)


def _by_numpy(plain: Callable[..., Any], args: Any, named: Any, error: UnsupportedError) -> Any:
    """The values are read-only, so a function that changes its first argument shows itself."""
    given, results = list[Any](), list[Any]()
    values, options = _plain((args, named), given)
    tensors: list[Any] = [x for x in given if isinstance(x, Symbolic)]
    if not tensors or not all(map(_is_table, given)):
        raise error
    try:
        result = plain(*values, **options)
    except ValueError as other:
        if not isinstance(args[0], Symbolic) or "read-only" not in str(other):
            raise
        result = plain(changed := np.array(values[0]), *values[1:], **options)
        METHODS["__setitem__"](args[0], ..., changed)
        return args[0] if result is changed else MAKE["constant"](result)
    _plain(result, results)
    arrays = [x for x in results if isinstance(x, np.ndarray)]
    is_view = any(np.may_share_memory(x, known(tensor)) for x in arrays for tensor in tensors)
    if is_view or not all(map(_is_table, results)):
        raise error
    return MAKE["constant"](result)


def dispatched(
    recording: Recording,
    fused: Callable[..., Any],
    plain: Callable[..., Any],
    args: Any,
    named: Any,
) -> Any:
    """`fused(*args, **named)`. Under `cf.jit`, NumPy does for small constants what kernels cannot.

    There a constant number is a real one, as Python may want it for anything.
    """
    if not recording.may_mutate or recording.is_inside_operator:
        return fused(*args, **named)
    recording.is_inside_operator, earlier = True, recording.refusal
    try:
        result = fused(*args, **named)
    except UnsupportedError as error:
        recording.refusal = earlier
        try:
            return _by_numpy(plain, args, named, error)
        except UnsupportedError:
            given: list[Any] = []
            _plain((args, named), given)
            recording.refuse(error, [x.source() for x in given if isinstance(x, Symbolic)])
            raise error from None
    finally:
        recording.is_inside_operator = False
    if isinstance(result, Symbolic) and bool(np.isscalar(result)):
        node = result.source()
        return (
            known(result)
            if isinstance(node, Node) and not recording.constants.depth(node)
            else result
        )
    return result


def method(name: str, fused: Callable[..., Any]) -> Any:
    def plain(owner: Any, /, *args: Any, **named: Any) -> Any:
        return getattr(np.asarray(owner), name)(*args, **named)

    return lambda *args, **named: dispatched(args[0].recording, fused, plain, args, named)


def forwarded(name: str) -> Any:
    """Python looks for special methods on the class, which is made before the table is filled."""
    watched = method(name, lambda *args, **options: METHODS[name](*args, **options))

    def unwatched(self: Symbolic, /, *args: Any, **options: Any) -> Any:
        if sys.gettrace() is not (watcher := self.recording.watcher):
            return watched(self, *args, **options)
        sys.settrace(None)
        try:
            return watched(self, *args, **options)
        finally:
            sys.settrace(watcher)

    # Our own code needs no watching. From 3.12 on, a change of tracer has the code marked anew.
    return unwatched if sys.version_info < (3, 12) else watched


def _needs_value(use: Callable[..., Any], why: str, remedy: str, remedy_in_jit: str = "") -> Any:
    def special(self: Symbolic, *args: Any, **named: Any) -> Any:
        if (value := known(self)) is not None:
            return use(value, *args, **named)
        if self.recording.may_mutate:
            message = (
                f"{self!r} depends on the values in the arrays, which cf.jit does not look at, "
                f"so {why}. {remedy_in_jit or remedy}."
            )
        else:
            message = (
                f"{self!r} has no value while the function is being fused, so {why}. {remedy}."
            )
        raise self.recording.refuse(UnsupportedError(at_user_line(message)), [self.source()])

    return special


_BRANCH = (
    "Use np.where(condition, a, b) in place of `if`, & | ~ for and, or, not, and np.maximum and "
    "np.minimum for max and min"
)
_NUMBER = (
    "it cannot become a plain number, or be stored in a plain array",
    "Use NumPy's functions in place of those of `math`, .astype() in place of float(), and return "
    "what you would store",
    "Return it as it is and convert it after the call, or use NumPy's functions in place of those "
    "of `math`, and .astype() in place of float() or int()",
)
_TEXT = (
    "it cannot be formatted as a number",
    "Print the result of the call",
    "Pass it to print() as it is, or format it after the call",
)
_INDEX = (
    "it cannot be a size, an axis, a key, the end of a slice, or an index of a list or plain array",
    "Use a constant rather than an argument, or pass the array that it indexes as an argument too",
    "Work it out before the call, and pass it as an int",
)

METHODS["item"] = _needs_value(lambda value, *args: value.item(*args), *_NUMBER)
METHODS["tolist"] = _needs_value(lambda value: value.tolist(), *_NUMBER)


class Symbolic(NDArrayOperatorsMixin):
    recording: Recording

    __array_ufunc__ = forwarded("__array_ufunc__")

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        def fused(*args: Any, **kwargs: Any) -> Any:
            if func not in FUNCTIONS:
                raise refused("np", f"{func.__module__}.{func.__name__}".removeprefix("numpy."))
            return FUNCTIONS[func](*args, **kwargs)

        return dispatched(self.recording, fused, func, args, kwargs)

    def source(self) -> Node | Symbolic:
        """What its value comes from."""
        return self

    __bool__ = _needs_value(
        bool,
        "Python cannot branch on it",
        _BRANCH,
        f"{_BRANCH}. For a loop such as `while error > tolerance`, jit a step or several, return "
        "the error, and keep the loop outside",
    )
    __float__ = _needs_value(float, *_NUMBER)
    __int__ = _needs_value(int, *_NUMBER)
    __complex__ = _needs_value(complex, *_NUMBER)
    __index__ = _needs_value(operator.index, *_INDEX)
    __hash__ = _needs_value(hash, *_INDEX)
    __array__ = _needs_value(
        lambda value, dtype=None, copy=None: np.array(value, dtype, copy=copy),
        "it cannot become a plain array or part of one",
        "np.array, np.asarray, np.float32() and a plain array's methods ask for that. Use it as it "
        "is, or its .copy() or .astype(), or @",
        "A function that is not in docs/operators.md asks for that, or another library's array. "
        "Do that step before or after the call",
    )
    _formatted = _needs_value(format, *_TEXT)

    def __format__(self, spec: str) -> str:
        is_wanted = spec or self.recording.may_mutate
        return self._formatted(spec) if is_wanted else repr(self)

    def __str__(self) -> str:
        return format(self) if self.recording.is_open else repr(self)

    def description(self) -> str:
        raise NotImplementedError

    _represented = _needs_value(repr, *_TEXT)

    def __repr__(self) -> str:
        """To a debugger, and to us, it describes itself. A jitted function wants the value."""
        is_jitted_code = sys._getframe(1).f_builtins is self.recording.built_ins
        return self._represented() if is_jitted_code else self.description()


def recording_of(operands: Sequence[Any]) -> Recording:
    recording, *others = (x.recording for x in operands if isinstance(x, Symbolic))
    if not recording.is_open or any(other is not recording for other in others):
        message = "This tensor is left over from an earlier cf.fuse. Pass the real array instead."
        raise UnsupportedError(at_user_line(message))
    return recording
