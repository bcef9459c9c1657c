"""What all forms of cf.attention share.

CLFUSE_ATTENTIONS=1000, or a range such as 200:300, runs more random cases, and whole sweeps.
"""

import os

import numpy as np
import pytest
from random_attentions import FORMS, random_attention
from support import assert_right, generic_source, simulated

import clfuse as cf
from clfuse.analysis.sweep.dimensions import dimensions_of
from clfuse.analysis.sweep.shapes import Grid, in_several_groups, other_leftovers
from clfuse.analysis.trace.visits import key_visits
from clfuse.core.errors import DTypeError, LimitError, OptionError, ShapeError
from clfuse.core.target import Target
from clfuse.program import plan_of

LONG = os.environ.get("CLFUSE_ATTENTIONS")
SEEDS = range(*map(int, (LONG or "15").split(":")))
# Each has several blocks of queries and of keys, on a few dozen of each.
SMALL = {
    "native": {"gemm": "native", "tile": (4, 4)},
    "packed": {"gemm": "packed", "tile": (4, 4), "v0": 2, "k0": 4, "h0": 2},
    "dot": {"gemm": "dot", "tile": (1, 4), "v0": 7, "k0": 4, "h0": 2},
    "local": {"gemm": "local", "tile": (2, 4), "work_group": (3, 2), "k0": 2},
}
# The smallest of each form, since a sweep builds a kernel for each leftover.
TINY = {
    "native": {"gemm": "native", "tile": (2, 2), "k0": 2},
    "packed": {"gemm": "packed", "tile": (2, 2), "v0": 1, "k0": 2, "h0": 2},
    "dot": {"gemm": "dot", "tile": (1, 2), "v0": 2, "k0": 2, "h0": 2},
    "local": {"gemm": "local", "tile": (1, 2), "work_group": (2, 2), "k0": 1},
    "mma": {"gemm": "mma", "tile": (1, 8), "work_group": (16, 2), "k0": 1},
}
AVX2 = Target(kind="cpu", vector_bytes=32)


def causal(q, k, v):
    return cf.attention(q, k, v, causal=True)


def full(q, k, v):
    return cf.attention(q, k, v)


def normal(*shapes, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def by_definition(q, k, v, is_causal, scale=None):
    """Query by query, in float64."""
    q, k, v = (x.astype(float) for x in (q, k, v))
    scale, rows = scale or q.shape[-1] ** -0.5, []
    with np.errstate(all="ignore"):
        for row in range(q.shape[-2]):
            seen = np.s_[..., : row + 1 if is_causal else None, :]
            rows.append(cf.softmax(q[..., [row], :] @ k[seen].mT * scale) @ v[seen])
    return np.concatenate(rows, axis=-2)


def tiny(form, *shapes):
    arrays = normal(*shapes, dtype=np.float16 if form == "mma" else np.float32)
    return cf.fuse(causal, *arrays, **TINY[form])


@pytest.fixture(scope="module", params=SMALL)
def small(request):
    return cf.fuse(causal, *normal((21, 6), (19, 6), (19, 5)), **SMALL[request.param])


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(5, 9), (9, 5), (1100, 1000)])
def test_plain_arrays_give_the_definition(is_causal, queries, keys):
    q, k, v = normal((2, 1, queries, 4), (keys, 4), (1, keys, 3), dtype=float)
    got = cf.attention(q, k, v, causal=is_causal, scale=0.3)
    np.testing.assert_allclose(got, by_definition(q, k, v, is_causal, 0.3), atol=1e-12)


def test_the_result_has_the_dtype_of_its_operands():
    q, k = normal((3, 4), (5, 4), dtype=np.float16)
    assert cf.attention(q, k, k, scale=np.float64(2)).dtype == np.float16
    assert cf.attention(q, k.astype(np.float32), k).dtype == np.float32


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_attention_is_right_and_in_bounds(seed, simulator):
    case = random_attention(seed)
    print(case.text, case.options, *(np.shape(x) for x in case.arguments), sep="\n")
    simulated(simulator, cf.fuse(case.fn, *case.arguments, **case.options), *case.arguments)


@pytest.mark.parametrize("seed", SEEDS if LONG else range(15, 20))
def test_a_random_attention_is_right_on_the_device_and_has_no_race(seed):
    case = random_attention(seed)
    print(case.text, case.options, *(np.shape(x) for x in case.arguments), sep="\n")
    program = cf.fuse(case.fn, *case.arguments, **case.options)
    program.check(*case.arguments).raise_if_wrong()
    (number,) = (n for n, each in enumerate(program.kernels) if each.name.startswith("attention"))
    trace = program.trace(*case.arguments, kernel=number)
    assert (trace.violations, trace.races) == ([], [])


def test_each_form_is_proved_right_and_has_no_race(small):
    assert_right(small)
    trace = small.trace()
    assert not trace.races
    assert not trace.violations
    assert (trace.stores["out"] == 1).all()


def test_a_masked_key_has_no_effect_whatever_it_holds(small):
    q, k, v = normal((21, 6), (19, 6), (19, 5))
    before = small(q, k, v)
    k[14], v[10, :3] = np.nan, (np.nan, np.inf, -np.inf)
    after = small(q, k, v)
    np.testing.assert_array_equal(after[:10], before[:10])
    np.testing.assert_allclose(after, by_definition(q, k, v, True), atol=1e-5)
    np.testing.assert_allclose(causal(q, k, v), after, atol=1e-5)
    small.check(q, k, v).raise_if_wrong()


@pytest.mark.parametrize("size", [1e3, 1e30])
def test_huge_and_infinite_scores_give_what_softmax_does(small, size):
    q, k, v = normal((21, 6), (19, 6), (19, 5))
    q *= size
    # The first block's scores are all -inf, and a later key's is +inf.
    q[:, 0], k[:9, 0], k[17, 0] = 1, -np.inf, np.inf
    got = small(q, k, v)
    assert np.flatnonzero(np.isfinite(got).all(1)).tolist() == list(range(9, 17))
    np.testing.assert_allclose(got, by_definition(q, k, v, True), atol=1e-5)
    assert_right(small, q, k, v)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("key <= row + i", "key <= row + i + 1"),
        ("min(row + M0, KEYS)", "min(row + M0, KEYS - 1)"),
        ("row_sum[i] * shrink[i]", "row_sum[i]"),
        ("0.4082483f", "0.4083f"),
    ],
)
def test_check_finds_a_fault_in_the_kernel(right, wrong):
    program = cf.fuse(causal, *normal((20, 6), (19, 6), (19, 4)), **SMALL["native"])
    assert right in program.source
    assert not program.with_source(program.source.replace(right, wrong)).check().ok


def test_only_the_blocks_that_a_query_sees_are_visited(small):
    trace = small.trace()
    visits = key_visits(trace, plan_of(small), 0)
    np.testing.assert_array_equal(visits.visited, visits.needed)
    assert not visits.visited[0, -1]
    title = trace.plot("attention").get_label()
    assert f"{visits.needed.sum()} of {visits.needed.size} blocks visited" in title


@pytest.mark.parametrize("form", ["native", "packed"])
def test_no_key_after_the_last_query_is_loaded(form):
    trace = cf.fuse(causal, *normal((9, 2), (19, 2), (19, 2)), **SMALL[form]).trace()
    assert np.flatnonzero(trace.loads["k"][:, 0]).tolist() == list(range(9))


def test_the_picture_is_measured_even_where_one_tensor_holds_q_and_k():
    shifted = cf.fuse(lambda x: causal(x[:, 8:], x, x), cf.Spec((2, 16, 4)), **SMALL["native"])
    visits = key_visits(shifted.trace(), plan_of(shifted), 1)
    assert visits.visited.sum(1).tolist() == [4, 8]
    edited = shifted.with_source(shifted.source.replace("min(row + M0, KEYS)", "KEYS"))
    assert key_visits(edited.trace(), plan_of(edited), 1).visited.all()
    with pytest.raises(OptionError, match="has none"):
        cf.fuse(cf.relu, cf.Spec(4)).trace().plot("attention")


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_split_heads_and_a_tail_are_one_kernel(dtype):
    def block(qkv, gate):
        q, k, v = (qkv.reshape(70, 3, 2, 24)[:, n].transpose(1, 0, 2) for n in range(3))
        return cf.attention(q, k, v, causal=True) * gate

    program = cf.fuse(block, cf.Spec((70, 144), dtype), cf.Spec(24, dtype))
    assert len(program.kernels) == 1
    assert_right(program)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("queries", "keys"), [(7, 9), (1, 2**22), (100_003, 99_991)])
def test_no_length_needs_a_temporary(queries, keys, dtype, schedules):
    specs = [cf.Spec((2, *shape), dtype) for shape in [(queries, 21), (keys, 21), (keys, 35)]]
    for form in [None, *FORMS[: None if dtype == np.float16 else -1]]:
        program = cf.fuse(causal, *specs, gemm=form)
        assert (len(program.kernels), plan_of(program).temporaries) == (1, [])


def test_cost_counts_the_pairs_that_are_seen():
    costs = [cf.fuse(fn, *[cf.Spec((2048, 16))] * 3).cost() for fn in (full, causal)]
    assert [cost.flops for cost in costs] == [2048 * 2048 * 64, 1024 * 2049 * 64]


@pytest.mark.parametrize(
    ("form", "depth_step", "key_step"), [("packed", 2, 2), ("local", 4, 2), ("mma", 16, 16)]
)
def test_a_sweep_tries_each_leftover_of_the_keys_and_a_second_block(form, depth_step, key_step):
    plan = plan_of(tiny(form, (5, 2), (3, 2), (3, 2)))
    dimensions = dimensions_of(plan)
    grid = Grid.over(dimensions)
    assert dimensions[3].extent.axes == {("k", 0), ("v", 0)}
    assert grid.ranges[2][-1] == 2 * depth_step
    tried = [grid.ragged, *other_leftovers(dimensions, grid)]
    assert {shape[3] % key_step for shape in tried} == set(range(key_step))
    queries, *_, keys = in_several_groups(dimensions)
    assert (np.array([queries, keys]) > plan.main.schedule.block).all()


@pytest.mark.parametrize("form", FORMS)
def test_a_sweep_finds_each_form_right(form, monkeypatch):
    if not LONG:  # The program's own shape is left, and one with several groups and blocks.
        monkeypatch.setattr(Grid, "shapes", lambda grid: [])
        monkeypatch.setattr("clfuse.analysis.sweep.run.other_leftovers", lambda *_: [])
    sweep = tiny(form, (2, 5, 3), (2, 7, 3), (2, 7, 4)).sweep(progress=False)
    print(sweep)
    assert sweep.ok
    assert len(sweep.results) > 1


def test_a_planted_mistake_shows_where_it_leaves_no_work_item():
    program = tiny("mma", (3, 2), (3, 2), (3, 5)).replace(mistake="grid_rounded_down")
    assert program.check().unwritten == 15


def test_the_steps_show_the_running_maximum():
    q, k = np.ones((4, 1), np.float32), np.float32([[2], [1], [5], [3], [9]])
    steps = cf.fuse(causal, q, k, k, gemm="native", tile=(1, 1)).steps(q, k, k, work_item=(3, 0))
    maxima = [step.values["row_max"] for step in steps if "row_max" in step.written]
    assert maxima[1:] == [2, 2, 5, 5]


def test_under_jit_the_scale_is_a_run_time_value():
    attend = cf.jit(lambda q, k, v, scale: cf.attention(q, k, v, scale=scale))
    q, k, v = normal((3, 4), (5, 4), (5, 2))
    for scale in (0.5, -2.0):
        expected = by_definition(q, k, v, False, scale)
        np.testing.assert_allclose(attend(q, k, v, scale), expected, atol=1e-5)
    assert attend.program(q, k, v, 0.5).source == attend.program(q, k, v, -2.0).source


def test_under_jit_it_may_replace_its_own_operand():
    def mix(x):
        x[:] = causal(x, x, x)

    (x,) = normal((9, 4))
    expected = by_definition(x, x, x, True)
    cf.jit(mix)(x)
    np.testing.assert_allclose(x, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("queries", "width", "name"),
    [(512, 64, "packed"), (1, 64, "dot"), (512, 2000, "dot"), (16, 20_000, None)],
)
def test_a_cpu_takes_the_form_that_fills_its_lanes_and_fits(queries, width, name):
    specs = cf.Spec((queries, width)), *[cf.Spec((4096, width))] * 2
    kernel = f"attention_{name}" if name else "attention"
    assert f"void {kernel}(" in generic_source(full, *specs, target=AVX2)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(4,), (5, 4), (5, 4)], r"q\[None\]"),
        ([(3, 4), (4, 5), (5, 4)], "not its transpose"),
        ([(3, 4), (5, 4), (6, 4)], "5 keys and 6 values"),
        ([(3, 4), (0, 4), (0, 4)], "at least one key"),
        ([(4, 3, 4), (2, 5, 4), (2, 5, 4)], "groups"),
    ],
)
def test_shapes_that_do_not_fit_are_refused_alike_on_arrays_and_tensors(shapes, message):
    for call in (full, lambda *arrays: cf.fuse(full, *arrays)):
        with pytest.raises(ShapeError, match=message):
            call(*normal(*shapes))


def test_other_bad_input_is_refused_with_a_remedy():
    (x,), wide = normal((3, 4)), [cf.Spec((16, 20_000))] * 3
    with pytest.raises(DTypeError, match=r"k\.astype"):
        cf.attention(x, x.astype(int), x)
    with pytest.raises(OptionError, match="no mask"):
        cf.attention(x, x, x, causal=np.tri(3, dtype=bool))
    with pytest.raises(OptionError, match="Multiply q"):
        cf.attention(x, x, x, scale=x)
    with pytest.raises(DTypeError, match="does not fit float32"):
        cf.attention(x, x, x, scale=10**400)
    with pytest.raises(OptionError, match=r"work_group=\(1, 1\)"):
        cf.fuse(full, x, x, x, gemm="packed", work_group=(2, 1))
    with pytest.raises(OptionError, match="Use v0=4"):
        cf.fuse(full, x, x, x, gemm="packed", tile=(16, 4), v0=5)
    with pytest.raises(LimitError, match='gemm="native"'):
        generic_source(full, *wide, target=AVX2, gemm="packed")
