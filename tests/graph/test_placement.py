"""Where updates are stored. The kernels are played in NumPy, on buffers that begin as NaN."""

import math

import numpy as np
import pytest
from support import pure

import clfuse as cf
from clfuse.core.layout import Layout
from clfuse.core.options import Options
from clfuse.graph.bounds import Latitude, bounds
from clfuse.graph.boxes import box_around, covering, exact_box, may_overlap, separate, without
from clfuse.graph.capture import capture
from clfuse.graph.changes import changes
from clfuse.graph.evaluate import evaluate
from clfuse.graph.nodes import base_of, memory_layout
from clfuse.graph.parts import runs_in
from clfuse.lowering.generated import fusion_for
from clfuse.lowering.plan import Generated


def fused(fn, *shapes, **options):
    graph = capture(pure(fn), {f"x{n}": cf.Spec(shape, float) for n, shape in enumerate(shapes)})
    return graph, fusion_for(Generated(graph), Options().updated(options))


def positions(layout):
    return np.broadcast_to(layout.offsets(np.indices(layout.shape)), layout.shape)


def played(graph, fusion, arguments):
    """The results. No kernel may read a cell that another of its work-items stores."""
    shapes = {n: x.shape for n, x in (fusion.temporaries | dict(graph.outputs)).items()}
    buffers = {name: np.full(shape, np.nan) for name, shape in shapes.items()}
    for group in fusion.groups:
        reads = [node for node in group.reads if base_of(node) in fusion.tensor_of]
        names = {base_of(node): fusion.tensor_of[base_of(node)] for node in reads}
        known = {base: buffers[name].reshape(base.shape).copy() for base, name in names.items()}
        values = evaluate({s.tensor: s.node for s in group.stores}, arguments, known)
        for store in group.stores:
            stored = positions(store.layout)
            for node in (node for node in reads if names[base_of(node)] == store.tensor):
                if np.isin(positions(memory_layout(node)), stored).any():
                    assert group.rereads
                    assert group.root is None
                    assert (positions(memory_layout(node)) == stored).all()
            buffers[store.tensor].reshape(-1)[stored] = values[store.tensor]
    return [buffers[name] for name in graph.outputs]


def cells_stored(fusion):
    return sum(math.prod(s.layout.shape) for group in fusion.groups for s in group.stores)


def random_key(rng, shape, size):
    key = []
    for length, count in zip(shape, size, strict=True):
        step = int(rng.choice([1, 1, 1, 2])) if 2 * count <= length else 1
        start = int(rng.integers(length - (count - 1) * step))
        key.append(slice(start, start + (count - 1) * step + 1, step))
    return tuple(key)


def random_steps(seed):
    def steps(*arrays):
        rng, shape = np.random.default_rng(seed), arrays[0].shape
        arrays, kept = [*arrays, arrays[0] * 2, arrays[0].copy()], []
        arrays[-1][...] = 1
        sizes = [[int(rng.choice([1, 2, n - 2, n - 1, n])) for n in shape] for _ in range(2)]
        for _ in range(rng.integers(1, 12)):
            size = sizes[rng.integers(2)]
            part, a, b = (
                arrays[rng.integers(len(arrays))][random_key(rng, shape, size)] for _ in range(3)
            )
            match rng.integers(9):
                case 0:
                    part += a
                case 1:
                    part[::-1] = a
                case 2:
                    part[...] = 3.0
                case 3:
                    part -= a.sum(axis=-1, keepdims=True)
                case 4:
                    part[...] = a @ (b.T @ part) / 64
                case 5:
                    kept.append(a * b)
                case 6:
                    arrays.append(arrays[rng.integers(len(arrays))].copy())
                case 7 if kept:
                    part *= kept[rng.integers(len(kept))][0, 0]
                case _:
                    part[...] = a - b
        return (*kept[:1], arrays[-1][random_key(rng, shape, sizes[0])])

    return steps


@pytest.mark.parametrize("options", [{}, {"fusion": False}, {"boundary": "overlap"}], ids=str)
def test_random_updates_give_numpys_answer(options):
    for seed in range(150):
        arrays = list(np.random.default_rng(seed).normal(size=(2, 6, 7)))
        graph, fusion = fused(random_steps(seed), (6, 7), (6, 7), **options)
        found = played(graph, fusion, dict(zip(graph.parameters, arrays, strict=True)))
        for got, wanted in zip(found, pure(random_steps(seed))(*arrays), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-9, err_msg=f"seed {seed}")
        assert not (options.get("boundary") and any(group.rereads for group in fusion.groups))


def average(u):
    return (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4


def plain(u):
    for _ in range(100):
        u[1:-1, 1:-1] = average(u)


def by_a_copy(u):
    for _ in range(100):
        old = u.copy()
        u[1:-1, 1:-1] = average(old)


def with_walls(u):
    for _ in range(100):
        u[1:-1, 1:-1] += average(u)
        u[0], u[-1], u[:, 0] = 0, 1, u[:, 1]


def alternating(u):
    v = u.copy()
    for _ in range(50):
        v[1:-1, 1:-1] = average(u)
        u[1:-1, 1:-1] = average(v)


@pytest.mark.parametrize("steps", [plain, by_a_copy, with_walls, alternating])
def test_a_stencil_has_two_buffers_and_one_pass_a_step(steps):
    _, fusion = fused(steps, (200, 300))
    assert [spec.shape for spec in fusion.temporaries.values()] == [(200, 300)]
    assert cells_stored(fusion) < 102 * 200 * 300


def test_a_loop_over_rows_stores_each_about_once():
    def eliminate(a):
        for i in range(1, len(a)):
            factor = a[i, 0] / a[i - 1, 0]
            a[i] -= a[i - 1]
            a[i, 1] = factor

    _, fusion = fused(eliminate, (300, 400))
    assert cells_stored(fusion) < 2.1 * 300 * 400
    assert all(spec.shape == () for spec in fusion.temporaries.values())


def test_a_new_array_is_filled_only_where_no_update_covers_it():
    def blur(u):
        out = u * 1
        out[...] = 0
        out[1:-1, 1:-1] = average(u)
        u[...] = out

    assert cells_stored(fused(blur, (20, 30))[1]) == 20 * 30


def test_boxes_agree_with_masks():
    rng, shape = np.random.default_rng(0), (4, 5, 6)

    def counts(boxes):
        found = np.zeros(shape, int)
        for box in boxes:
            found[np.ix_(*box)] += 1
        return found

    def part():
        own = shape if rng.integers(3) else (10, 12)
        key = random_key(rng, own, [int(rng.integers(1, n + 1)) for n in own])
        layout = Layout.dense(own).indexed(key).indexed([slice(None, None, -1)] * len(own))
        runs_in(mask := np.zeros(shape, bool), layout)[...] = True
        return layout, mask

    for _ in range(300):
        (a, in_a), (b, in_b) = part(), part()
        boxes = [box_around(a, shape), box_around(b, shape)]
        assert may_overlap(a, b) == (in_a & in_b).any()
        assert counts(boxes[:1])[in_a].all()
        assert (box := exact_box(a, shape)) is None or (counts([box]) == in_a).all()
        assert (
            counts(without(boxes[:1], boxes[1])) == (counts(boxes[:1]) > counts(boxes[1:]))
        ).all()
        assert (counts(separate(boxes)) == (counts(boxes) > 0)).all()
        assert counts(covering(boxes[:1], boxes[1:]))[counts(boxes) > 0].all()


def test_changes_take_in_every_cell_that_differs():
    def steps(a):
        rng = np.random.default_rng(seed)
        for _ in range(rng.choice([1, 1, 2, 3, 20])):
            own = [a, a.T, a[::-1], a[:, ::-1].T, a.reshape(6, -1)][rng.integers(5)]
            size = [int(rng.integers(1, 4)) for _ in own.shape]
            own[random_key(rng, own.shape, size)] += a[random_key(rng, a.shape, size)]

    for seed in range(150):
        graph, before = fused(steps, (9, 8))[0], np.random.default_rng(seed).normal(size=(9, 8))
        after = before.copy()
        for key, node in changes(graph.outputs["out0"], graph.parameters["x0"]):
            values = evaluate({"": node}, {"x0": before})[""]
            assert values.shape == after[key].shape
            after[key] = values
        np.testing.assert_array_equal(after, pure(steps)(before)[0])


def test_the_host_follows_updates_in_place_and_loses_no_value():
    for seed in range(60):
        arrays = np.random.default_rng(seed).normal(size=(2, 6, 7))
        graph, wanted = (
            fused(random_steps(seed), (6, 7), (6, 7))[0],
            pure(random_steps(seed))(*arrays),
        )
        arguments = dict(zip(graph.parameters, arrays, strict=True))
        found, allowed = (
            evaluate(graph.outputs, arguments),
            bounds(graph.outputs, arguments, Latitude()),
        )
        for name, values in zip(graph.outputs, wanted, strict=True):
            np.testing.assert_allclose(found[name], values, rtol=1e-9)
            assert allowed[name].holds(found[name]).all()
            np.testing.assert_allclose(allowed[name].low, allowed[name].high, 1e-6, 1e-6)
