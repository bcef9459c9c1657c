"""Seeded random attentions: ragged, strided, of mixed dtypes, and with values at the extremes."""

import random

import numpy as np
from random_programs import Case

from clfuse.core.tiling import STRATEGIES

FORMS = ("native", "packed", "dot", "local", "mma")
_TAILS = ["o", "o", "cf.relu(o + 1)", "o * o[..., :1], o", "o.astype('float32') - v[..., :1, :]"]
_ODD = [np.nan, np.inf, -np.inf, 0.0, 6e4, -6e4, 1e18, 1e-30]


def _operand(pick, rng, shape, dtype, share):
    order = pick.sample(range(len(shape)), len(shape)) if pick.random() < 0.4 else range(len(shape))
    steps = [pick.choice([1] * 6 + [2, -1]) for _ in shape]
    stored = [shape[axis] * abs(steps[axis]) for axis in order]
    values = rng.standard_normal(stored) * pick.choice([1, 1, 1, 5, 100])
    with np.errstate(over="ignore"):
        values = np.where(rng.random(stored) < share, rng.choice(_ODD, stored), values).astype(
            dtype
        )
    return values.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]


def _options(pick, form):
    choices = {
        "tile": (pick.randint(1, 6), pick.choice([1, 3, 4, 8, 11, 16, 19])),
        "boundary": (pick.choice(list(STRATEGIES)), pick.choice(list(STRATEGIES))),
        "k0": pick.randint(1, 8),
    }
    if form == "mma":  # Its three sizes hang together.
        columns = pick.choice([2, 4, 8])
        tile = pick.choice([1, 2]) * columns // 2, pick.choice([16, 32]) // columns
        block = {"tile": tile, "work_group": (pick.choice([32, 64]) // columns, columns)}
        return {**choices, **block, "gemm": form, "k0": pick.randint(1, 2)}
    if form in ("native", "local"):
        choices["work_group"] = (pick.randint(1, 4), pick.randint(1, 3))
    else:
        choices |= {"v0": pick.randint(1, 4), "h0": pick.randint(1, 5)}
    return {"gemm": form} | {name: x for name, x in choices.items() if pick.random() < 0.6}


def random_attention(seed):
    pick, rng = random.Random(seed), np.random.default_rng(seed)
    queries, keys = (pick.choice([1, 2, 5, 9, 16, 21, 37, 70]) for _ in range(2))
    depth, width = (pick.choice([1, 3, 4, 8, 17, 20]) for _ in range(2))
    heads = pick.choice([(), (), (2,), (2, 2)])
    form = FORMS[seed % len(FORMS)]
    dtypes = ["float16"] if form == "mma" else ["float32"] * 4 + ["float16"] * 2 + ["float64"]
    dtype = pick.choice(dtypes)
    arguments = [
        _operand(
            pick,
            rng,
            (*(pick.choice([n, n, 1]) for n in heads[pick.random() < 0.2 :]), *own),
            dtype if pick.random() < 0.9 else dtypes[0],
            pick.choice([0, 0, 0.02]),
        )
        for own in [(queries, depth), (keys, depth), (keys, width)]
    ]
    scale = pick.choice([None, None, 1, -0.3, "scale"])
    operands = pick.choice(["q, k, v"] * 3 + ["q * 1.1, np.tanh(k), v / 3"])
    lines = [
        f"def fn(q, k, v{', scale' * (scale == 'scale')}):",
        f"o = cf.attention({operands}, causal={pick.random() < 0.5}, scale={scale})",
        f"return {pick.choice(_TAILS)},",
    ]
    arguments += [0.7] * (scale == "scale")
    return Case("\n    ".join(lines), arguments, _options(pick, form), is_exact=False)
