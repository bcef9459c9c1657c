"""What takes the place of modules and their functions, in the copy of a function that is recorded.

NumPy's makers give tensors, `math` takes run-time scalars, and what would be frozen is refused.
"""

import contextlib
import functools
import math
import pickle
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from clfuse.core.errors import ClfuseError, DTypeError, UnsupportedError, at_user_line
from clfuse.core.layout import element_type
from clfuse.graph import recording
from clfuse.graph.foreign import has_own_meaning, why_refused
from clfuse.graph.numpy_api import makers
from clfuse.graph.scalars import Scalar, is_number
from clfuse.graph.stand_in import BINARY
from clfuse.jitting.built_ins import WHILE_RECORDING
from clfuse.jitting.code import is_library, package_of
from clfuse.jitting.long_loops import looped_over
from clfuse.jitting.numpy_names import Ufunc, under_jit
from clfuse.jitting.structure import REAL_CODES

_DRAW = "Draw the numbers before the call, and pass them as an argument"
_READ = "Do that before the call, and pass the value as an argument"
_FILES = "Do that before or after the call"
_OF_FILES = "load loadtxt genfromtxt fromfile memmap save savez savez_compressed savetxt"
# What gives another answer at each call, or has an effect: whole modules, and single names.
_FROZEN = {
    **dict.fromkeys(["numpy.random", "random", "secrets", "uuid"], _DRAW),
    **dict.fromkeys(["time", "datetime", "os", "posix", "nt", "subprocess", "tempfile"], _READ),
    **{f"numpy.{name}": _FILES for name in _OF_FILES.split()},
    **dict.fromkeys(["pathlib", "shutil", "socket"], _FILES),
    **dict.fromkeys(["builtins.open", "builtins.input", "io.open", "_io.open"], _FILES),
    **{f"builtins.{name}": "Name the variable itself" for name in ("globals", "eval", "exec")},
}
_SEEDED = ("default_rng", "RandomState", "Random")
_NUMBERS = {np.dtype(code).type for code in REAL_CODES}
_USES = """call getitem setitem delitem iter next len bool contains float int index neg abs enter
    setattr delattr eq ne lt le gt ge format"""


def _refuse(error: ClfuseError) -> NoReturn:
    now = recording.current()
    raise now.refuse(error) if now else error


def unfit(facts: tuple[type, Any], name: str) -> DTypeError:
    """Why an object of this class can be neither a tensor nor part of a key."""
    cls, dtype = facts
    if dtype is not None:
        try:
            element_type(dtype, f"The dtype of {name}")
        except DTypeError as error:
            return DTypeError(at_user_line(str(error)))
    if hasattr(cls, "base_data") or cls.__module__.startswith("pyopencl"):
        message = (
            f"{name} is on the device, and cf.jit takes arrays on the host. Pass its .get(), or "
            "use .program(...).on_device(...)."
        )
    elif has_own_meaning(cls):
        message = why_refused(cls, name)
    elif remedy := _why_frozen(cls.__module__, cls.__name__):
        message = _frozen_message(f"{name} ({_spelt(cls.__module__, cls.__name__)})", remedy)
    else:
        message = (
            f"{name} is of type {cls.__qualname__}, whose state cf.jit cannot follow from call to "
            "call. It takes arrays, numbers, strings, functions, and lists, tuples, dicts and your "
            "own objects of these. Take out what the function needs before the call."
        )
    return DTypeError(at_user_line(message))


def unusable(cls: type, why: Callable[[], ClfuseError]) -> Any:
    """An object that can be passed around, and is refused at any use."""

    def use(*_: Any, **__: Any) -> NoReturn:
        _refuse(why())

    def attribute(self: Any, name: str) -> Any:
        return cls if name == "__class__" else use()

    operators = (side + name for name in (*BINARY, "matmul") for side in ("", "r"))
    members = {f"__{name}__": use for name in (*_USES.split(), *operators)}
    return type("Unusable", (), {**members, "__getattribute__": attribute})()


def _why_frozen(module: str, name: str) -> str | None:
    if name == "timedelta":
        return None
    whole = "numpy.random" if module.startswith("numpy.random") else package_of(module)
    return _FROZEN.get(f"{module}.{name}") or _FROZEN.get(whole)


def _spelt(module: str, name: str) -> str:
    module = "np.random" if module.startswith("numpy.random") else module.replace("numpy", "np")
    return name if module in ("builtins", "io", "_io") else f"{module}.{name}"


def _frozen_message(what: str, remedy: str) -> str:
    return (
        f"cf.jit cannot use {what}: it would act only while the function is being recorded, and "
        f"not at each call. {remedy}."
    )


def _frozen(value: Any, module: str, name: str, remedy: str) -> Any:
    def why() -> ClfuseError:
        return UnsupportedError(at_user_line(_frozen_message(_spelt(module, name), remedy)))

    def seeded(seed: Any = None) -> Any:
        """A generator of the function's own gives the same numbers at each call."""
        return _refuse(why()) if seed is None else value(seed)

    return seeded if name in _SEEDED else unusable(type(value), why)


@contextlib.contextmanager
def refusing_draws(stand_ins: "StandIns") -> Iterator[None]:
    """Another library sees the real np.random, as `scipy.stats.norm.rvs` does."""
    before = pickle.dumps(np.random.get_state())
    yield
    if (libraries := stand_ins.libraries()) and before != pickle.dumps(np.random.get_state()):
        what = f"the numbers that {' or '.join(sorted(libraries))} draws from np.random"
        _refuse(UnsupportedError(at_user_line(_frozen_message(what, _DRAW))))


class _Like(type):
    """The class of a stand-in for `range`, or one of NumPy's types. Only calling it differs."""

    __wrapped__: type

    def __call__(cls, /, *args: Any, **options: Any) -> Any:
        if cls.__wrapped__ is range:
            return looped_over(range(*args, **options), sys._getframe(1))
        if recording.current() is None:
            return (np.zeros if cls == np.ndarray else cls.__wrapped__)(*args, **options)
        return makers.call_type(cls.__wrapped__, *args, **options)

    def __instancecheck__(cls, other: Any) -> bool:
        return isinstance(other, cls.__wrapped__)

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, cls.__wrapped__)

    def __eq__(cls, other: object) -> bool:
        return other is cls or cls.__wrapped__ == other

    def __hash__(cls) -> int:
        return hash(cls.__wrapped__)

    def __repr__(cls) -> str:
        return repr(cls.__wrapped__)


@functools.cache
def _like(cls: type) -> type:
    bases = () if cls is range else (cls,)  # Python allows no subclass of it.
    return _Like(cls.__name__, bases, {"__wrapped__": cls, "__module__": cls.__module__})


def _never_raising(setter: Callable[..., Any], /, *args: Any, **modes: Any) -> Any:
    if any(mode in ("raise", "call") for mode in (*args, *modes.values())):
        message = (
            "Kernels do not notice floating-point errors, so they cannot raise one. Test the "
            "result with np.isfinite after the call."
        )
        _refuse(UnsupportedError(at_user_line(message)))
    return setter(*args, **modes)


def _on_scalars(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **options: Any) -> Any:
        has_scalar = any(isinstance(x, Scalar) for x in args)
        if has_scalar and not options and all(map(is_number, args)):
            return Scalar.of(function, args)
        return function(*args, **options)

    return call


class StandIns:
    """With `keeps_types`, NumPy's types stay themselves, for code that tests them with `is`.

    In a run on real arrays all stays itself, but `np.empty` gives zeros, as the kernels do.
    """

    def __init__(self, is_recorded: bool, keeps_types: bool) -> None:
        self._is_recorded, self._keeps_types = is_recorded, keeps_types
        self._made: dict[int, tuple[Any, Any]] = {}
        self._real: dict[int, Any] = {}

    def libraries(self) -> set[str]:
        """Those that the function may call, besides NumPy and Python's own."""
        given = (value for value, _ in self._made.values())
        names = (
            x.__name__ if isinstance(x, ModuleType) else getattr(x, "__module__", None)
            for x in given
        )
        own = {"numpy", "clfuse", *sys.stdlib_module_names}
        return {package_of(name) for name in names if name and is_library(name)} - own

    def real(self, value: Any) -> Any:
        return self._real.get(id(value), value)

    def of(self, value: Any, module: str | None = None, name: str | None = None) -> Any:
        """`value` is a library's, and is `name` in `module` if that is known."""
        if id(value) not in self._made:
            stand_in = self._new(value, module, name)
            self._made[id(value)], self._real[id(stand_in)] = (value, stand_in), value
        return self._made[id(value)][1]

    def _new(self, value: Any, module: str | None, name: str | None) -> Any:
        if isinstance(value, ModuleType):
            is_covered = package_of(value.__name__) in ("numpy", "math", "io", *_FROZEN)
            return self._module(value) if is_covered else value
        if isinstance(value, int | float | str | None):
            return value
        if not self._is_recorded:
            if value is np.ndarray and not self._keeps_types:
                return _like(value)
            return (
                np.zeros
                if value is np.empty
                else np.zeros_like
                if value is np.empty_like
                else value
            )
        owner = getattr(value, "__self__", None)
        module = module or getattr(value, "__module__", None) or type(owner).__module__
        name = name or getattr(value, "__name__", "")
        if remedy := _why_frozen(module, str(name)):
            return _frozen(value, module, str(name), remedy)
        if value is np.errstate or value is np.seterr:
            return functools.partial(_never_raising, value)
        if isinstance(value, type):
            is_maker = value is np.ndarray or value is range or value in _NUMBERS
            return _like(value) if is_maker and not self._keeps_types else value
        if isinstance(value, np.ufunc) and hasattr(np, value.__name__):
            return Ufunc(value)
        if owner is math:
            return _on_scalars(value)
        return under_jit(value) if package_of(module) == "numpy" else value

    def _module(self, real: ModuleType) -> ModuleType:
        def attribute(name: str) -> Any:
            value = getattr(real, name)
            return value if name[:2] == "__" else self.of(value, real.__name__, name)

        stand_in = ModuleType(real.__name__, real.__doc__)
        vars(stand_in).update(__getattr__=attribute, __dir__=lambda: dir(real))
        return stand_in

    def built_ins(self) -> dict[str, Any]:
        real = vars(sys.modules["builtins"])
        frozen = (name for name in real if f"builtins.{name}" in _FROZEN)
        own = {name: self.of(real[name], "builtins", name) for name in (*frozen, "range")}
        return real | own | (WHILE_RECORDING if self._is_recorded else {})
