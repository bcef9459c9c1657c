"""The quick test of a call agrees with taking it apart."""

import collections
import functools
import itertools
import types

import numpy as np

from clfuse.jitting.call import Invocation
from clfuse.jitting.recognise import recogniser
from clfuse.jitting.structure import take_apart

Pair = collections.namedtuple("Pair", "a b")
NAMES = frozenset(["rate"])


class Box:
    rate = 2

    def __init__(self, **entries):
        vars(self).update(entries)


def function(text, **scope):
    return eval(text, scope)


def closure(value):
    return lambda: value


def test_it_accepts_just_the_calls_with_the_same_rows():
    x, y, scope = np.ones((2, 3)), np.ones((2, 3)), {"k": 1}
    same_code = eval("lambda a=1: k + abs(a)", scope)
    other_default = types.FunctionType(same_code.__code__, scope, argdefs=(2,))
    values = [
        *(1, True, 1.0, 2.0, "1", None, np.int8(1), np.int8(2), np.float32(1), np.dtype("f4")),
        *(x, x.T, x.T.copy().T, x.astype("f4"), x.astype(complex), np.broadcast_to(x, (2, 3))),
        *((x, x), (x, y), [x, y], [x], (), Pair(x, y), Pair(x, x), collections.deque([x])),
        *({"a": x}, {"b": x}, {"a": x, "b": 1}, {"b": 1, "a": x}, {1: x}, {True: x}, {1}, {True}),
        *(Box(), Box(u=x), Box(u=y), Box(v=x), Box(u=1), Box, Pair, types.SimpleNamespace(u=x)),
        *(same_code, other_default, function("lambda a=1: k + abs(a)", k=1, abs=np.abs)),
        *(closure(1), closure(2), closure(x), closure(y), np.sin, np.cos, np, itertools),
        *(functools.partial(closure, 1), functools.partial(closure, 2), slice(1), slice(2)),
    ]
    tables = [take_apart({0: value}, NAMES, "") for value in values]
    for rows, things in tables:
        recognise = recogniser(Invocation(rows, NAMES, "", None), things)
        for other_rows, others in tables:
            found = recognise(others[0])
            assert (found is not None) == (rows == other_rows)
            arrays = [n for n, thing in enumerate(found or ()) if isinstance(thing, np.ndarray)]
            assert all(found[n] is others[n] for n in arrays)


def test_it_sees_names_that_come_and_go(monkeypatch):
    fn = function("lambda: abs(k)", k=1)
    changes = [
        lambda patch: patch.setitem(fn.__globals__, "abs", np.abs),
        lambda patch: patch.delitem(fn.__globals__, "k"),
        lambda patch: patch.setattr(fn, "__defaults__", (1,)),
        lambda patch: patch.setattr(fn, "__code__", closure.__code__),
        lambda patch: patch.setattr(Box, "rate", 3),
        lambda patch: patch.delattr(Box, "rate"),
    ]
    for change in changes:
        rows, things = take_apart(first := {0: fn, 1: Box()}, NAMES, "")
        recognise = recogniser(Invocation(rows, NAMES, "", None), things)
        assert recognise(first)
        with monkeypatch.context() as patch:
            change(patch)
            assert recognise(first) is None
