"""How each kind of Python object is taken apart, made again, and changed."""

from __future__ import annotations

import collections
import functools
from types import CellType, MethodType
from typing import Any

import numpy as np

from clfuse.jitting.kinds.base import (
    Kind,
    Leaf,
)
from clfuse.jitting.kinds.containers import (
    CellKind,
    DictKind,
    FixedKind,
    NamedTupleKind,
    SequenceKind,
    SetKind,
    WrapperKind,
)
from clfuse.jitting.kinds.objects import (
    ClassKind,
    DictInstanceKind,
    FunctionKind,
    InstanceKind,
    ModuleKind,
)


def _array_facts(array: Any) -> Any:
    flags = array.flags
    return array.shape, array.dtype, flags.writeable, None if flags.c_contiguous else array.strides


def _cached_property(function: Any, name: str) -> Any:
    made = functools.cached_property(function)
    made.attrname = name
    return made


ARRAY = Leaf(_array_facts)
FLOAT = Leaf(type)
TENSOR = Leaf(lambda thing: None)  # any stand-in
CONSTANT = Leaf(lambda thing: (type(thing), thing))
UNKNOWN = Leaf(
    lambda thing: (
        type(thing),
        thing.dtype if type(thing) in (np.ndarray, np.longdouble, np.datetime64) else None,
    )
)
KNOWN = Leaf(lambda thing: None)  # a copy that an earlier structure's builder made

TUPLE = FixedKind(lambda thing: thing, lambda *items: items)
METHOD = FixedKind(lambda method: (method.__func__, method.__self__), MethodType)
BUILT_IN_METHOD = FixedKind(lambda method: (method.__self__, method.__name__), getattr)
SEQUENCE, DICT, INSTANCE, NAMED_TUPLE = SequenceKind(), DictKind(), InstanceKind(), NamedTupleKind()
DICT_INSTANCE = DictInstanceKind()
CLASSES, MODULE, FUNCTION, WRAPPER = ClassKind(), ModuleKind(), FunctionKind(), WrapperKind()

BY_TYPE: dict[type, Kind] = {
    tuple: TUPLE,
    list: SEQUENCE,
    collections.deque: SEQUENCE,
    dict: DICT,
    collections.OrderedDict: DICT,
    collections.defaultdict: DICT,
    set: SetKind(),
    CellType: CellKind(),
    slice: FixedKind(lambda part: (part.start, part.stop, part.step), slice),
    staticmethod: FixedKind(lambda method: [method.__func__], staticmethod),
    classmethod: FixedKind(lambda method: [method.__func__], classmethod),
    property: FixedKind(lambda each: (each.fget, each.fset, each.fdel), property),
    functools.cached_property: FixedKind(lambda each: (each.func, each.attrname), _cached_property),
    functools.partial: FixedKind(
        lambda partial: (partial.func, partial.args, partial.keywords),
        # The keywords are not filled yet.
        lambda function, args, named: (
            lambda *more, **others: function(*args, *more, **named | others)
        ),
    ),
    type(functools.cache(len)): WRAPPER,
    **dict.fromkeys([float, np.float16, np.float32, np.float64], FLOAT),
}
