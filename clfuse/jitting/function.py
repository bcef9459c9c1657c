"""The decorator, and the function that it gives, which keeps a program for each kind of call."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar, overload

import numpy as np

from clfuse.core.errors import DTypeError, OptionError, UnsupportedError
from clfuse.core.options import Options
from clfuse.graph import recording
from clfuse.graph.capture import function_name
from clfuse.graph.holding import holding
from clfuse.jitting import kinds
from clfuse.jitting.call import IMPORTED, Invocation, codes_in, first_entries
from clfuse.jitting.code import package_of
from clfuse.jitting.compiling import Compiled, bits_of, compile_call
from clfuse.jitting.copies import NewModule
from clfuse.jitting.inline import inlined
from clfuse.jitting.program import JitProgram
from clfuse.jitting.structure import Rows, take_apart
from clfuse.program import Program

P = ParamSpec("P")
R = TypeVar("R")

MAX_PROGRAMS = 32
_MAX_PAIRS = 8  # With more arrays it is quicker to compare their addresses.


def _sharing(things: Sequence[Any], numbers: Sequence[int]) -> Hashable:
    """None if no two of these arrays share memory."""
    arrays = [x for x in map(things.__getitem__, numbers) if isinstance(x, np.ndarray)]
    if all(x.flags.owndata for x in arrays):
        return None
    pairs = itertools.combinations(arrays, 2)
    if len(arrays) <= _MAX_PAIRS and not any(itertools.starmap(np.may_share_memory, pairs)):
        return None
    facts = holding(arrays)
    return facts if any(each.memory != place for place, each in enumerate(facts)) else None


class _Programs:
    """The programs that were used last. Under one key they differ in the values that they fix."""

    def __init__(self) -> None:
        self._by_key: dict[Hashable, dict[tuple[int, ...], dict[Hashable, Compiled]]] = {}
        self._recent: OrderedDict[Compiled, tuple[Hashable, Hashable]] = OrderedDict()
        self._lock = threading.Lock()

    def find(self, key: Hashable, things: Sequence[Any]) -> Compiled | None:
        with self._lock:
            for fixed, programs in self._by_key.get(key, {}).items():
                if found := programs.get(bits_of(things, fixed)):
                    self._recent.move_to_end(found)
                    return found
        return None

    def add(self, key: Hashable, compiled: Compiled) -> None:
        values = compiled.values
        with self._lock:
            self._by_key.setdefault(key, {}).setdefault(compiled.fixed, {})[values] = compiled
            self._recent[compiled] = key, values
            if len(self._recent) > MAX_PROGRAMS:
                oldest, (key, old_values) = self._recent.popitem(last=False)
                variants = self._by_key[key]
                del variants[oldest.fixed][old_values]
                if not variants[oldest.fixed]:
                    del variants[oldest.fixed]
                if not variants:
                    del self._by_key[key]


class _Compiler:
    """All that a jitted function learns from its calls."""

    def __init__(self, fn: Callable[..., Any], options: Options) -> None:
        self.fn, self.options = fn, options
        home = package_of(getattr(fn, "__module__", None))
        self.home = "" if home in ("numpy", "clfuse", *sys.stdlib_module_names) else home
        self._signature = None
        with contextlib.suppress(ValueError):  # NumPy's ufuncs have none.
            self._signature = inspect.signature(fn, follow_wrapped=False)
        self._attributes = frozenset[str]()
        self._imported: tuple[str, ...] = ()
        self._programs = _Programs()
        self._compiling = threading.RLock()

    def taken_apart(
        self, args: tuple[Any, ...], named: dict[str, Any], attributes: frozenset[str]
    ) -> tuple[Rows, list[Any]]:
        if named and self._signature:
            with contextlib.suppress(TypeError):  # The function itself will say what is wrong.
                bound = self._signature.bind(*args, **named)
                args, named = bound.args, bound.kwargs
        first = first_entries(self.fn, args, named)
        if self._imported:
            first[IMPORTED] = tuple(map(sys.modules.get, self._imported))
        return take_apart(first, attributes, self.home)

    def _described(
        self, args: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[Invocation, list[Any]]:
        """Which members of a class matter follows from the code, and the other way round."""
        while True:
            attributes = self._attributes
            rows, things = self.taken_apart(args, named, attributes)
            self._attributes = attributes.union(*(code.names for code in codes_in(rows)))
            if self._attributes == attributes:
                signature = None
                with contextlib.suppress(ValueError):
                    signature = inspect.signature(self.fn)
                return Invocation(rows, attributes, self.home, signature), things

    def with_imports(
        self,
        args: tuple[Any, ...],
        named: dict[str, Any],
        use: Callable[[Invocation, list[Any]], R],
    ) -> R:
        with self._compiling:
            while True:
                try:
                    return use(*self._described(args, named))
                except NewModule as new:
                    self._imported = tuple(dict.fromkeys([*self._imported, *new.args]))

    def compiled(
        self, args: tuple[Any, ...], named: dict[str, Any], fixes_floats: bool = False
    ) -> tuple[Compiled, list[Any]]:
        rows, things = self.taken_apart(args, named, self._attributes)
        found = self._programs.find((rows, fixes_floats, None), things)
        if found and found.changes_arrays and (sharing := _sharing(things, found.pure.call.arrays)):
            found = self._programs.find((rows, fixes_floats, sharing), things)
        if found:
            return found, things

        def compile_anew(call: Invocation, things: list[Any]) -> tuple[Compiled, list[Any]]:
            made = self._made(call, things, fixes_floats, None)
            if made.changes_arrays and (sharing := _sharing(things, call.arrays)):
                made = self._made(call, things, fixes_floats, sharing)
            return made, things

        return self.with_imports(args, named, compile_anew)

    def _made(
        self, call: Invocation, things: list[Any], fixes_floats: bool, sharing: Any
    ) -> Compiled:
        key = call.rows, fixes_floats, sharing
        if (made := self._programs.find(key, things)) is None:  # Another thread may have made it.
            fixed = call.numbers_of(kinds.FLOAT) if fixes_floats else call.fixed_floats()
            name = function_name(self.fn)
            made = compile_call(name, call, things, self.options, fixed, sharing is None)
            self._programs.add(key, made)
        return made


class Jitted(Generic[P, R]):
    """A NumPy function that runs as OpenCL kernels."""

    __wrapped__: Callable[P, R]
    __name__: str
    __qualname__: str

    def __init__(self, fn: Callable[P, R], compiler: _Compiler, bound: tuple[Any, ...]) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._compiler, self._bound = compiler, bound

    def __repr__(self) -> str:
        return f"<cf.jit of {function_name(self.__wrapped__)}>"

    def __reduce__(self) -> Any:
        """By name, as for any function. Its programs are made again where it is loaded."""
        return (getattr, (*self._bound, self.__name__)) if self._bound else self.__qualname__

    def __get__(self, instance: Any, owner: type | None = None) -> Jitted[..., R]:
        bind = getattr(self.__wrapped__, "__get__", None)
        if instance is None or self._bound or bind is None:
            return self
        return Jitted(bind(instance, owner), self._compiler, (instance,))

    def __call__(self, /, *args: P.args, **named: P.kwargs) -> R:
        given, compiler = self._bound + args, self._compiler
        if now := recording.current():
            return compiler.with_imports(given, named, functools.partial(inlined, now))  # type: ignore[no-any-return]
        if recording.is_reference.get():
            return self.__wrapped__(*args, **named)
        compiled, things = compiler.compiled(given, named)
        try:
            run = compiled.results(things)
        except (OptionError, DTypeError):
            if not compiled.floats:
                raise
            # Python's arithmetic on these floats fails, or gives another type, as NumPy's would.
            compiled, things = compiler.compiled(given, named, fixes_floats=True)
            run = compiled.results(things)
        return compiled.outcome.finish(run)  # type: ignore[no-any-return]

    def program(self, /, *args: Any, **named: Any) -> Program:
        """The program for these arguments. Its methods use a copy of them by default."""
        compiled, things = self._compiler.compiled(self._bound + args, named)
        if compiled.program is None:
            raise UnsupportedError(
                f"{function_name(self.__wrapped__)} computes no array from these arguments, so it "
                "has no kernels and no program."
            )
        return JitProgram.of(
            compiled,
            things,
            self._compiler.fn,
            lambda args, *rest: self._compiler.taken_apart(self._bound + args, *rest),
        )


kinds.BY_TYPE[Jitted] = kinds.WRAPPER  # One jitted function is part of another that calls it.


@overload
def jit(fn: Callable[P, R], /, **options: Any) -> Jitted[P, R]: ...
@overload
def jit(**options: Any) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
def jit(fn: Any = None, /, **options: Any) -> Any:
    """Run a NumPy function as OpenCL kernels, with NumPy's results and changes to its arguments.

    Write `@cf.jit`, or `@cf.jit(tile=(4, 8))` with any options of `cf.fuse` but `out`.
    """
    checked = Options().updated(options)
    if checked.out is not None:
        raise OptionError("cf.jit has no out. Pass the array, and assign to it: out[...] = a + b.")
    if fn is None:
        return functools.partial(jit, **options)
    if isinstance(fn, staticmethod | classmethod):
        return type(fn)(jit(fn.__func__, **options))
    if isinstance(fn, Jitted):
        return jit(fn.__wrapped__, **options)
    if not callable(fn):
        raise DTypeError(f"cf.jit takes a function, but got {fn!r}. Options go by name.")
    return Jitted(fn, _Compiler(fn, checked), ())
