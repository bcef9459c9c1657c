"""gemm="mma", through its twins. CLFUSE_PRODUCTS=500 runs the long form of the random cases."""

import os
import re

import numpy as np
import pytest
from random_products import PRODUCTS, random_product
from support import affine, assert_right, operands, pretend, simulated, small_integers

import clfuse as cf
from clfuse.core.errors import OptionError
from clfuse.core.tiling import STRATEGIES
from clfuse.lowering import workspace
from clfuse.program import plan_of

SEEDS = range(*map(int, os.environ.get("CLFUSE_PRODUCTS", str(len(PRODUCTS))).split(":")))
ONE_WARP = {"gemm": "mma", "tile": (2, 4), "work_group": (8, 4)}


def halves(m, n, k):
    return operands(m, n, k, np.float16)


def convolve(x, w):
    return cf.conv2d(x, w, padding=1)


@pytest.fixture
def h100(large_gpu, monkeypatch):
    """Its kernels have the twins too, so any device can run them."""
    pretend(monkeypatch, has_mma=True, casts_for_wide_access=True, local_bytes=200 * 1024)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_product_agrees_with_numpy(seed):
    case = random_product(seed)
    print(case.text, case.options, [x.shape for x in case.arguments], sep="\n")
    program = cf.fuse(case.fn, *case.arguments, **case.options)
    assert any(kernel.options.gemm == case.options["gemm"] for kernel in program.kernels)
    program.check(*case.arguments).raise_if_wrong()


@pytest.mark.parametrize("boundary", STRATEGIES)
def test_each_strategy_is_exact_and_stores_what_its_tiling_predicts(boundary):
    arrays = small_integers(*halves(19, 17, 35), dtype=np.float16)
    program = cf.fuse(affine, *arrays, boundary=boundary, **ONE_WARP)
    np.testing.assert_array_equal(program(*arrays), affine(*arrays))
    trace = program.trace(*arrays)
    assert not trace.races
    assert not trace.violations
    np.testing.assert_array_equal(trace.stores["out"], program.kernels[-1].tiling.store_counts)


def test_nothing_is_read_outside_a_buffer_under_oclgrind(simulator):
    arrays = small_integers(*halves(17, 19, 21), dtype=np.float16)
    simulated(simulator, cf.fuse(affine, *arrays, **ONE_WARP), *arrays)


def test_an_h100s_largest_block_is_exact_on_rows_that_are_not_aligned(h100, monkeypatch):
    pretend(monkeypatch, compute_units=1)
    arrays = small_integers(*halves(125, 251, 131), dtype=np.float16)
    program = cf.fuse(affine, *arrays)
    assert [kernel.name for kernel in program.kernels] == ["align_a", "align_b", "gemm_mma_add"]
    assert (program.options.tile, program.options.work_group) == ((16, 8), (8, 16))
    np.testing.assert_array_equal(program(*arrays), affine(*arrays))


@pytest.mark.parametrize(("k0", "depth"), [(16, 16), (16, 40), (16, 120), (32, 200), (64, 250)])
def test_a_pipeline_that_holds_its_fragments_is_exact_and_has_no_race(h100, k0, depth):
    """On NVIDIA the first run is of the PTX, and the second of its twins."""
    arrays = small_integers(*halves(19, 24, depth), dtype=np.float16)
    program = cf.fuse(affine, *arrays, **{**ONE_WARP, "tile": (4, 8), "k0": k0})
    for each in (program, program.with_source("#define NO_PTX\n" + program.source)):
        np.testing.assert_array_equal(each(*arrays), affine(*arrays))
    trace = program.trace(*arrays)
    assert (trace.races, trace.violations) == ([], [])


def test_groups_that_go_down_bands_store_each_cell_once():
    program = cf.fuse(np.matmul, *halves(18, 16 * 34 + 3, 8)[:2], **ONE_WARP)
    assert_right(program)
    trace = program.trace()
    assert (trace.stores["out"] == 1).all()
    # The launch's 17th group has the first block of the second row.
    assert trace.owner["out"][16, 0] == 16 * 4


def test_it_is_the_default_only_for_large_float16_where_the_instruction_exists(h100, monkeypatch):
    def form(*specs, fn=affine, **options):
        return cf.fuse(fn, *specs, **options).options.gemm

    layer = [cf.Spec(shape, np.float16) for shape in [(8, 56, 56, 64), (3, 3, 64, 64)]]
    assert form(*halves(4096, 4096, 4096)) == form(*layer, fn=convolve) == "mma"
    assert [form(*halves(rows, 4096, 4096)) for rows in (8, 9)] == ["local_split", "mma"]
    assert form(*operands(4096, 4096, 4096)) == "local"
    assert form(*halves(4096, 4096, 4096), accumulate="float16") == "local"
    assert form(*halves(37, 53, 21)) == "native"
    assert form(*halves(64, 64, 2**16)) == "local_split"
    pretend(monkeypatch, has_mma=False)
    assert form(*halves(4096, 4096, 4096)) == form(*layer, fn=convolve) == "local"


@pytest.mark.parametrize(
    "options",
    [{"tile": (6, 16)}, {"tile": (1, 1)}, {"work_group": (3, 4)}, {**ONE_WARP, "tile": (4, 2)}],
)
def test_a_block_that_it_cannot_take_is_refused_with_one_that_it_can(options):
    with pytest.raises(OptionError, match="The nearest is") as refusal:
        cf.fuse(affine, *halves(40, 40, 40), **{**options, "gemm": "mma"})
    sides = list(map(int, re.findall(r"\d+", str(refusal.value).partition("nearest")[2])))
    assert cf.fuse(affine, *halves(40, 40, 40), gemm="mma", tile=sides[:2], work_group=sides[2:])


@pytest.mark.parametrize(
    ("specs", "options", "remedy"),
    [
        (operands(9, 9, 9), {}, r"has float32.*astype\(np.float16\)"),
        (halves(9, 9, 9), {"accumulate": "float16"}, 'accumulate="float32"'),
        (halves(9, 9, 9), {"k0": 4}, "Use k0=16"),
        (halves(9, 9, 9), {"k0": 32, "gemm": "local"}, "from 1 to 16"),
    ],
)
def test_other_refusals_name_their_remedy(specs, options, remedy):
    with pytest.raises(OptionError, match=remedy):
        cf.fuse(affine, *specs, **{"gemm": "mma", **options})


def test_a_device_with_no_room_for_a_warp_is_refused(monkeypatch):
    pretend(monkeypatch, max_work_group=16)
    with pytest.raises(OptionError, match=r'32 items.*Use gemm="native"'):
        cf.fuse(affine, *halves(9, 9, 9), gemm="mma")


def test_a_long_step_is_for_the_product_alone():
    program = cf.fuse(lambda a, b: (a @ b).sum(0), *halves(40, 40, 70)[:2], gemm="mma", k0=64)
    schedules = [kernel.schedule for kernel in plan_of(program).kernels]
    (first,) = (each.k0 for each in schedules if each.gemm == "mma")
    others = [each.k0 for each in schedules if each.gemm != "mma"]
    assert (first, max(others) <= 16) == (64, True)


def test_the_swizzle_takes_the_bank_conflicts_out_of_the_fragment_loads():
    def conflicts(form):
        block = {"tile": (4, 8), "work_group": (4, 8), "k0": 64}
        trace = cf.fuse(np.matmul, *halves(16, 64, 64)[:2], gemm=form, **block).trace()
        loads = (s for s in trace.sites if s.tensor in ("a_block", "b_block") and s.kind == "load")
        return {site.bank_conflict for site in loads}

    assert conflicts("mma") == {1}
    assert min(conflicts("mma_unswizzled")) >= 4


def test_cost_counts_each_block_of_an_operand_once_for_each_group():
    cost = cf.fuse(np.matmul, *halves(32, 48, 64)[:2], **ONE_WARP).cost()
    assert (cost.bytes_loaded, cost.bytes_stored) == (2 * 3 * 2 * 16 * 64 * 2, 32 * 48 * 2)


@pytest.mark.parametrize(("columns", "is_wide"), [(24, True), (22, False)])
def test_wide_float16_accesses_are_aligned_under_oclgrind(simulator, monkeypatch, columns, is_wide):
    monkeypatch.setattr(workspace, "_TUNED_FROM", 0)
    pretend(monkeypatch, casts_for_wide_access=True)
    arrays = small_integers(*halves(17, columns, 9), dtype=np.float16)
    program = cf.fuse(affine, *arrays, gemm="mma")
    assert ("(__global uint4 *)(out" in program.source) == is_wide
    np.testing.assert_array_equal(simulated(simulator, program, *arrays)[0], affine(*arrays))


@pytest.mark.parametrize("tile", [(2, 4), (4, 8)])
def test_each_fragment_is_loaded_in_the_order_that_its_factor_needs(tile):
    options = {**ONE_WARP, "tile": tile}
    source = cf.fuse(lambda a, b: a.T @ b.T, *halves(32, 32, 32)[:2], **options).source
    assert ("b_held" in source) == (tile != ONE_WARP["tile"])
    assert re.search(r"load_fragment\(a_block.*TRANSPOSED, FOR_A\)", source)
    assert re.search(r"load_fragment\(b_block.*AS_STORED, FOR_B\)", source)
