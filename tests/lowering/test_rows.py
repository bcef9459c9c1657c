"""A row's reductions and the steps that use them are one kernel."""

import numpy as np
import pytest
from support import assert_right, assert_traces_clean, generic_source, simulated

import clfuse as cf
from clfuse.core.tiling import STRATEGIES

ALONG = {"axis": -1, "keepdims": True}


def layer_norm(x, gain, bias):
    return (x - x.mean(**ALONG)) / np.sqrt(x.var(**ALONG) + 1e-5) * gain + bias


def rms_norm(x, residual, gain):
    y = x + residual
    return y, y / np.sqrt((y * y).mean(**ALONG) + 1e-5) * gain


def log_sum_exp(x):
    top = x.max(1)
    return top + np.log(np.exp(x - top[:, None]).sum(1))


def softmax_of_a_vector(x):
    weights = np.exp(x - x.max())
    return weights / weights.sum()


def mixed(x, bias, scale):
    """Operands and results of both kinds, with a sum that sees any cell counted twice."""
    total = (x + bias).sum(-1) * scale
    centred = x - total[..., None]
    return centred * centred.min(**ALONG), total


def whole_numbers(*shapes):
    return [np.random.default_rng(1).integers(1, 6, shape).astype(np.float32) for shape in shapes]


FUNCTIONS = {
    "softmax": (cf.softmax, (7, 37)),
    "log softmax": (cf.log_softmax, (2, 3, 20)),
    "layer norm": (layer_norm, (5, 44), 44, 44),
    "rms norm": (rms_norm, (5, 19), (5, 19), 19),
    "log sum exp": (log_sum_exp, (9, 9)),
    "vector": (softmax_of_a_vector, 101),
}


@pytest.mark.parametrize("work_group", [None, (2, 4)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_is_one_kernel_and_right(name, work_group):
    fn, *shapes = FUNCTIONS[name]
    tile = work_group and (1, 4)
    program = cf.fuse(fn, *map(cf.Spec, shapes), work_group=work_group, tile=tile)
    assert len(program.kernels) == 1
    assert_right(program)


@pytest.mark.parametrize("boundary", STRATEGIES)
def test_each_cell_counts_once_under_every_strategy(boundary):
    arrays = whole_numbers((2, 5, 23), 23, 5)
    program = cf.fuse(mixed, *arrays, tile=(2, 3), work_group=(2, 3), boundary=boundary)
    assert len(program.kernels) == 1
    for got, expected in zip(program(*arrays), mixed(*arrays), strict=True):
        np.testing.assert_array_equal(got, expected)


def test_a_shared_row_is_read_once_and_has_no_race(simulator):
    program = cf.fuse(cf.softmax, cf.Spec((5, 44)), tile=(1, 4), work_group=(2, 4))
    trace = program.trace()
    assert (trace.loads["x"] == 1).all() and (trace.stores["out"] == 1).all()
    assert not trace.violations and not trace.races
    assert trace.owner["out"][0, ::4].tolist() == [0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2]
    simulated(simulator, program)


def test_a_row_that_does_not_fit_is_read_again():
    program = cf.fuse(cf.softmax, cf.Spec((2, 601)), tile=(1, 1), work_group=(1, 2))
    assert program.cost().bytes_loaded == 3 * 2 * 601 * 4
    assert_right(program)


def test_each_exponential_is_taken_once():
    assert cf.fuse(cf.softmax, cf.Spec((8, 64))).source.count("// exp(") == 1
    assert generic_source(cf.softmax, cf.Spec((8, 64))).count("// exp(") == 1


@pytest.mark.parametrize(
    ("fn", "skips"),
    [
        (cf.log_softmax, True),
        (log_sum_exp, True),
        (lambda x: x - x.max(**ALONG), False),
        (lambda x: (cf.softmax(x), x.max(**ALONG)), False),
        (lambda x: x.min(**ALONG) + np.isnan(x - x.min(**ALONG)).sum(**ALONG), False),
    ],
)
def test_a_maximum_skips_a_nan_only_if_the_results_are_the_same(fn, skips):
    (x,) = whole_numbers((5, 9))
    x[0, 3], x[1], x[2, 8], x[3, :8] = np.nan, np.nan, np.inf, -np.inf
    program = cf.fuse(fn, x)
    assert ("skip a NaN" in program.source) == skips
    with np.errstate(invalid="ignore"):
        assert program.check(x).ok


def test_layer_norm_takes_its_mean_once():
    (kernel,) = cf.fuse(layer_norm, cf.Spec((4, 8)), cf.Spec(8), cf.Spec(8)).explain().groups
    assert kernel.operators[:4] == ("mean", "subtract", "square", "mean")
    assert kernel.operators.count("subtract") == 1


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_other_types_and_a_transposed_operand(dtype):
    def fn(x):
        return x.T - x.T.max(**ALONG), x.T.mean(**ALONG) < x.T

    program = cf.fuse(fn, cf.Spec((13, 6), dtype), tile=(1, 4), work_group=(1, 2))
    assert_right(program)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x - x.max(1),
        lambda x: x - x.max(1, keepdims=True).T,
        lambda x: x - x.max(1, keepdims=True)[::-1],
        lambda x: x - (x / x.sum(**ALONG)).T,
        lambda x: x - x.max(1)[:, None] - x.max(0),
    ],
)
def test_a_row_that_needs_another_row_has_a_later_kernel(fn):
    program = cf.fuse(fn, cf.Spec((6, 6)))
    assert len(program.kernels) > 1
    assert_right(program)


def test_a_few_long_rows_are_shared_among_work_groups():
    assert len(cf.fuse(cf.softmax, cf.Spec((2, 300_000))).kernels) > 1
    assert len(cf.fuse(cf.softmax, cf.Spec((200, 300_000))).kernels) == 1


def test_a_long_loop_of_normalisations_has_text_in_proportion():
    def normalise(x):
        for _ in range(60):
            x = x / x.sum(**ALONG)
        return x

    assert cf.fuse(normalise, cf.Spec((4, 8))).source.count("// divide(") < 60 * 16


def test_a_mistake_shows_and_a_schedule_can_be_set_again():
    program = cf.fuse(cf.softmax, cf.Spec((5, 11)), tile=(1, 4), work_group=(1, 2))
    assert program.replace(kernel=0, **program.kernels[0].options).source == program.source
    assert_traces_clean(program)
    assert not program.replace(mistake="grid_rounded_down").check().ok
