"""No name that a user chooses collides with one of clfuse's."""

import keyword
import re

import numpy as np
import pytest
from support import small_integers

import clfuse as cf
from clfuse.program import plan_of


def test_a_scalar_may_have_a_temporarys_name():
    x = np.ones(2**20, np.float32)
    assert cf.fuse(lambda x, parts: x.sum() / parts, x, 4.0)(x, 4.0) == 2**18
    assert cf.fuse(lambda x, parts: x.sum(), x, 4.0)(x, 4.0) == 2**20


def with_names(names):
    """A function that also adds a parameter of each of these names."""
    scope = {"np": np, "cf": cf}
    body = "cf.softmax(np.sin(a @ b * (s + 1))).astype('f2') * 2 + a.sum(0).max()"
    exec(f"def fn(a, b, s, {', '.join(names)}): return sum([{', '.join(names)}], {body})", scope)
    return scope["fn"]


@pytest.mark.parametrize("value", [1.0, np.ones(1, np.float16)], ids=["scalar", "array"])
def test_parameters_may_have_every_name_that_the_program_uses(value):
    options = {"gemm": "reshaped", "boundary": "pad", "tile": (2, 2)}
    args = *small_integers((3, 5), (5, 3)), 0.5
    plain = cf.fuse(with_names([]), *args, **options)
    code = re.sub("//.*", "", plain.source)
    words = {*re.findall(r"\b[A-Za-z]\w*", code), *plan_of(plain).tensors} - {"a", "b", "s"}
    names = sorted(word for word in words if not keyword.iskeyword(word))
    args = *args, *[value] * len(names)
    fn = with_names(names)
    np.testing.assert_allclose(cf.fuse(fn, *args, **options)(*args), fn(*args), rtol=1e-3)
