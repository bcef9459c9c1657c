"""Seeded functions that pad, roll, join and gather, each step on what the last ones gave."""

import numpy as np

DTYPES = ["f4", "f4", "f8", "i4", "i8", "u1", "i2", "f2", "?"]
_MAX_CELLS = 4000


def _slice(rng, size):
    start, stop = sorted(rng.integers(0, size + 1, 2).tolist())
    options = [(None, None), (1, None), (None, -1), (start, stop), (None, None, -1), (1, None, 2)]
    return slice(*options[rng.integers(len(options))])


def _constant_indices(rng, size, shape):
    regular = np.arange(np.prod(shape, dtype=int)).reshape(shape) * rng.integers(-2, 3) + 1
    found = regular % size if rng.random() < 0.4 else rng.integers(-size, size, shape)
    return found.tolist() if rng.random() < 0.3 else found.astype(rng.choice(["i8", "i4"]))


def _key(rng, shape, new_indices):
    """Index arrays, ints, slices, None and ... in any order."""
    common = tuple(rng.integers(1, 7, rng.integers(0, 3)).tolist())
    parts = []
    for size in shape[: rng.integers(1, len(shape) + 1)]:
        own = tuple(n if rng.random() < 0.7 else 1 for n in common[rng.integers(2) :])
        kind = rng.choice(["given", "given", "constant", "int", "slice", "slice"])
        if kind == "slice" or not size:
            parts.append(repr(_slice(rng, size)))
        elif kind == "given":
            parts.append(new_indices(size, own))
        elif kind == "constant":
            found = _constant_indices(rng, size, own)
            parts.append(f"np.{found!r}" if isinstance(found, np.ndarray) else repr(found))
        else:
            parts.append(str(rng.integers(-size, size)))
        if rng.random() < 0.1:
            parts.append("None")
    if len(parts) - parts.count("None") == len(shape) and rng.random() < 0.2:
        parts.insert(rng.integers(len(parts) + 1), "...")
    return ", ".join(parts).replace("dtype=int", "dtype=np.int")


def _step(rng, x, shape, new_array, new_indices):
    """The text of one call on the variable `x`."""
    rank = len(shape)
    axis, k = int(rng.integers(-rank, rank)), int(rng.integers(-3, 4))
    widths = rng.integers(0, rng.choice([2, 4, 20]), (rank, 2)).tolist()
    longer = list(shape)
    longer[axis] = int(rng.choice([0, 1, 3, 20]))
    size, mode = shape[axis], rng.choice(["edge", "reflect", "symmetric", "wrap"])
    steps = [
        lambda: f"np.pad({x}, {widths}, '{mode}')",
        lambda: f"np.pad({x}, {widths}, '{mode}')",
        lambda: f"np.pad({x}, {widths}, constant_values={rng.integers(0, 9, (rank, 2)).tolist()})",
        lambda: f"np.roll({x}, {rng.integers(-30, 30)}, {rng.choice([axis, None])})",
        lambda: f"np.roll({x}, ({k}, 1), ({axis}, -1))",
        lambda: f"np.concatenate([{x}, {new_array(longer)}, {x}][{rng.integers(2)}:], {axis})",
        lambda: f"np.stack([{x}, {new_array(shape)}], {rng.integers(-rank - 1, rank + 1)})",
        lambda: f"np.{rng.choice(['hstack', 'vstack', 'dstack', 'column_stack'])}(({x}, {x}))",
        lambda: f"np.append({x}, {new_array((3,))})",
        lambda: f"np.tile({x}, {rng.integers(1, 4, rng.integers(1, 4)).tolist()})",
        lambda: f"np.repeat({x}, {abs(k)}, {rng.choice([axis, None])})",
        lambda: f"np.repeat({x}, {rng.integers(0, 3, size).tolist()}, {axis})",
        lambda: f"np.diff({x}, {abs(k)}, {axis}{rng.choice(['', f', prepend={x}', ', append=1'])})",
        lambda: f"np.{rng.choice(['tril', 'triu', 'diag', 'diagonal', 'rot90'])}({x}, {k})",
        lambda: f"np.flip({x}, {rng.choice([axis, None])})",
        lambda: f"np.array_split({x}, 2, {axis})[{rng.integers(2)}]",
        lambda: f"np.lib.stride_tricks.sliding_window_view({x}, 2, {axis})",
        lambda: f"{x}[{', '.join(repr(_slice(rng, n)) for n in shape)}]",
        lambda: f"{x}[{', '.join(repr(_slice(rng, n)) for n in shape)}]",
        lambda: f"{x}.transpose({rng.permutation(rank).tolist()})",
        lambda: f"{x}.reshape({rng.choice([1, 2, 3])}, -1)",
        lambda: f"{x}[{_key(rng, shape, new_indices)}]",
        lambda: f"{x}[{_key(rng, shape, new_indices)}]",
        lambda: f"{x}[{_key(rng, shape, new_indices)}]",
        lambda: f"np.take({x}, {new_indices(size, (5,))} // 2, {axis})",
        lambda: f"np.take({x}, {new_indices(99, (2, 17))}, mode='{rng.choice(['wrap', 'clip'])}')",
        lambda: f"np.take_along_axis({x}, {new_indices(size, tuple(longer))}, {axis})",
        lambda: f"{x} + {new_array(shape[-1:])}",
        lambda: f"np.maximum({x}, np.roll({x}, 1, {axis}))",
        lambda: f"{x}.max({rng.choice([axis, None])}, keepdims=True)",
        lambda: f"np.minimum({x}, {x}.max(-1, keepdims=True))",
    ]
    return steps[rng.integers(len(steps))]()


def random_moves(seed):
    """A function, its arguments, and its text. Its values are small, so every result is exact."""
    rng, arguments, lines = np.random.default_rng(seed), {}, []
    dtype = rng.choice(DTYPES)

    def named(array):
        arguments[name := f"a{len(arguments)}"] = array
        return name

    def new_array(shape):
        own = dtype if rng.random() < 0.85 else rng.choice(DTYPES)
        return named(rng.integers(0, 2 if own == "?" else 50, shape).astype(own))

    def new_indices(size, shape):
        own = np.dtype(rng.choice(["i8", "i8", "i4", "i1", "u1", "u4", "u8"]))
        size = min(max(size, 1), 127)
        return named(rng.integers(-size * (own.kind == "i"), size, shape, own))

    rank = rng.choice([1, 2, 2, 2, 3])
    shape = [*rng.integers(1, 7, rank - 1).tolist(), int(rng.choice([1, 2, 3, 5, 16, 19, 37]))]
    name = new_array(shape)
    values, wanted = {}, rng.integers(1, 5)
    for _ in range(40):
        known, last = dict(arguments), (values | arguments)[name]
        if len(lines) == wanted or not last.ndim:
            break
        try:
            text = _step(rng, name, last.shape, new_array, new_indices)
            result = eval(text, {"np": np, **values, **arguments})
        except (ValueError, IndexError):
            result = None
        if result is None or result.size > _MAX_CELLS or result.ndim > 5:
            arguments = known
            continue
        values[name := f"v{len(lines)}"] = result
        lines.append(f"    {name} = {text}\n")
    text = f"def moved({', '.join(arguments)}):\n{''.join(lines)}    return {name}\n"
    exec(text, scope := {"np": np})
    return scope["moved"], list(arguments.values()), text
