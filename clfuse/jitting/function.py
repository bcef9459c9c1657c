"""The decorator, and the function that it gives, which keeps a program for each kind of call."""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar, overload

import numpy as np

from clfuse.core.errors import DTypeError, OptionError, UnsupportedError
from clfuse.core.options import Options
from clfuse.graph import recording
from clfuse.graph.capture import function_name
from clfuse.graph.holding import holding
from clfuse.jitting import kinds
from clfuse.jitting.cache import ProgramCache
from clfuse.jitting.call import CALLEE, IMPORTED, Invocation, codes_in
from clfuse.jitting.code import package_of
from clfuse.jitting.compiling import Compiled, bits_of, compile_call
from clfuse.jitting.copies import NewModule
from clfuse.jitting.inline import inlined
from clfuse.jitting.kinds.objects import NewName
from clfuse.jitting.program import program_of
from clfuse.jitting.structure import take_apart
from clfuse.program import Program

P = ParamSpec("P")
R = TypeVar("R")

_MAX_PAIRS = 8  # With more arrays it is quicker to compare their addresses.


def _signature(fn: Callable[..., Any], follow_wrapped: bool = True) -> inspect.Signature:
    try:
        return inspect.signature(fn, follow_wrapped=follow_wrapped)
    except ValueError:  # NumPy's ufuncs have none.
        return inspect.Signature()


def _sharing(things: Sequence[Any], numbers: Sequence[int]) -> Hashable:
    """None if no two of these arrays share memory."""
    if len(numbers) < 2:
        return None
    arrays = [x for x in map(things.__getitem__, numbers) if isinstance(x, np.ndarray)]
    if all(x.flags.owndata for x in arrays):
        return None
    pairs = itertools.combinations(arrays, 2)
    if len(arrays) <= _MAX_PAIRS and not any(itertools.starmap(np.may_share_memory, pairs)):
        return None
    facts = holding(arrays)
    return facts if any(each.memory != place for place, each in enumerate(facts)) else None


def _steady(call: Invocation, things: Sequence[Any], earlier: Sequence[Compiled]) -> set[int]:
    """A captured float reads better as a number in the source, until it is seen to change."""
    values = [dict(zip(each.fixed, each.values, strict=True)) for each in earlier]
    floats = call.captured_floats()
    now = zip(floats, bits_of(things, floats), strict=True)
    return {number for number, bits in now if all(own.get(number) == bits for own in values)}


class _Compiler:
    """All that a jitted function learns from its calls."""

    def __init__(self, fn: Callable[..., Any], options: Options) -> None:
        self.fn, self.options = fn, options
        home = package_of(getattr(fn, "__module__", None))
        self.home = "" if home in ("numpy", "clfuse", *sys.stdlib_module_names) else home
        own = _signature(fn, follow_wrapped=False).parameters.values()
        self._positions = [
            each.name if each.kind is each.POSITIONAL_OR_KEYWORD else "" for each in own
        ]
        self._keywords = [each.name for each in own]
        self._attributes = frozenset[str]()
        self._imported: tuple[str, ...] = ()
        self._programs = ProgramCache()
        self._compiling = threading.RLock()

    def first_entries(self, args: tuple[Any, ...], named: dict[str, Any]) -> dict[Any, Any]:
        first = dict[Any, Any](enumerate(args))
        if named:  # One program serves whether an argument goes by position or by name.
            named = dict(named)
            for name in itertools.takewhile(named.__contains__, self._positions[len(args) :]):
                first[len(first)] = named.pop(name)
            first |= {name: named.pop(name) for name in self._keywords if name in named} | named
        first[CALLEE] = self.fn
        if self._imported:
            first[IMPORTED] = tuple(map(sys.modules.get, self._imported))
        return first

    def _described(
        self, args: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[Invocation, list[Any]]:
        """Which members of a class matter follows from the code, and the other way round."""
        while True:
            attributes = self._attributes
            rows, things = take_apart(self.first_entries(args, named), attributes, self.home)
            self._attributes = attributes.union(*(code.names for code in codes_in(rows)))
            if self._attributes == attributes:
                return Invocation(rows, attributes, self.home, _signature(self.fn)), things

    def until_covered(
        self,
        args: tuple[Any, ...],
        named: dict[str, Any],
        use: Callable[[Invocation, list[Any]], R],
    ) -> R:
        """A recording may come upon more that the call can reach, and then starts again."""
        with self._compiling:
            while True:
                try:
                    return use(*self._described(args, named))
                except NewModule as new:
                    self._imported = tuple(dict.fromkeys([*self._imported, *new.args]))
                except NewName as new:
                    if self._attributes.issuperset(new.args):  # The function has deleted it.
                        raise AttributeError(*new.args) from None
                    self._attributes = self._attributes.union(new.args)

    def compiled(
        self, args: tuple[Any, ...], named: dict[str, Any], fixes_floats: bool = False
    ) -> tuple[Compiled, list[Any]]:
        first = self.first_entries(args, named)
        if not fixes_floats and (recent := self._programs.recognise(first)):
            compiled, things = recent
            if not (compiled.changes_arrays and _sharing(things, compiled.pure.call.arrays)):
                return recent
        rows, things = take_apart(first, self._attributes, self.home)
        found = self._programs.find((rows, fixes_floats, None), things, learns=not fixes_floats)
        if found and found.changes_arrays and (sharing := _sharing(things, found.pure.call.arrays)):
            found = self._programs.find((rows, fixes_floats, sharing), things)
        if found:
            return found, things

        def compile_anew(call: Invocation, things: list[Any]) -> tuple[Compiled, list[Any]]:
            made = self._made(call, things, fixes_floats, None)
            if made.changes_arrays and (sharing := _sharing(things, call.arrays)):
                made = self._made(call, things, fixes_floats, sharing)
            return made, things

        return self.until_covered(args, named, compile_anew)

    def _made(
        self, call: Invocation, things: list[Any], fixes_floats: bool, sharing: Any
    ) -> Compiled:
        key = call.rows, fixes_floats, sharing
        if (made := self._programs.find(key, things)) is None:  # Another thread may have made it.
            fixed = call.listed_floats() | _steady(call, things, self._programs.others(key))
            fixed.update(call.numbers_of(kinds.FLOAT) * fixes_floats)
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

    def __getattr__(self, name: str) -> Any:
        """Attributes are kept on the function itself, where its own code finds them."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            setattr(self.__wrapped__, name, value)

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
            return compiler.until_covered(given, named, functools.partial(inlined, now))  # type: ignore[no-any-return]
        if recording.is_reference.get():
            return self.__wrapped__(*args, **named)
        compiled, things = compiler.compiled(given, named)
        try:
            return compiled.run(things)  # type: ignore[no-any-return]
        except (OptionError, DTypeError):
            if not compiled.floats:
                raise
        # Python's arithmetic on these floats fails, or gives another type, as NumPy's would.
        compiled, things = compiler.compiled(given, named, fixes_floats=True)
        return compiled.run(things)  # type: ignore[no-any-return]

    def program(self, /, *args: Any, **named: Any) -> Program:
        """The program for these arguments. Its methods use a copy of them by default."""
        compiled, things = self._compiler.compiled(self._bound + args, named)
        if compiled.program is None:
            raise UnsupportedError(
                f"{function_name(self.__wrapped__)} computes no array from these arguments, so it "
                "has no kernels and no program."
            )
        return program_of(
            compiled,
            things,
            self._compiler.fn,
            lambda args, named: self._compiler.first_entries(self._bound + args, named),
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
