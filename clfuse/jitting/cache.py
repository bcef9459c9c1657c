"""The programs of one jitted function that were used last."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any

from clfuse.jitting.compiling import Compiled, bits_of
from clfuse.jitting.recognise import Recogniser, recogniser

MAX_PROGRAMS = 32
_MAX_RECOGNISED = 4


class _Variants:
    """The programs under one key. They differ in the values that they fix."""

    def __init__(self) -> None:
        self.by_values: dict[tuple[Any, ...], Compiled] = {}
        self.recognise: Recogniser | None = None
        self._fixed: tuple[tuple[int, ...], ...] = ()

    def put(self, compiled: Compiled) -> None:
        self.by_values[compiled.fixed, compiled.values] = compiled
        self._fixed = tuple(dict.fromkeys(fixed for fixed, _ in self.by_values))

    def get(self, things: Sequence[Any]) -> Compiled | None:
        for fixed in self._fixed:
            if found := self.by_values.get((fixed, fixed and bits_of(things, fixed))):
                return found
        return None


class ProgramCache:
    def __init__(self) -> None:
        self._by_key: dict[Hashable, _Variants] = {}
        self._by_use: OrderedDict[Compiled, Hashable] = OrderedDict()
        self._recognised: list[_Variants] = []
        self._lock = threading.Lock()

    def recognise(self, first: dict[Any, Any]) -> tuple[Compiled, list[Any]] | None:
        """The quick way, from the entries of a call's first row, if such a call was repeated."""
        for variants in self._recognised:
            if variants.recognise and (things := variants.recognise(first)):
                found = self._used(variants.get(things))
                return (found, things) if found else None
        return None

    def find(self, key: Hashable, things: Sequence[Any], learns: bool = False) -> Compiled | None:
        variants = self._by_key.get(key)
        found = self._used(variants.get(things)) if variants else None
        if variants and found and learns:
            variants.recognise = variants.recognise or recogniser(found.pure.call, things)
            others = [each for each in self._recognised if each is not variants]
            self._recognised = [variants, *others][:_MAX_RECOGNISED]
        return found

    def others(self, key: Hashable) -> list[Compiled]:
        """The programs for other values than those which `find` did not find."""
        with self._lock:
            return list(self._by_key[key].by_values.values()) if key in self._by_key else []

    def _used(self, compiled: Compiled | None) -> Compiled | None:
        with self._lock:
            if compiled and compiled in self._by_use:
                self._by_use.move_to_end(compiled)
        return compiled

    def add(self, key: Hashable, compiled: Compiled) -> None:
        with self._lock:
            self._by_key.setdefault(key, _Variants()).put(compiled)
            self._by_use[compiled] = key
            if len(self._by_use) > MAX_PROGRAMS:
                oldest, key = self._by_use.popitem(last=False)
                del self._by_key[key].by_values[oldest.fixed, oldest.values]
                if not self._by_key[key].by_values:
                    del self._by_key[key]
