"""A change to an array has NumPy's effect, NumPy's error, or a refusal that names its cause."""

import warnings

import numpy as np
import pytest
from like_numpy import assert_same, like_numpy, numbers, refusal

import clfuse as cf
from clfuse.graph.nodes import Update, is_fill
from clfuse.program import plan_of

pytestmark = pytest.mark.usefixtures("no_device")


def arguments():
    x = np.arange(12.0).reshape(3, 4) - 4
    fixed = np.broadcast_to(x.copy(), x.shape)
    return [x, np.asfortranarray(x), np.arange(6, dtype=np.int8), fixed, 2.5]


def function(text):
    scope = {"np": np}
    lines = ["def fn(x, f, i, fixed, s):", "v = None", *text.split(" then "), "return v"]
    exec("\n    ".join(lines), scope)
    return scope["fn"]


def each(texts):
    return pytest.mark.parametrize("text", [text.strip() for text in texts.split(";")])


@each("""
    v = x[0, 0] then x += 1; v = x[0, 0, ...] then x += 1 then v = v + 0; v = x[0, 0] then v += 1;
    v = x[0, 0, ...] then v += 1; v = x[1] then x[:] = x[::-1] * 2 then v = v * 1;
    v = x[1:][::-1, ::2].T then v[0] = 7 then x[2] += v[1, 0]; x[1:] = x[:-1]; i[::-1] = i;
    i[:3] = i[::2]; i[1:] += i[:-1]; x[:] = [[1], [2], [3]]; x[0] = np.ones((1, 1, 4)); x[3:] = 1;
    x[0] = s, x[1, 1], 0, x.sum(); i[0] = s; i[:] = -s; i[:4] = x[0] / 3; i[0] = x[0, 0] / 3;
    i[:] = np.array(300); i[i > 2] = np.int64(300); i += np.full(6, 300); x[0, 0] = None or 1;
    i[0] = (x > 0).sum(); x[np.int8(1), np.array(2)] = 5; x[range(2), range(2)] += 1;
    f.reshape(-1)[0] = 9; f.T.reshape(-1)[:] = x.ravel(); f.ravel('F')[:] = x.ravel();
    x[:, ::2].reshape(-1)[0] = 9; x[:, ::2].ravel()[0] = 9; x[:, :2].reshape(-1)[0] = 9;
    f[:, :2].T.ravel()[3] = 9; f.ravel('K')[1] = 9; f.reshape(-1, order='A')[5] = 9;
    v = f.flatten('K');
    v = np.zeros_like(f) then v.ravel()[1] = 9; v = f.copy() then v.ravel()[1] = 9;
    v = np.copy(f) then v.ravel()[1] = 9; v = np.zeros((2, 3), order='F') then v.ravel()[1] = 9;
    v = x * 2 then v.ravel()[1] = 9; v = np.exp2(x.T) then w = v.ravel() * 1 then v[0] = w[:3];
    v = (f + x).ravel() then v[1] = 9; v = x.reshape(2, 6, copy=True) then v[0] = 1;
    v = x.reshape(2, 6, copy=False) then v[0] = 1; v = fixed.T.ravel() then v[0] = 1;
    x.real[0] = 1; x.flat = [1, 2]; x.flat[[0, 5]] = 7, 8; f.flat[::5] += 1; x.view()[0] = 1;
    x @= np.eye(4)[::-1]; np.dot(x, np.eye(4)[::-1], out=x); np.matmul(f, f[0], out=x[:, 0]);
    np.add(1, 2, out=x); np.add(i, 100, out=i, where=i > 2); v = np.add(i, 127, dtype=np.int16);
    np.divide(x, f, out=x, where=f != 0); np.multiply(x[0], s, out=i[:4], casting='unsafe');
    np.divmod(x, 3, out=(x, f)); np.modf(x / 4, out=(None, f)); v = np.less(x, 1, dtype=bool);
    x.sum(0, out=f[0]); np.max(f, 1, out=x[:, 0]); x.mean(1, out=f[:, 1]); x.clip(0, s, out=x);
    np.copyto(x, s, where=[1, 0, 0, 1]); np.copyto(i, 3); np.putmask(x, f > 0, [1, 2, 3, 4, 5]);
    np.place(x, x > 0, 0); np.put(x, [0, -1], [7, 8]); np.fill_diagonal(x.T, [7, 8], wrap=True);
    np.put_along_axis(x, f.argmax(1)[:, None], 0, 1); x[x.sum() > 0] = 1; x[x > 99] = s;
    x[x < 0] *= -1; x[x > 0] = np.sqrt(f[x > 0]) + s; x[f[:, 0] < 1, 1:] -= x[0, 1:];
    x[:, f[1] > 1] = f[:, :1]; x[None][0, :, f[1] > 1] = 1, 2, 3; x.T[1:][x[0, 1:] > -3] **= 2;
    m = x > 0 then m[m] = f[m] > 3 then v = m; m = x > 0 then v = x[m] then x += 1 then v = v.sum();
    m = x[:, 0] < 1 then v = x[m] then v[:, 0] = 9 then v *= 2 then f[m] = v then v = None;
    v = x[f[:, 0] < 1].mean(axis=0); v = x[x > 99].mean(); v = x[x > 0].var(ddof=1);
    v = x[x > 0].sum(keepdims=True); v = (x[f[:, 0] < 1] @ f[0]).max(); v = i[i > 2].mean();
    v = np.count_nonzero(x[x < 2]); v = np.linalg.norm(x[x > 0]);
    v = np.nansum(x[x < 0]); v = np.linalg.norm(x[f[:, 0] < 1] - f[0], axis=1).sum();
    np.fill_diagonal(x, x[0]); v = x > 9 then v[0, 0] = [0, 0];
    x = x + f then v = x[..., None].copy() then v[1:] = 0 then x[1] *= 2 then v = v, x;
    v = np.cross(x, x[::-1], axis=0) then v.ravel()[1] = 9; v = x > 0 then v |= True;
    x[[0, 0, 2]] += 1; x[[2, 0, 2]] = f; x[[True, False, True], 1:] = f[:2, 1:]; x[[]] = 1;
    x[np.arange(3), i[:3] - 1] = f[:, 0]; x[f[0].argmin()] += 1;
    w = x[:, f[1].argmax()] then w[1:] *= 2 then w -= 1 then v = w + 0; x.flat[f.argmax()] = 0;
    np.place(x, x > 0, [7, 8]); x.put([1], 9); i.flat[i > 2] = 0; v = x[::-1].T.ravel('K') * 1;
    x[..., i[2]] = s
""")
def test_a_change_has_numpys_effect(text):
    fn, ours, theirs = function(text), arguments(), arguments()
    with warnings.catch_warnings(action="ignore"):
        assert_same([cf.jit(fn)(*ours), *ours], [fn(*theirs), *theirs])


@each("""
    i += 0.5; i /= 2; i[0] = 300; i[:] = [1, 2, 3, 4, 5, 300]; i[0] = float('nan'); i[0] = s * 100;
    i[0] = x.sum() * 100; i.fill(x[1, 0] / x[1, 0]); i[i > 2] = 300; x[0] = x; x[0] += x[:1];
    x[0] = [[1, 2, 3, 4]]; x[3] = 1; x[0, 0, 0] = 1; x[0.5] = 1; x[0, 0] = x[0]; x.sum()[...] = 1;
    x.fill(x[0]); x @= f.T; x @= f[0]; fixed[0] = 1; fixed += 1; fixed.T[1:].fill(0);
    fixed[x > 0] = 1; fixed[[0, 1]] = 1; np.exp(x, out=fixed); np.diagonal(x)[0] = 1;
    np.broadcast_to(x[0], (2, 4))[0] = 1; np.broadcast_to(x.sum(), 2)[0] = 1; np.add(x, 1, out=i);
    np.add(x, 1, out=x[0]); np.add(x, 1, out=x, where=f); np.add(x, 1, dtype=int);
    np.copyto(i, s); np.copyto(i, x[0, :1]); np.putmask(i, i > 0, x); np.putmask(x, i > 0, 1);
    np.fill_diagonal(i, 1); x[i > 0] = 1; x[x > 0] = [[1]]; x[[0, 3]] = 1; x[i[5]] = 1;
    x[[0, 1]] = f; x[x > 99].max(); f.reshape(-1, copy=False); np.matmul(f, f.T, out=x);
    np.dot(x, x[0], out=i[:3]); np.dot(x, x[0], out=x[:, 0]); x[0] = 1j; del x[0]
""")
def test_what_numpy_refuses_raises_its_kind_of_error_and_changes_nothing(text):
    fn, ours = function(f"f[0, 0] = 1 then {text} then v = x * 1"), arguments()
    kinds = (IndexError, OverflowError, TypeError, ValueError)
    with warnings.catch_warnings(action="ignore"):
        with pytest.raises(kinds) as theirs:
            fn(*arguments())
        with pytest.raises(next(kind for kind in kinds if isinstance(theirs.value, kind))):
            cf.jit(fn)(*ours)
    assert_same(ours, arguments())


def spreads(x):
    x[::2] = x[:3]


def fills_from_itself(x):
    np.fill_diagonal(x.reshape(2, 3), x[1::-1])


def may_be_a_view(x):
    y = np.stack([x, x]).T + np.ones((6, 2))
    y.ravel()[0] = 1
    return y


def masks_itself(x):
    mask = x > 0
    mask[mask[::-1]] = False
    return mask


def scatters(x):
    x.reshape(2, 3)[[True, True], x[:4].astype(int).reshape(2, 2)] = 0


def moves_by_masks(x):
    x[x > 0] = x[x < 0]


@pytest.mark.parametrize(
    ("fn", "at", "words"),
    [
        (spreads, "x[::2]", "has just written"),
        (fills_from_itself, "fill_diagonal", "has just written"),
        (may_be_a_view, "ravel", "a view or a copy"),
        (masks_itself, "[::-1]", "changes as it reads"),
        (scatters, "astype", "a mask and computed indices"),
        (moves_by_masks, "x < 0", "two masks"),
        (lambda x: x[x > 0].size, "size", "depends on the values"),
        (lambda x: x[x > 0][0], "[0]", "depends on the values"),
        (lambda x: x[x > 0] + x, "+ x", "depends on the values"),
        (lambda x: x[x > 0] * 2, "* 2", "depends on the values"),
    ],
)
def test_what_depends_on_values_or_on_numpys_workings_is_refused(fn, at, words):
    assert words in refusal(fn, numbers(6), at=at)


@pytest.mark.parametrize(
    "views",
    [
        lambda x: (x, x),
        lambda x: (x, x[...]),
        lambda x: (x, x.T),
        lambda x: (x[1:], x[:-1]),
        lambda x: (x[::-1, 1:], x[:, :-1]),
        lambda x: (x[:, ::2], x[:, 1::2]),
        lambda x: (x, np.broadcast_to(x, x.shape)),
    ],
)
def test_arguments_that_share_memory_see_each_others_changes(views):
    def fn(a, b):
        a[:, 0] += 1
        a[1:] = b[:-1] * 2
        return b.sum(0)

    ours, theirs, jitted = numbers(4, 4), numbers(4, 4), cf.jit(fn)
    jitted(*(np.copy(x) for x in views(ours)))
    assert_same([jitted(*views(ours)), ours], [fn(*views(theirs)), theirs])


def test_arguments_that_share_memory_but_not_cells_may_only_be_read():
    def fn(a, b):
        a[0] = 1
        return b + 1

    x = numbers(4)
    with pytest.raises(cf.ClfuseError, match="a and b share memory"):
        cf.jit(fn)(x, x.view(np.int32))
    with pytest.raises(cf.ClfuseError, match="several of its cells in one place"):
        cf.jit(fn)(np.lib.stride_tricks.as_strided(x, (3, 2), (4, 4)), numbers(2))
    assert_same(x, numbers(4))
    assert_same(cf.jit(np.add)(x, x.view(np.int32)), x + x.view(np.int32))


@pytest.mark.parametrize(
    ("text", "updates", "unused"),
    [
        ("x[...] = f + 1 then x.ravel()[:] *= 2", 0, ()),
        ("x[1:] += 1", 1, ()),
        ("x[1] += 1 then x[1] *= 2 then x[1] = x[1] - f[0]", 1, ()),
        ("x[0] = np.exp(f[0]) then x[2] = 1 then x[:2] = 3", 2, ("exp",)),
        ("x[::2] = np.exp(f[0]) then x[1] = 1 then x[::2] = 3", 2, ("exp",)),
        ("x[0] = np.exp(f[0]) then v = x.sum() then x[0] = 3", 2, ()),
        ("v = np.exp(f) then v[:1] = 1 then v[1:] = x[1:]", 2, ("exp",)),
        ("v = f.copy() then v[0] = x[0] + 1 then v = v[0] * v[1]", 0, ()),
    ],
)
def test_a_write_that_nothing_needs_is_dropped(text, updates, unused):
    fn = like_numpy(function(f"x = x.copy() then {text} then v = x, v"), *arguments())
    nodes = plan_of(fn.program(*arguments())).graph.nodes
    assert sum(isinstance(node, Update) for node in nodes) == updates
    assert not {node.name for node in nodes}.intersection(unused)


def test_zeros_that_are_added_to_row_by_row_are_never_stored():
    def fn(x):
        out = np.zeros_like(x)
        for row in range(len(x)):
            out[row] += x[row] * row
        return out

    x = numbers(6, 2000)
    plan = plan_of(like_numpy(fn, x).program(x))
    stores = [store for kernel in plan.kernels for store in kernel.group.stores]
    assert len(stores) == len(x)
    assert not any(is_fill(store.node) for store in stores)


def test_cf_fuse_points_to_cf_jit_and_takes_masks():
    for text in ("x[0] = 1", "x += 1", "np.fill_diagonal(x + 1, 0)", "(x + 1)[0].fill(1)"):
        with pytest.raises(cf.ClfuseError, match=r"cf\.jit"):
            cf.fuse(function(text), *arguments())
    x = numbers(5)
    assert_same(cf.fuse(lambda x: x[x > 0].sum(), x)(x)[()], x[x > 0].sum())
