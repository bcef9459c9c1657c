"""Seeded random NumPy functions, with awkward data and options for them."""

import math
import random
import re
import warnings
from typing import NamedTuple

import numpy as np
from support import GENERAL_FORMS

import clfuse as cf
from clfuse.core.tiling import STRATEGIES

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, "float16", "float32", "float64"]

# In a template, x, y and z are earlier values, n is a number, and w a new argument that fits.
EXACT = """
    x+y; x-y; x*y; x+n; n-x; x*n; -x; +x; abs(x); x//y; x%y; x//n; x%n; x<y; x<=y; x>n; x>=y; x==y;
    x!=n; x&y; x|y; x^y; ~x; x<<y; x>>y; x>>n; np.where(x,y,z); np.where(x>y,x,n*n); np.sign(x);
    np.floor(x); np.ceil(x); np.trunc(x); np.round(x); np.square(x); np.isnan(x); np.isinf(x);
    np.logical_and(x,y); np.logical_or(x,y); np.logical_xor(x,y); np.logical_not(x);
    cf.cast(x,'{integer}',saturate=True); np.fmod(x,y); np.gcd(x,y); np.lcm(x,y); np.isfinite(x);
    np.heaviside(x,y); np.bitwise_count(x); np.modf(x)[0]; np.nan_to_num(x)
"""
VIEWS = """
    x.T; x[...,::-1]; x[1:]; x[...,None]; x[None]; x[::2]; x[...,-1]; x.reshape(-1); x[...,1:-1:2];
    x.reshape(x.shape[::-1]); np.swapaxes(x,0,-1); np.moveaxis(x,0,-1); np.squeeze(x); x.ravel();
    np.broadcast_to(x,(2,*x.shape))
"""
# Statements that make v. An alias, u, sees a change to an array, and none to a scalar.
IN_PLACE = """
    v = x+y then v *= z; v = x*n then u = v then u -= y; v = np.copy(x) then v += n;
    v = -x then u = v.astype(v.dtype,copy=False) then u *= 2; v = x.copy() then u = +v then u += u;
    v = x-y then u = v then v += z then v = v*u; v = x+y then np.multiply(v,z,out=v)
"""
BOUNDED = """
    x/y; x/n; x**y; x**n; np.minimum(x,y); np.maximum(x,n); np.clip(x,y,z); np.clip(x,-2,n);
    np.sqrt(x); np.reciprocal(x); np.exp(x); np.log(x); np.log1p(x); np.expm1(x); np.sin(x);
    np.cos(x); np.tanh(x); np.round(x,1); x.astype('{dtype}'); x.astype('{dtype}');
    cf.relu(x); cf.bounded_relu(x,6); cf.leaky_relu(x,0.1); cf.soft_relu(x); cf.elu(x,0.5);
    cf.sigmoid(x); cf.swish(x); cf.hard_swish(x); cf.gelu(x); cf.erf(x); np.arctan2(x,y); np.tan(x);
    np.hypot(x,y); np.log2(x); np.logaddexp(x,y); np.copysign(x,y); np.fmax(x,y); np.cbrt(x);
    np.arcsin(x); np.cosh(x); np.frexp(x)[0]; np.frexp(x)[1]; np.ldexp(x,y); np.nextafter(x,y);
    np.signbit(x); np.deg2rad(x); x**-1.5; np.isclose(x,y)
"""
ROOTS = """
    x@y; x@y.mT; x.mT@y; x@y.T; cf.gemm(x,y.mT,z,alpha=n,beta=2); x.sum({axis}); x.mean({axis});
    x.max({axis}); x.min({axis}); x.var({axis}); cf.softmax(x); cf.log_softmax(x,0);
    x@w; x@w; x@w.T; w@x; x.std({axis}); cf.max_pool2d({image},2,1,1);
    cf.avg_pool2d({image},(2,3),2,1); cf.conv2d({image},w,{sliding});
    cf.depthwise_conv2d({image},w,{sliding}); x.argmax({axis}); x.argmin({axis}); x.prod({axis});
    x.any({axis}); x.all({axis}); np.nanmax(x,{axis}); np.nanmean(x,{axis}); x.cumsum(0);
    x.cumsum(-1); x.cumprod(-1); np.maximum.accumulate(x); np.bitwise_xor.reduce(x,{axis});
    np.linalg.norm(x,{axis}); np.einsum('...i,...i',x,y); np.einsum('i...,j...->ji...',x,y);
    np.tensordot(x,y,(0,0)); np.trace(x)
"""
EXACT, VIEWS, IN_PLACE, BOUNDED, ROOTS = (
    [t.strip() for t in text.split(";")] for text in (EXACT, VIEWS, IN_PLACE, BOUNDED, ROOTS)
)
# Names that OpenCL, a driver or the generator has a use for.
AWKWARD = """
    out out0 tmp0 parts acc row col batch i k M N K M0 N0 K0 kernel local half float4 α exp select
    a_block term row_max UNROLL PARTIAL_N0 const0 _ gemm cl_trace_log barrier M_PI buffer from_a0
""".split()  # noqa: SIM905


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
        "gemm": pick.choice(GENERAL_FORMS),
    }
    options = {name: value for name, value in choices.items() if pick.random() < 0.75}
    return options | ({"fusion": False} if pick.random() < 0.03 else {})


def _fresh_operand(pick, rng, template, x):
    """An array `w` that fits `x` in this template."""
    size, (last,) = pick.choice([1, 2, 3, 5, 8, 13]), x.shape[-1:] or (1,)
    shapes = {
        "w@x": (size, *x.shape[-2:][:1]),
        "x@w.T": (size, last),
        "x@w": pick.choice([(last, size), (last, size), (last,), (2, last, size)]),
        "cf.": (
            pick.randint(1, 3),
            pick.randint(1, 3),
            last,
            min(size, 3 if "depth" in template else 13),
        ),
    }
    shape = next(shape for start, shape in shapes.items() if template.startswith(start))
    return awkward_array(rng, shape, x.dtype if pick.random() < 0.8 else "float32", 0.02)


def random_case(seed):
    pick, rng = random.Random(seed), np.random.default_rng(seed)
    spare = pick.sample(AWKWARD, 9) if pick.random() < 0.4 else [f"a{n}" for n in range(9)]
    arguments = {spare.pop(0): value for value in _arguments(pick, rng)}
    values, lines = dict(arguments), []
    tensors = [name for name, value in values.items() if isinstance(value, np.ndarray)]
    numbers = ["2", "3", "0", "-1", "0.5", "-2.25", *(n for n in values if n not in tensors)]
    is_exact, kinds = pick.random() < 0.25, [EXACT, EXACT, BOUNDED, BOUNDED, VIEWS, IN_PLACE]
    steps = [
        pick.choice([EXACT, EXACT, VIEWS, IN_PLACE] if is_exact else kinds)
        for _ in range(pick.randint(1, 5))
    ]
    steps += [ROOTS] * (0 if is_exact else pick.choice([0, 1, 1, 1, 1, 2, 2, 3]))
    pick.shuffle(steps)
    while steps:
        template, new, fresh = pick.choice(steps[-1]), f"v{len(lines)}", {}
        names = {"x": pick.choice(tensors[-2:]), "n": pick.choice(numbers), "v": new}
        names |= {letter: pick.choice(tensors) for letter in "yz"} | {
            "w": spare[0],
            "u": f"{new}_alias",
        }
        if re.search(r"\bw\b", template):
            fresh = {spare[0]: _fresh_operand(pick, rng, template, values[names["x"]])}
        text = template.format(
            dtype=pick.choice(DTYPES),
            integer=pick.choice(INTEGERS),
            axis=f"axis={pick.choice([None, 0, -1, -1, (0, -1)])},keepdims={pick.random() < 0.5}",
            image="x.reshape((1,)*(4-x.ndim)+x.shape)",
            sliding=f"{pick.randint(1, 2)},{pick.randint(0, 2)},{pick.choice([1, 1, 2])}",
        )
        text = "v = " * (steps[-1] is not IN_PLACE) + text.replace(" then ", "; ")
        text = re.sub(r"\b[uvwxyzn]\b", lambda found, names=names: names[found[0]], text)
        scope = values | fresh
        try:
            with warnings.catch_warnings(action="ignore"):
                exec(text, {"np": np, "cf": cf}, scope)
        except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError):
            # NumPy itself refuses these operands. Some kinds of step have none that it takes.
            steps[-1] = EXACT if steps[-1] is not ROOTS and pick.random() < 0.1 else steps[-1]
            continue
        if math.prod(scope[new].shape) <= 5000 and scope[new].ndim <= 5:
            values, arguments, spare = scope, arguments | fresh, spare[len(fresh) :]
            tensors.append(new)
            lines.append(f"    {text}")
            steps.pop()
    # No step is dead: each value is returned unless a later step uses it.
    unused = [
        name
        for name in tensors[len(tensors) - len(lines) :]
        if sum(bool(re.search(rf"\b{name}\b", line)) for line in lines) == 1
    ]
    results = dict.fromkeys([tensors[-1], *unused, *pick.sample(tensors, pick.choice([0, 0, 1]))])
    lines = [f"def fn({', '.join(arguments)}):", *lines, f"    return {', '.join(results)},"]
    return Case("\n".join(lines), list(arguments.values()), _options(pick), is_exact)


# For an 8-bit operand x with its zero point z. All but the last two let z leave the loop over K.
WIDENED = """
    x.astype(np.int32)-z; x.astype(np.int32)-z; x.astype(np.int32); z+x.astype(np.int64);
    x.astype(np.int16)-z; np.subtract(x,z,dtype=np.int32); (x.astype(np.int16)-z).astype(np.int32);
    x.astype(np.uint32); x; x.astype(np.int32)-z-1; z-x.astype(np.int32); (x.astype(np.int32)>>1)*z
"""
# For the sums v.
REQUANTISED = """
    v; v+bias; np.clip(np.rint((v+bias)*0.001)+3,-128,127).astype(np.int8);
    np.clip((v+bias).astype(np.int64)*1518500250+(1<<39)>>40,0,255).astype(np.uint8);
    np.clip(np.rint(v.astype(np.float32)*np.float32(0.004)),0,255).astype(np.uint8);
    v.astype(np.int8)
"""
WIDENED, REQUANTISED = ([t.strip() for t in text.split(";")] for text in (WIDENED, REQUANTISED))


def any_integers(rng, shape, dtype):
    info = np.iinfo(dtype)
    return rng.integers(info.min, info.max, shape, dtype, endpoint=True)


def random_8_bit_case(seed):
    """A quantised product, in one of the many ways to write it."""
    pick, rng = random.Random(seed), np.random.default_rng(seed)
    m, n, k = (pick.choice([1, 2, 5, 8, 16, 19, 37]) for _ in range(3))
    arguments, sides = {"bias": any_integers(rng, n, np.int32) >> pick.choice([0, 20])}, []
    for name, line, matrix in (("a", (m, 1), (m, k)), ("b", (1, n), (k, n))):
        is_turned, batch = pick.random() < 0.35, (2,) * (pick.random() < 0.25)
        line, matrix = (shape[:: -1 if is_turned else 1] for shape in (line, matrix))
        arguments[name] = any_integers(rng, batch + matrix, pick.choice([np.int8, np.uint8]))
        zero, dtype = f"z{name}", pick.choice([np.int8, np.uint8, np.int32])
        arguments[zero], spelt = pick.choice(
            [
                (0, "128"),
                (pick.choice([-7, 131, 32700]), zero),
                (any_integers(rng, (), dtype), zero),
                (any_integers(rng, line, dtype), zero),
                (any_integers(rng, batch + line, dtype), zero),
                (any_integers(rng, max(line), dtype), f"{zero}.astype(np.int16).reshape{line}"),
                (any_integers(rng, matrix[-1], dtype), zero),
            ]
        )
        text = re.sub(r"\bx\b", name, re.sub(r"\bz\b", spelt, pick.choice(WIDENED)))
        sides.append(f"({text})" + ".mT" * is_turned)
    lines = [f"def fn({', '.join(arguments)}):", f"    v = {' @ '.join(sides)}"]
    lines.append(f"    return {pick.choice(REQUANTISED).replace('(v', '(v+np.int32(0)')},")
    options = _options(pick) | ({"gemm": "local"} if pick.random() < 0.6 else {})
    return Case("\n".join(lines), list(arguments.values()), options, True)
