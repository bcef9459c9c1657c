"""Seeded random float16 products and convolutions for gemm="mma", which takes few of the options
that `random_programs` picks."""

import random
import warnings

import numpy as np
from random_programs import BOUNDED, EXACT, Case, awkward_array

import clfuse as cf
from clfuse.core.tiling import STRATEGIES

# Each has the shapes of its arguments, in terms of the sizes m, n and k.
PRODUCTS = {
    "a @ b": ["mk kn", "2mk kn", "mk 3kn", "21mk 3kn", "k kn", "mk k"],
    "a @ b.mT": ["mk nk", "2mk 2nk"],
    "a.mT @ b": ["km kn", "2km kn"],
    "a.T @ b.T": ["km nk"],
    "a.T @ a + b": ["km m"],
    "a[..., ::-1] @ b[:, ::2]": ["mk kn"],
    "a[:, 1:] @ b[:-1]": ["mk kn"],
    "cf.conv2d(a, b, {sliding})": ["2hwc 33cn", "1hwc 23cn", "1hwc 11cn"],
}
BLOCKS = [
    {},
    {"tile": (2, 4), "work_group": (8, 4)},
    {"tile": (4, 4), "work_group": (8, 8)},
    {"tile": (16, 1), "work_group": (2, 16)},
    {"tile": (1, 16), "work_group": (32, 4)},
    {"tile": (8, 8), "work_group": (4, 8)},
]
_TAILS = [each for each in (*EXACT, *BOUNDED) if "{" not in each]


def _tail(pick, values):
    """One more line, which NumPy takes."""
    while True:
        line = f"x = {pick.choice(_TAILS)}"
        try:
            exec(line, {"np": np, "cf": cf}, values)
        except (ArithmeticError, TypeError, ValueError):
            continue
        return line


def random_product(seed):
    pick, rng = random.Random(seed), np.random.default_rng(seed)
    template = list(PRODUCTS)[seed % len(PRODUCTS)]
    sizes = {letter: pick.choice([2, 7, 16, 24, 33, 40, 64, 75]) for letter in "mnk"}
    sizes |= {"h": pick.randint(5, 9), "w": pick.randint(5, 9), "c": pick.choice([3, 8, 12, 32])}
    shapes = [
        [sizes.get(n) or int(n) for n in own] for own in pick.choice(PRODUCTS[template]).split()
    ]
    share = pick.choice([0, 0, 0.003])
    a, b = (awkward_array(rng, shape, np.float16, share) for shape in shapes)
    sliding = f"{pick.randint(1, 2)}, {pick.randint(0, 2)}, {pick.choice([1, 1, 2])}"
    lines, values = [f"x = {template.format(sliding=sliding)}", "n = 2"], {"a": a, "b": b}
    with warnings.catch_warnings(action="ignore"):
        exec("; ".join(lines), {"cf": cf}, values)
        shape = values["x"].shape
        y = values["y"] = awkward_array(rng, shape[-1:], np.float16, share)
        z = values["z"] = awkward_array(rng, shape, pick.choice(["float16", "float32"]), share)
        lines += [_tail(pick, values) for _ in range(pick.randint(0, 2))]
    options = {
        "gemm": pick.choice(["mma", "mma", "mma", "mma_unswizzled"]),
        "boundary": pick.choice([None, (pick.choice(STRATEGIES), pick.choice(STRATEGIES))]),
        "k0": pick.choice([None, 16, 32, 64]),
        **pick.choice(BLOCKS),
    }
    text = "\n    ".join(["def fn(a, b, y, z):", *lines, "return x,"])
    return Case(text, [a, b, y, z], options, is_exact=False)
