"""Seeded random layers, large and lopsided enough that the default schedules change form."""

import math
import random

import numpy as np
from random_programs import Case

from clfuse.core.tiling import STRATEGIES

# Each has the shapes of its arguments, in terms of the sizes m, n and k.
LAYERS = {
    "x.{reduce}({axis})": ["mn", "mnk"],
    "(x * y).{reduce}({axis})": ["mn mn", "mnk k"],
    "x.var({axis})": ["mn", "mnk"],
    "cf.softmax(x, {one_axis})": ["mn", "mnk"],
    "cf.log_softmax(x * y)": ["mn n"],
    "(x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-3) * y": ["mn n"],
    "x / np.sqrt((x * x).mean((1, 2), keepdims=True) + 1)": ["mnk"],
    "np.log(np.exp(x - x.max(-1, keepdims=True)).sum(-1)) + x.max(-1)": ["mn", "mnk"],
    "x @ y": ["mk kn", "mk k", "k kn", "mnk k", "3mk kn", "2mk 2kn"],
    "x @ y.mT": ["mk nk", "1k nk", "3mk 3nk"],
    "x.T @ y": ["km kn", "km k"],
    "x.T @ x": ["km"],
    "x.T + y": ["nm mn", "knm mnk"],
    "np.moveaxis(x, 1, -1).copy()": ["mnk", "2mnk"],
    "x[2:, 1:] - x[:-2, :-1]": ["mn"],
    "cf.conv2d(x, y, {stride}, 1)": ["1hwk 33kn", "3hwk 33kn", "2hw3 773n", "1hwk 11kn"],
    "cf.max_pool2d(x, 3, {stride}, 1)": ["2hwk"],
    "cf.attention(x / 4, y / 4, y / 2)": ["mk nk", "3mk 3nk", "31k 3nk"],
    "cf.attention(x / 4, y / 4, y / 2, causal=True)": ["mk nk", "2mk nk"],
}
TAILS = ["v", "v", "cf.relu(v + 1)", "cf.gelu(v)", "np.tanh(v / 9), v", "v.astype('float64')"]
_MOST_CELLS, _MOST_TERMS = 2**20, 2**25


def _shapes(pick, pattern):
    while True:
        sizes = {letter: round(2 ** pick.uniform(0, 17)) for letter in "mnk"}
        sizes |= {letter: pick.randint(5, 40) for letter in "hw"}
        if pick.random() < 0.3:
            sizes = {letter: 2 ** round(math.log2(size)) for letter, size in sizes.items()}
        shapes = [[sizes.get(letter) or int(letter) for letter in own] for own in pattern.split()]
        terms = math.prod(sizes[letter] for letter in sizes if letter in pattern)
        if 2**14 <= terms <= _MOST_TERMS // (8 if "h" in pattern else 1) and all(
            math.prod(shape) <= _MOST_CELLS for shape in shapes
        ):
            return shapes


def random_layer(seed):
    pick, rng = random.Random(seed), np.random.default_rng(seed)
    template = list(LAYERS)[seed % len(LAYERS)]
    dtype = pick.choice(["float32"] * 6 + ["float16", "float64", "int32"])
    while True:
        shapes = _shapes(pick, pick.choice(LAYERS[template]))
        if template != "x.T @ x" or math.prod(shapes[0]) * shapes[0][1] <= _MOST_TERMS:
            break
    arguments = [(2 * rng.standard_normal(shape)).astype(dtype) for shape in shapes]
    axis = pick.choice([None, 0, 1, -1, (0, -1)])
    text = template.format(
        reduce=pick.choice(["sum", "mean", "max", "min"]),
        axis=f"axis={axis}, keepdims={pick.random() < 0.5}",
        one_axis=pick.choice([-1, -1, 0, 1]),
        stride=pick.randint(1, 2),
    )
    lines = [f"def fn({', '.join('xy'[: len(shapes)])}):"]
    if pick.random() < 0.15:
        lines.append("x = x[..., ::-1]")
    lines += [f"v = {text}", f"return {pick.choice(TAILS)},"]
    options = {"boundary": pick.choice(list(STRATEGIES))} if pick.random() < 0.3 else {}
    return Case("\n    ".join(lines), arguments, options, is_exact=False)
