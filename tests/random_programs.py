"""Seeded random NumPy functions, with awkward data and options for them."""

import math
import random
import re
import warnings
from typing import NamedTuple

import numpy as np

import clfuse as cf
from clfuse.core.options import GEMM_FORMS
from clfuse.core.tiling import STRATEGIES

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, "float16", "float32", "float64"]

# In a template, x, y and z are earlier values, and n is a number.
EXACT = """
    x+y; x-y; x*y; x+n; n-x; x*n; -x; +x; abs(x); x//y; x%y; x//n; x%n; x<y; x<=y; x>n; x>=y; x==y;
    x!=n; x&y; x|y; x^y; ~x; x<<y; x>>y; x>>n; np.where(x,y,z); np.where(x>y,x,n*n); np.sign(x);
    np.floor(x); np.ceil(x); np.trunc(x); np.round(x); np.square(x); np.isnan(x); np.isinf(x);
    np.logical_and(x,y); np.logical_or(x,y); np.logical_xor(x,y); np.logical_not(x);
    cf.cast(x,'{integer}',saturate=True); x.T; x[...,::-1]; x[1:]; x[...,None]; x[None]; x[::2];
    x[...,-1]; x.reshape(-1); x.reshape(x.shape[::-1]); np.swapaxes(x,0,-1)
"""
BOUNDED = """
    x/y; x/n; x**y; x**n; np.minimum(x,y); np.maximum(x,n); np.clip(x,y,z); np.clip(x,-2,n);
    np.sqrt(x); np.reciprocal(x); np.exp(x); np.log(x); np.log1p(x); np.expm1(x); np.sin(x);
    np.cos(x); np.tanh(x); np.round(x,1); x.astype('{dtype}'); x.astype('{dtype}');
    cf.relu(x); cf.bounded_relu(x,6); cf.leaky_relu(x,0.1); cf.soft_relu(x); cf.elu(x,0.5);
    cf.sigmoid(x); cf.swish(x); cf.hard_swish(x); cf.gelu(x); cf.erf(x)
"""
ROOTS = """
    x@y; x@y.mT; x.mT@y; x@y.T; cf.gemm(x,y.mT,z,alpha=n,beta=2); x.sum({axis}); x.mean({axis});
    x.max({axis}); x.min({axis}); x.var({axis}); cf.softmax(x); cf.log_softmax(x,0);
    cf.max_pool2d(x[None],2,1,1); cf.avg_pool2d(x[None],(2,3),2,1);
    cf.conv2d(x[None],y.mT[None],1,1); cf.depthwise_conv2d(x[None],y[...,None],1,2)
"""
EXACT, BOUNDED, ROOTS = ([t.strip() for t in text.split(";")] for text in (EXACT, BOUNDED, ROOTS))


class Case(NamedTuple):
    text: str
    arguments: list
    options: dict
    is_exact: bool  # whether the result must be bit-equal with NumPy's

    @property
    def fn(self):
        scope = {"np": np, "cf": cf}
        exec(self.text, scope)
        return scope["fn"]


def awkward_array(rng, shape, dtype, share):
    """Ordinary values, with this share of extreme ones."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        values = 3 * rng.standard_normal(shape)
        extremes = [np.nan, np.inf, -np.inf, 0.0, -0.0, info.max, info.min, info.tiny, 0.5, -1, 2]
    else:
        info = np.iinfo(dtype)
        values = rng.integers(max(info.min, -9), 10, shape)
        extremes = [info.min, info.max, info.max - 1, 0, 1, max(info.min, -1)]
    picked = rng.choice(np.array(extremes, dtype), shape)
    return np.where(rng.random(shape) < share, picked, np.asarray(values).astype(dtype))


def _arguments(pick, rng):
    full = [pick.choice([1, 2, 3, 5, 7, 9, 12, 17]) for _ in range(pick.choice([1, 2, 2, 2, 3]))]
    if pick.random() < 0.03:
        full[pick.randrange(len(full))] = 0
    usual, share = pick.choice([*DTYPES, *["float32"] * 5]), pick.choice([0, 0.05, 0.3])
    arrays = []
    for number in range(pick.randint(1, 3)):
        shape = full
        if number and pick.random() < 0.4:
            shape = [pick.choice([size, size, 1]) for size in full[pick.randint(0, len(full)) :]]
        dtype = usual if pick.random() < 0.6 else pick.choice(DTYPES)
        arrays.append(awkward_array(rng, shape, dtype, share))
    return arrays + [pick.choice([3, -1.5, 0, True])] * (pick.random() < 0.2)


def _options(pick):
    choices = {
        "tile": (pick.randint(1, 6), pick.choice([1, 2, 3, 4, 5, 7, 8, 11, 16, 19])),
        "boundary": (pick.choice(list(STRATEGIES)), pick.choice(list(STRATEGIES))),
        "work_group": (pick.randint(1, 4), pick.randint(1, 4)),
        "k0": pick.randint(1, 5),
        "gemm": pick.choice(GEMM_FORMS),
    }
    options = {name: value for name, value in choices.items() if pick.random() < 0.75}
    return options | ({"fusion": False} if pick.random() < 0.03 else {})


def random_case(seed):
    pick, rng = random.Random(seed), np.random.default_rng(seed)
    arguments = _arguments(pick, rng)
    values = {f"a{number}": value for number, value in enumerate(arguments)}
    lines = [f"def fn({', '.join(values)}):"]
    tensors = [name for name, value in values.items() if isinstance(value, np.ndarray)]
    numbers = ["2", "3", "0", "-1", "0.5", "-2.25", *(values.keys() - set(tensors))]
    # float16 is computed in float, so it need not equal NumPy's in the last place.
    is_exact, steps = pick.random() < 0.35, pick.randint(1, 7)
    while len(lines) <= steps:
        templates = EXACT if is_exact else pick.choice([EXACT, EXACT, BOUNDED, BOUNDED, ROOTS])
        names = {"x": pick.choice(tensors[-2:]), "n": pick.choice(numbers)}
        names |= {letter: pick.choice(tensors) for letter in "yz"}
        text = pick.choice(templates).format(
            dtype=pick.choice(DTYPES),
            integer=pick.choice(INTEGERS),
            axis=f"axis={pick.choice([None, 0, -1, -1, (0, -1)])},keepdims={pick.random() < 0.5}",
        )
        text = re.sub(r"\b[xyzn]\b", lambda found, names=names: names[found[0]], text)
        try:
            with warnings.catch_warnings(action="ignore"):
                value = np.asarray(eval(text, {"np": np, "cf": cf}, values))
        except (ArithmeticError, IndexError, TypeError, ValueError):
            continue  # NumPy itself refuses these operands.
        if math.prod(value.shape) <= 5000:
            tensors.append(f"v{len(lines)}")
            values[tensors[-1]] = value
            lines.append(f"    {tensors[-1]} = {text}")
    results = [tensors[-1], *pick.sample(tensors, pick.choice([0, 0, 1, 2]))]
    lines.append(f"    return {', '.join(results)},")
    is_exact &= all(values[name].dtype != np.float16 for name in tensors)
    return Case("\n".join(lines), arguments, _options(pick), is_exact)
