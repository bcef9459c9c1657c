"""What shares a kernel, what does not, and why."""

import numpy as np
import pytest
from support import assert_right, assert_traces_clean, layer, operands, small_integers

import clfuse as cf
from clfuse.core.tiling import STRATEGIES


def resnet_block(x, w1, b1, w2, b2):
    y = cf.relu(cf.conv2d(x, w1, padding=1) + b1)
    return cf.relu(cf.conv2d(y, w2, padding=1) + b2 + x)


def mobilenet_block(x, expand, depthwise, project):
    y = cf.bounded_relu(cf.conv2d(x, expand), 6)
    y = cf.hard_swish(cf.depthwise_conv2d(y, depthwise, padding=1))
    return cf.conv2d(y, project) + x


def mlp(x, w1, b1, w2, b2):
    return cf.gelu(x @ w1 + b1) @ w2 + b2


def attention(q, k, v):
    return cf.softmax(q @ k.mT / 4) @ v


def layer_norm(x, gain, bias):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * gain + bias


@pytest.mark.parametrize(
    ("block", "shapes", "kernels"),
    [
        (resnet_block, [(2, 7, 9, 6), (3, 3, 6, 5), 5, (3, 3, 5, 6), 6], 2),
        (mobilenet_block, [(1, 9, 7, 5), (1, 1, 5, 11), (3, 3, 11, 1), (1, 1, 11, 5)], 3),
        (mlp, [(9, 13), (13, 29), 29, (29, 7), 7], 2),
        (attention, [(2, 11, 16), (2, 13, 16), (2, 13, 7)], 3),
        (layer_norm, [(3, 5, 37), 37, 37], 1),
    ],
)
def test_a_model_block_is_right_in_the_fewest_kernels(block, shapes, kernels):
    program = cf.fuse(block, *map(cf.Spec, shapes), gemm="native")
    assert len(program.kernels) == kernels
    assert_right(program)
    assert_traces_clean(program)
    assert all(group.reason for group in program.explain().groups[1:])


def test_a_dag_with_several_outputs_and_dtypes_is_one_kernel():
    def fn(x, y):
        shared = x * y
        narrow = shared.astype(np.int8)
        return shared + narrow, narrow > 0, (shared - x).astype(np.float16)

    arrays = small_integers((5, 7), 7)
    program = cf.fuse(fn, *arrays)
    assert len(program.kernels) == 1
    for got, expected in zip(program(*arrays), fn(*arrays), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def test_fusion_keeps_the_order_of_arithmetic_and_every_cast():
    def fn(x):
        return (x + 1e8) - 1e8, x.astype(np.float16).astype(np.float32), x * x - 1.21

    x = np.array([1.1, 3.3, 7.7], np.float32)
    for got, expected in zip(cf.fuse(fn, x)(x), fn(x), strict=True):
        np.testing.assert_array_equal(got, expected)


def test_a_captured_array_is_copied_when_it_is_fused():
    weights = np.arange(4, dtype=np.float32)
    program = cf.fuse(lambda x: x * weights, cf.Spec(4))
    weights[:] = 0
    assert program(np.ones(4, np.float32)).tolist() == [0, 1, 2, 3]
    assert "weights" in program.source
    assert program.check().ok


def test_explain_counts_what_fusion_saved():
    program = cf.fuse(layer, *operands(10, 20, 5))
    told = program.explain()
    assert (told.launches_saved, told.bytes_saved) == (3, 3 * 2 * 10 * 20 * 4)
    apart = program.replace(fusion=False)
    assert (len(apart.kernels), apart.cost().launches) == (4, 4)
    assert_right(apart)
    assert "<img" in told._repr_html_()


def test_a_cut_is_explained_in_words():
    told = cf.fuse(lambda a, b: (a @ b).T + 1, *operands(4, 4, 4)[:2]).explain()
    assert "through a transpose" in " ".join(repr(told).split())


def test_five_strategies_compare_side_by_side():
    program = cf.fuse(cf.relu, cf.Spec((6, 7)), tile=(4, 4), work_group=(1, 1))
    comparison = cf.compare(*(program.replace(boundary=name) for name in STRATEGIES))
    costs = comparison.costs
    assert list(costs) == list(STRATEGIES)
    assert [c.cells_computed_twice for c in costs.values()] == [0, 18, 18, 0, 0]
    assert [c.bytes_stored // 4 for c in costs.values()] == [42, 42, 64, 42, 42 + 64 + 42]
    assert (costs["pad"].padding_bytes, costs["pad"].launches) == (2 * 22 * 4, 3)
    assert "+#define SHIFT_M 2" in comparison.diff()
    assert "<img" in comparison._repr_html_()


def test_cost_counts_idle_work_items():
    cost = cf.fuse(cf.relu, cf.Spec((6, 12)), tile=(2, 4), work_group=(2, 2)).cost()
    assert (cost.work_items, cost.idle_work_items) == (16, 7)
    assert cost.arithmetic_intensity == 1 / 8


def chain_of(count):
    def chain(x):
        for step in range(count):
            x = x + step if step % 2 else x * 0.5
        return x

    return chain


def test_a_long_chain_needs_no_deep_recursion():
    boxes = cf.fuse(chain_of(2000), cf.Spec((5, 7))).explain().groups
    assert sum(box.operators.count("add") for box in boxes) == 1000
    assert_right(cf.fuse(chain_of(200), cf.Spec((5, 7))))


def test_many_inputs_are_shared_among_kernels():
    arrays = small_integers(*[3] * 150)
    program = cf.fuse(lambda *xs: sum(xs), *arrays)
    np.testing.assert_array_equal(program(*arrays), sum(arrays))
