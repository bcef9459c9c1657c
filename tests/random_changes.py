"""Seeded random NumPy functions that change arrays, view them, and move their cells about.

Every value that is used again is a small whole number, so any order of arithmetic gives NumPy's.
"""

import random
import re
import warnings
from typing import NamedTuple

import numpy as np

from clfuse.core.tiling import STRATEGIES

DTYPES = ["bool", "int8", "uint16", "int32", "int64", "float16", *["float32", "float64"] * 3]
_LARGEST, _MOST_CELLS = 100, 5000

# In a template, x is an earlier value, and t a part of it. y and z broadcast to t, often from cells
# that overlap it, and w has its shape. m is a mask of t's shape, and r one of its rows. u is any
# earlier value, and n a number. The statements may make a new value, v.
WRITES = """
    t[...] = y; {t} = y; {t} = y; {t} = y + z; {t} = y * n - z; {t} = n; {t} += y; {t} += y;
    {t} -= n; {t} *= y; {t} //= 2; {t} %= 3; {t} **= 2; {t} |= y; {t} = np.maximum(t, y);
    {t} = y then {t} += z; {t} = y then {t} = z; {t} = w.sum(); {t} = w.max(0); {t} = w[::-1];
    {t} = [y.sum(), n, z.max()]; {t}, v = y, t.copy(); t.fill(n); t.fill(y.sum()); x.fill(n);
    x += n; x *= x; x -= x[0]; x += x.T; x[...] = x[::-1]; x[0], x[-1] = x[-1], x[0];
    x[0], x[-1] = x[-1].copy(), x[0].copy(); x @= np.sign(x.mT @ x); x.reshape(-1)[1::2] = n;
    x.ravel()[:3] += 1; x.T.reshape(-1)[-1] = n; x.flat[1::3] = n; x.flat[::2] += 1;
    np.add(y, z, out=t); np.negative(t, t); np.multiply(y, n, out=t, casting='unsafe');
    np.subtract(y, z, out=t, where=m); np.add(w, y, out=t, dtype='{dtype}', casting='unsafe');
    np.clip(w, -2, n, out=t); np.matmul(w, np.sign(w.T @ w), out=t); np.cumsum(w[:], -1, out=t);
    np.sum(np.stack([w, t]), 0, out=t); np.copyto(t, y); np.copyto(t, n, where=m);
    np.copyto(t, y, 'unsafe', m); np.putmask(t, m, w); np.putmask(t, m, [1, 0]);
    np.fill_diagonal(t, n); np.fill_diagonal(x, [2, 3], wrap=True); np.fill_diagonal(t, w[0])
"""
LOOPS = """
    for i in range(1, len(x)): x[i] += x[i - 1]; for i in range(len(t)): t[i] = w[-1 - i] - i;
    for i in range(x.shape[-1]): x[..., i] -= x[..., :i].sum(-1).astype(x.dtype);
    for row in t: row += 1; for _ in range(4): x[1:-1] = x[2:] - x[:-2];
    for i in range(min(x.shape)): x[i, i:] = x[i:, i].max();
    for i in range(len(t)): t[i] = np.sign(w[i]) @ np.sign(w[0]);
    v = np.empty(t.shape, t.dtype) then v[:1] = w[:1] then v[1:] = t[:-1];
    v = np.zeros_like(t) then v[1:-1] += w[2:];
    v = np.empty_like(w) then v[::2] = n then v[1::2] = 1;
    v = np.ones(t.shape) then for i in range(len(v)): v[i] *= w[i]
"""
PICKS = """
    t[m] = n; t[m] += 1; t[m] = w[m]; t[m] = w[m] * 2 - t[m]; t[t > n] = np.abs(w[t > n]); t[r] = n;
    t[r] = w[0]; t[r] -= w[r]; t[r, -1] = w[r][:, 0]; t[..., m[0]] = n; t[~m] *= y.max();
    t[r] = w[r] - w[r].max(1, keepdims=True); t[m] = np.where(w[m] > 0, t[m], n); v = w[m].sum();
    v = w[r].sum(axis=0); v = w[m].max(initial=0); v = (w[m] > 0).any(); v = w[w >= w.max()].min();
    t[[0, -1]] = n; t[[0, -1]] = t[[-1, 0]]; t[{ids}] = n; t[{ids}] += 1;
    t[..., {ids}] = w[..., {ids}]; t[np.arange(len(t)), w.argmax(1).reshape(len(t))] -= 1;
    t[w.reshape(len(w), -1).sum(1).argmax()] = n; t[np.arange(len(t)) % 2 == 0] += 1;
    t[w.argmax() % len(t)] += 1; np.place(t, m, [1, 2]); np.put(t, {ids}, n);
    np.put_along_axis(t, w.argmin(0, keepdims=True), n, 0); t[np.eye(*t.shape, dtype=bool)] = n;
    v = x[{ids}]; v = x[..., {ids}]; v = x[u.astype(int) % len(x)].copy(); v = x[{ids}, {ids}];
    v = np.take(x, {ids}, -1); v = np.take_along_axis(t, w.argmin(0, keepdims=True), 0)
"""
VIEWS = """
    v = t; v = t; v = t; v = x.T; v = t.T; v = x.reshape(-1); v = t.reshape(-1); v = t.ravel();
    v = x.ravel('F'); v = np.asfortranarray(x).ravel('K'); v = t.view();
    v = t.reshape(t.shape[::-1]); v = np.moveaxis(x, 0, -1); v = np.squeeze(t);
    v = np.broadcast_to(y, t.shape); v = np.flip(t); v = np.diagonal(x); v = np.rot90(x);
    v = np.split(x, [1])[1]; v = np.asarray(x); v = np.atleast_2d(t);
    v = x.astype(x.dtype, copy=False); v = np.ascontiguousarray(t); v = t.copy(); v = np.copy(t);
    v = np.array(t); v = t.flatten(); v = x.copy(order='F'); v = t.astype('{dtype}');
    v = np.full_like(t, n); v = np.einsum('ij->ji', x)
"""
STEPS = """
    v = t + y; v = t * n; v = x.T - 1; v = np.where(m, y, z); v = t > y; v = np.fmax(t, y);
    v = np.pad(t, 1); v = np.pad(x, (2, 1), '{mode}'); v = np.roll(t, {shift}, {axis});
    v = np.concatenate([t, w], {axis}); v = np.stack([t, w], -1); v = np.hstack([t, w]);
    v = np.vstack([w, t]); v = np.tile(t, 2); v = np.repeat(t, 2, {axis}); v = np.diff(t, axis=0);
    v = np.tril(x); v = np.triu(t, 1); v = np.diag(t); v = t + np.arange(t.shape[-1]);
    v = x * np.tri(*x.shape[-2:]); v = x + np.eye(*x.shape[-2:], dtype=int); v = t.sum({axis});
    v = t.max({axis}); v = t.argmax({axis}); v = x.argmin({axis}); v = t.any({axis});
    v = x.all({axis}); v = np.sign(t).prod({axis}); v = t.cumsum({axis});
    v = np.count_nonzero(t, {axis}); v = np.trace(x); v = np.outer(t, u); v = np.add.outer(t, u);
    v = np.maximum.reduce(t); v = t @ w.T; v = np.tensordot(t, w, (0, 0)); v = np.dot(w.T, t);
    v = np.einsum('ij,kj->ki', t, w); v = np.einsum('...i,...i', t, w); v = np.einsum('ii', x);
    v = np.isfinite(t); v = np.fmod(t, 3); v = np.copysign(t, y); v = np.linalg.norm(t, 1)
"""
# These round, so they are only returned.
ROUNDED = """
    v = t.mean({axis}); v = w[r].mean(axis=0); v = w[m].std(); v = np.linalg.norm(t); v = t / 3;
    v = np.hypot(t, y); v = np.arctan2(t + 0.5, y); v = np.log2(np.abs(t) + 1.5); v = np.tanh(t)
"""
WRITES, LOOPS, PICKS, VIEWS, STEPS, ROUNDED = (
    [t.strip() for t in text.split(";")] for text in (WRITES, LOOPS, PICKS, VIEWS, STEPS, ROUNDED)
)
# How the caller holds an argument, a, given its values and the argument before it, b.
HELD = ["a"] * 8 + [
    "np.asfortranarray(a)",
    "np.repeat(a, 2, -1)[..., ::2]",
    "a[::-1].copy()[::-1]",
    "np.pad(a, 1)[(slice(1, -1),) * a.ndim]",
    "np.broadcast_to(a, a.shape)",
    "a.astype(a.dtype.newbyteorder())",
]
SHARED = ["b", "b[...]", "b[1:]", "b[::-1]", "b.T", "b[..., ::2]", "b[0, ...]"]


class Case(NamedTuple):
    text: str
    values: list
    held: list
    options: dict
    rounded: list  # for each result, whether it may differ from NumPy's by rounding

    @property
    def fn(self):
        scope = {"np": np}
        exec(self.text, scope)
        return scope["fn"]

    def arguments(self):
        """New ones each time. The last is a float."""
        found = []
        for values, how in zip(self.values, self.held, strict=True):
            found.append(eval(how, {"np": np, "a": values.copy(), "b": found and found[-1]}))
        return [*found, 2.0]


def _options(pick):
    choices = {
        "tile": (pick.randint(1, 4), pick.choice([1, 2, 3, 4, 8])),
        "boundary": pick.choice(list(STRATEGIES)),
        "work_group": (pick.randint(1, 3), pick.randint(1, 3)),
    }
    options = {name: value for name, value in choices.items() if pick.random() < 0.5}
    return options | ({"fusion": False} if pick.random() < 0.03 else {})


def _span(pick, size, length):
    """A slice of this length."""
    if length == size and pick.random() < 0.8:
        return ":"
    step = pick.choice([n for n in (1, 1, 1, 1, 2, 3) if (length - 1) * n < size] or [1])
    start = pick.randint(0, size - max((length - 1) * step + 1, 0)) if length else 0
    stop = start + max((length - 1) * step + 1, 0)
    if length and pick.random() < 0.2:
        return f"{stop - 1}:{start - 1 if start else ''}:-{step}"
    return f"{start}:{stop}" + f":{step}" * (step > 1)


def _key(pick, shape):
    parts = [
        str(pick.randrange(-size, size))
        if size and pick.random() < 0.25
        else _span(pick, size, pick.choice([size, size, max(size - 1, 0), pick.randint(0, size)]))
        for size in shape[: pick.randint(1, len(shape) + 1)]
    ]
    return ", ".join(parts + pick.choice([[], [], [], [], [], ["..."], ["None"]])) or "..."


def _fitting(pick, values, shape, is_exact, otherwise):
    """Cells of an earlier value that have this shape, or else broadcast to it."""
    for name in pick.sample(list(values), len(values)):
        own, wanted = np.shape(values[name]), list(shape)
        if pick.random() < 0.2 and len(own) > 1:
            name, own = f"{name}.T", own[::-1]
        if not is_exact and pick.random() < 0.3:
            wanted = [pick.choice([n, n, 1]) for n in wanted[pick.randint(0, len(wanted)) :]]
        extra = len(own) - len(wanted)
        if extra >= 0 and all(
            a >= max(b, 1) for a, b in zip(own, [1] * extra + wanted, strict=True)
        ):
            parts = [str(pick.randrange(size)) for size in own[:extra]]
            parts += map(_span, [pick] * len(wanted), own[extra:], wanted)
            return f"{name}[{', '.join(parts)}]" if parts else name
    return otherwise


def _statement(pick, template, values, new):
    name = pick.choice([*values, *list(values)[-2:]])
    shape = np.shape(values[name])
    part = f"{name}[{_key(pick, shape)}]" if pick.random() < 0.8 else f"{name}[...]"
    own = eval(part, {}, values).shape
    if "copyto" in template and not values[name].flags.writeable:
        return ["pass"]  # NumPy does not always mind.
    names = {"x": name, "t": part, "v": new, "u": pick.choice(list(values))}
    names |= {letter: _fitting(pick, values, own, letter == "w", part) for letter in "yzw"}
    names["n"] = pick.choice(["0", "1", "2", "3", "-1", "2.0", "True", "s", "np.int8(2)"])
    names["m"] = f"({_fitting(pick, values, own, True, part)} > {pick.choice([0, 1, 's'])})"
    names["r"] = f"({_fitting(pick, values, own[:1], True, part)} > 0)"
    text = template.format(
        t="t",
        dtype=pick.choice(DTYPES),
        axis=pick.choice([None, 0, -1, -1]),
        shift=pick.choice([1, -1, 2, 9]),
        mode=pick.choice(["edge", "wrap", "reflect"]),
        ids=[pick.randint(-2, 1) for _ in range(pick.randint(1, 4))],
    )
    text = re.sub(r"\b[mnrtuvwxyz]\b", lambda found: names[found[0]], text)
    return text.split(" then ")


def _is_small(x):
    x = np.asarray(x)
    return x.size <= _MOST_CELLS and x.ndim <= 4 and (np.abs(x.astype(float)) <= _LARGEST).all()


def _run(case, names, lines):
    """The values after these lines, or None if NumPy refuses them."""
    scope = dict(zip([*names, "s"], case.arguments(), strict=True)) | {"np": np}
    try:
        with warnings.catch_warnings(action="error"):
            exec("\n".join(lines), scope)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, Warning):
        return None
    return {name: x for name, x in scope.items() if re.fullmatch(r"[av]\d+", name)}


def random_case(seed):
    pick, rng = random.Random(seed), np.random.default_rng(seed)
    full = [pick.choice([2, 3, 4, 5, 5, 7, 9]) for _ in range(pick.choice([1, 2, 2, 2, 3]))]
    full = [pick.choice([n, 17, 33, 48]) for n in full] if pick.random() < 0.08 else full
    full = [full[0]] * len(full) if pick.random() < 0.3 else full
    usual, names = pick.choice(DTYPES), [f"a{n}" for n in range(pick.randint(1, 3))]
    case = Case("", [], [], _options(pick), [])
    for name in names:
        dtype = np.dtype(usual if pick.random() < 0.7 else pick.choice(DTYPES))
        shape = [min(n, 5) for n in full] if len(full) > 2 else full
        case.values.append(
            rng.integers(-3 * (dtype.kind in "if"), 4 - 2 * (dtype.kind == "b"), shape).astype(
                dtype
            )
        )
        is_shared = name != "a0" and case.held[-1] in HELD and pick.random() < 0.25
        case.held.append(pick.choice(SHARED if is_shared else HELD))
    values, lines, rounded = _run(case, names, []), [], {}
    for number in range(pick.randint(2, 8)):
        kind = pick.choice([WRITES] * 5 + [VIEWS, STEPS, PICKS] * 3 + [LOOPS, ROUNDED])
        template = pick.choice(kind)
        for _ in range(12):
            more = _statement(pick, template, values, f"v{number}")
            found = _run(case, names, lines + more)
            if found and all(map(_is_small, found.values())):
                rounded |= {f"v{number}": True} if kind is ROUNDED else {}
                values = {name: x for name, x in found.items() if name not in rounded}
                lines += more
                break
    results = [name for name in values if name not in names and pick.random() < 0.8]
    case.rounded.extend([False] * len(results) + [True] * len(rounded))
    lines.append(f"return [{', '.join([*results, *rounded])}]")
    return case._replace(text="\n    ".join([f"def fn({', '.join(names)}, s):", *lines]))
