"""Reductions, products and the functions on top of them mean what they do in NumPy.

No kernel is built: the graph is evaluated, and must also lie within its own bounds.
"""

import warnings

import numpy as np
import pytest
from random_programs import awkward_array

import clfuse as cf
from clfuse.core import blocks
from clfuse.core.errors import ClfuseError, UnsupportedError
from clfuse.graph.bounds import Latitude, bounds
from clfuse.graph.capture import capture
from clfuse.graph.evaluate import evaluate, judge_all
from clfuse.graph.operators import OPERATORS
from clfuse.graph.stand_in import FUNCTIONS

SHAPES = {"v": (5,), "u": (5,), "m": (4, 5), "n": (5, 3), "s": (5, 5), "t": (3, 4, 5), "z": ()}
SHAPES["e"] = (0, 3)
REDUCTIONS = """
    np.nanargmax(m, 0); np.nanargmin(t); np.nanargmax(v * np.nan); np.cumulative_sum(m);
    np.cumulative_prod(v, include_initial=True); np.cumulative_sum(m, axis=-1, include_initial=1);
    np.argmax(t); t.argmin(1); m.argmax(0, keepdims=True); t.argmin(keepdims=True); z.argmax();
    m.T.argmax(); np.argmax(abs(m), -1); e.argmax(1); e.argmax(); m.argmax((0, 1)); m.any();
    np.all(t, (0, 2)); (m > 0).any(1, keepdims=True); e.any(0); e.all(0); z.all();
    m.all(1, where=v > 0); np.any(m, where=m < 0); np.count_nonzero(m, 0);
    np.count_nonzero(t, (0, 1)); m.prod(); t.prod(1); e.prod(0); m.prod(0, dtype='i1');
    m.prod(1, initial=2, where=v > 0); m.sum(0, initial=5); m.sum(where=m > 0);
    m.sum(1, 'f8', where=v > 0); m.sum(where=m); m.sum(where=t > 0); m.max(initial=3);
    m.min(1, initial=1, where=v > 0); m.max(where=m > 0); e.max(0, initial=4); e.min(1, initial=1);
    e.max(0); m.sum(dtype=bool); m.max(initial=z); m.mean(1, where=v != 0); m.var(0, where=m != 1);
    t.std((0, 1), ddof=1, where=v != 2); m.cumsum(); m.cumsum(0); np.cumsum(t, -2); t.cumprod(2);
    z.cumsum(); e.cumsum(0); m.cumsum(2); m.cumsum(1, 'i2'); m.cumsum(1, bool);
    np.cumprod(v, dtype='f4'); np.nancumsum(m, 1); np.nancumprod(v); np.nansum(m);
    np.nansum(t, 1, keepdims=True); np.nanprod(m, 0); np.nanmean(m, 1); np.nanmax(m, 0);
    np.nanmin(t); np.nanvar(m, 1); np.nanstd(m, 0, ddof=3); np.ptp(m, 1); np.ptp(t, keepdims=True);
    np.average(m); np.average(m, 1, abs(v) + 1.0);
    np.average(m, weights=np.arange(20).reshape(4, 5)); np.average(m, 0, [1, 2, 3, 4], True);
    np.average(t, (2, 1), np.arange(20.0).reshape(5, 4), keepdims=True);
    np.average(m, 1, returned=True); np.average(m, 0, v); np.average(v, 0, np.zeros(5)); np.cov(m);
    np.cov(v, u); np.cov(v); np.cov(m, rowvar=False, bias=True); np.cov(n, v, False, ddof=0);
    np.corrcoef(m); np.corrcoef(v); np.corrcoef(v, u); np.cov(t); m.sum(0, out=np.copy(v));
    m.cumsum(0, out=m.copy()); m.argmax(0, out=v.astype(int)); m.max(0, out=m.copy());
    m.mean(0, out=v.astype('f4'))
"""
UFUNC_METHODS = """
    np.add.reduce(t); np.multiply.reduce(m, 1); np.maximum.reduce(t, None); np.fmin.reduce(m);
    np.logical_and.reduce(m); np.logical_or.reduce(t, (1, 2), keepdims=True);
    np.bitwise_and.reduce(m); np.bitwise_or.reduce(m, 1); np.bitwise_xor.reduce(t, None);
    np.logaddexp.reduce(m * 1.0, 1); np.logaddexp2.reduce(v * 1.0); np.logaddexp.reduce(e * 1.0);
    np.add.accumulate(m); np.maximum.accumulate(m, 1); np.minimum.accumulate(v);
    np.multiply.accumulate(t, 1); np.logical_or.accumulate(m, 1); np.fmax.accumulate(v);
    np.bitwise_xor.accumulate(v); np.add.accumulate(z); np.add.outer(v, m); np.subtract.outer(m, z);
    np.multiply.outer([1, 2], v); np.less.outer(v, 1); np.maximum.reduce(m, initial=2);
    divmod(m, v); np.divmod(7, v); np.modf(m); np.frexp(m); np.ldexp(v, 3); np.spacing(v);
    np.nextafter(v, 0); m.conj(); m.real; np.imag(m); np.real(z)
"""
PRODUCTS = """
    np.convolve(v, u); np.convolve(v[:2], u, 'same'); np.convolve(t.ravel(), m.ravel(), 'same');
    np.correlate(v, u[:3]); np.correlate(v[:2], u, 'same'); np.correlate(v[:4], u, 'full');
    np.convolve(v, [1, 2], 'valid'); np.convolve(v, m); np.convolve(v, u, 'most');
    np.linalg.matmul(m, n); np.linalg.outer(v, m); np.linalg.outer(v, u); np.linalg.cross(n, n);
    np.linalg.trace(t, offset=1); np.linalg.diagonal(t); np.linalg.matrix_transpose(t);
    np.dot(t, v); np.dot(m, t.mT); t.dot(t.mT); np.dot(v, t.mT); np.dot(z, m); np.dot(m, t);
    np.inner(v, u); np.inner(m, t); np.inner(t, v); np.inner(2, m); np.vdot(m, m); np.vdot(m, m.T);
    np.vecdot(m, v); np.vecdot(t, t, axis=1); np.linalg.vecdot(v, u); np.vecdot(m, n);
    np.outer(v, m); np.outer([1, 2], v); np.kron(m, n); np.kron(v, t); np.kron(z, v);
    np.cross(n, n[::-1]); np.cross(n[0], [1, 0, 2]); np.cross(n.T, n.T**2, axis=0); np.cross(v, u);
    np.trace(s); m.trace(1); np.trace(t, -1, 2, 1); np.trace(v); np.tensordot(t, m);
    np.tensordot(m, n, 1); np.tensordot(v, m, 0); np.tensordot(t, t, ([0, 2], [0, 2]));
    np.tensordot(m, m); np.tensordot(t, n, (0, 1)); np.tensordot(m, n); np.tensordot(n, e.T, 1);
    np.linalg.norm(t); np.linalg.norm(m, axis=1, keepdims=True); np.linalg.norm(v, 1);
    np.linalg.norm(v, np.inf); np.linalg.norm(v, -np.inf); np.linalg.norm(v, 0);
    np.linalg.norm(v, 3); np.linalg.norm(m, 'fro'); np.linalg.norm(m, 1);
    np.linalg.norm(t, -np.inf, (2, 0), True); np.linalg.norm(t, 2); np.linalg.norm(v, 'fro');
    np.linalg.vector_norm(t, axis=(0, 1), ord=1); np.linalg.matrix_norm(t, ord=np.inf);
    np.linalg.matrix_power(s, 3); np.linalg.matrix_power(s, 0); np.linalg.matrix_power(m, 2);
    np.linalg.multi_dot([m, s, n]); np.linalg.multi_dot([v, s, s, u])
"""
EINSUMS = """
    'ij,jk', m, n; 'ij,jk->ki', m, n; 'ij,ij->i', m, m; 'ij,ji', m, m.T; 'i,j', v, u; 'ii', s;
    'ii->i', s; 'ji', m; 'ijk->kj', t; 'ij->', m; '...j,j', t, v; 'b...,b...->...', t, t;
    'bij,bkj->bik', t, t; 'bij,ij->jb', t, m; 'i,ij,j', v, s, u; 'ij,jk,kl->il', m, s, n;
    'bi,ij,bj->b', m, s, m; 'ij,kl->il', m, n; 'ij,jk', m[:, :1], n; ',i', z, v; 'i,', v, 2;
    'aB,Bc', m, n; 'iij,ij->j', s[:, :, None], s; 'bij,bj->bi', t, n.T; 'ij,kj->ik', e, n;
    'ji,jk->ik', e, e; m, [0, 1], n, [1, 2]; t, [..., 1], v, [1], [1, ...]; 'ij,jk', m, m;
    'ij,jk,kl', m, s, n, optimize=True; 'ij,j', m, v, dtype='f8'; 'ij->k', m; 'ii', m;
    'bhd,bkd->dhk', t, t, optimize='optimal'; '...ij,...j->...i', t, v; 'i,i,i', v, u, v;
    'ij,k,l', m, v, u[:2]
"""
DERIVED = """
    np.bool_(1) & np.array_equal(m, m); np.bool_(1) & np.array_equal(m, m, equal_nan=True);
    np.bool_(1) & np.allclose(v, u, atol=4);
    np.nan_to_num(m); np.nan_to_num(m, nan=2, posinf=9); np.nan_to_num(z); np.isposinf(m);
    np.isneginf(m); np.isclose(m, v); np.isclose(m, 1, atol=1);
    np.isclose(2, m, 0.5, equal_nan=True); np.isclose(v, v, equal_nan=True);
    np.select([m > 2, v < 0], [m, 1.5], 7); np.select([v > 0], [1]); np.select([v], [u]);
    np.polyval([1, 2, 3], m); np.polyval(v, m); np.polyval([0.5, z], v); np.trapezoid(m);
    np.trapezoid(m, dx=0.5, axis=0); np.trapezoid(m.T, v * 1.0, axis=0); np.sinc(m * 1.0)
"""
EXPRESSIONS = [
    *(text.strip() for text in ";".join([REDUCTIONS, UFUNC_METHODS, PRODUCTS, DERIVED]).split(";")),
    *(f"np.einsum({text.strip()})" for text in EINSUMS.split(";")),
]
# Other orders of arithmetic meet infinities in other ways, so these get ordinary values only.
REORDERED = ("prod", "multiply.", "einsum", "dot", "power", "cov", "corr", "inner", "conv", "cross")


def results_of(value):
    return list(value) if isinstance(value, tuple) else [value]


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_an_expression_has_numpys_values_dtypes_and_errors(text, monkeypatch):
    rng, scalars = np.random.default_rng(len(text)), []
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 7)

    def fn(*arrays):
        results = results_of(eval(text, {"np": np, **dict(zip(SHAPES, arrays, strict=True))}))
        scalars.append([np.isscalar(x) for x in results])
        return results

    for dtype, share in [("f8", 0), ("f4", 0.2), ("i1", 0), ("u8", 0), ("?", 0), ("f2", 0)]:
        arrays = {}
        for name, shape in SHAPES.items():
            x = awkward_array(rng, shape, dtype, 0)
            if share and not any(word in text for word in REORDERED):
                odd = rng.choice(np.float32([np.nan, np.inf, -np.inf, 0, 1]), shape)
                x = np.where(rng.random(shape) < share, odd, x)
            arrays[name] = x
        specs = {name: cf.Spec(x.shape, x.dtype) for name, x in arrays.items()}
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = fn(*arrays.values())
        except (TypeError, ValueError, ZeroDivisionError):
            with pytest.raises((ClfuseError, ValueError, ZeroDivisionError)):
                judge_all(capture(fn, specs).checks, arrays)
            continue
        outputs = capture(fn, specs).outputs
        assert scalars[-1] == scalars[-2]
        values, allowed = (
            evaluate(outputs, arrays),
            bounds(outputs, arrays, Latitude(any_order=True)),
        )
        for (name, got), wanted in zip(values.items(), expected, strict=True):
            assert outputs[name].dtype == wanted.dtype, dtype
            if wanted.dtype.kind != "f":
                np.testing.assert_array_equal(got, wanted, dtype, strict=True)
            else:
                error = 30 * max(
                    np.finfo(x).eps
                    for x in (wanted.dtype, dtype.replace("?", "i"))
                    if np.dtype(x).kind == "f"
                )
                size = np.abs(np.asarray(wanted)[np.isfinite(wanted)]).max(initial=1)
                np.testing.assert_allclose(
                    got, wanted, error, error * size, err_msg=dtype, strict=True
                )
            assert dtype == "f2" or allowed[name].holds(np.stack([got, wanted])).all(), dtype


def test_each_of_numpys_ufuncs_is_in_a_table_or_says_why_not():
    ufuncs = {found for name in dir(np) if isinstance(found := getattr(np, name), np.ufunc)}
    others = {u for u in ufuncs if u.__name__ not in OPERATORS and u not in FUNCTIONS}
    assert others == {np.matmul, np.isnat}
    with pytest.raises(UnsupportedError, match="dates and times"):
        cf.fuse(lambda x: np.isnat(x), cf.Spec(3))


@pytest.mark.parametrize(
    ("fn", "words"),
    [
        (lambda x: np.sort(x), "np.sort: it sorts"),
        (lambda x: x.argsort(), r"\.argsort: it sorts"),
        (lambda x: np.median(x), "np.median: it sorts"),
        (lambda x: np.linalg.solve(x, x), "np.linalg.solve: it factorises"),
        (lambda x: np.linalg.norm(x, 2), "singular values"),
        (lambda x: np.linalg.matrix_power(x, -1), "needs the inverse"),
        (lambda x: np.fft.rfft(x), "np.fft.rfft: it works in complex numbers"),
        (lambda x: np.exp(1j * x), "complex"),
        (lambda x: x.astype(complex), "complex"),
        (lambda x: np.unique(x), "np.unique: the shape of its result depends on the values"),
        (lambda x: x.nonzero(), r"\.nonzero: the shape"),
        (lambda x: np.subtract.reduce(x), "np.subtract.reduce. It takes the .reduce of add"),
        (lambda x: np.i0(x), "np.i0: it is not among the operators"),
    ],
)
def test_a_refusal_is_short_and_names_its_cause_at_the_users_line(fn, words):
    with pytest.raises(ClfuseError, match=words) as caught:
        cf.fuse(fn, cf.Spec((3, 3)))
    assert __file__ in str(caught.value)
    assert len(caught.value.cause) < 250
