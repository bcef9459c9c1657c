"""Hold a jitted function to the plain one."""

import collections
import copy
import inspect

import numpy as np
import pytest

import clfuse as cf


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, np.ndarray | np.generic):
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6)
    elif isinstance(expected, dict):
        assert_same(list(got.items()), list(expected.items()))
    elif isinstance(expected, list | tuple | collections.deque):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif hasattr(expected, "__dict__") and not callable(expected):
        assert_same(vars(got), vars(expected))
    else:
        assert got == expected


def like_numpy(fn, /, *args, calls=3, **named):
    """The results, and the arguments afterwards, over several calls."""
    jitted = fn if hasattr(fn, "program") else cf.jit(fn)
    ours, theirs = copy.deepcopy((args, named)), copy.deepcopy((args, named))
    for _ in range(calls):
        assert_same(jitted(*ours[0], **ours[1]), jitted.__wrapped__(*theirs[0], **theirs[1]))
        assert_same(ours, theirs)
    return jitted


def refusal(fn, *args, at):
    """The message, which must quote the line of `fn` that has `at`. No array may have changed."""
    arrays = [x for x in args if isinstance(x, np.ndarray)]
    before = copy.deepcopy(arrays)
    with pytest.raises(cf.ClfuseError) as caught:
        cf.jit(fn)(*args)
    cause, _, place = str(caught.value).partition("\n  at ")
    assert place.startswith(inspect.getfile(fn)) and at in place
    assert_same(arrays, before)
    return cause
