"""Elementwise chains on transposed tensors: turned in registers, or staged in local memory."""

from dataclasses import replace

import numpy as np
import pytest
from support import assert_right

import clfuse as cf
from clfuse.core.tiling import STRATEGIES
from clfuse.runtime import devices

FORMS = {
    "turned": {"tile": (8, 8)},
    "staged": {"tile": (4, 2), "work_group": (3, 4), "gemm": "local"},
}


def transposed_add(x, y):
    return x.T + y


def numbered(*shape, dtype="float32"):
    return (np.arange(np.prod(shape)) % 2039).reshape(shape).astype(dtype)


def aim_at(monkeypatch, **facts):
    own = devices.target_of
    monkeypatch.setattr(devices, "target_of", lambda device: replace(own(device), **facts))


@pytest.fixture(params=["cpu", "gpu"])
def kind(request, monkeypatch):
    aim_at(monkeypatch, kind=request.param, vector_bytes=16)
    return request.param


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("boundary", STRATEGIES)
def test_each_strategy_stores_the_cells_that_it_predicts(form, boundary):
    x, y = numbered(19, 29), numbered(29, 19)
    program = cf.fuse(transposed_add, x, y, boundary=boundary, **FORMS[form])
    assert ("x_block" if form == "staged" else "x_columns") in program.source
    np.testing.assert_array_equal(program(x, y), x.T + y)
    trace = program.trace(x, y)
    assert not trace.races
    assert not trace.violations
    np.testing.assert_array_equal(trace.owner["out"], program.kernels[0].tiling.owner)


@pytest.mark.parametrize("form", FORMS)
def test_any_dtypes_and_views_may_be_mixed(form):
    def fn(half, flag, byte, row):
        return np.where(flag.T, half.T[::-1] + half.T, byte.T) + row

    arrays = [numbered(11, 21, dtype=dtype) for dtype in ("float16", "uint8")]
    arrays = [arrays[0], arrays[1] % 3 == 0, arrays[1], numbered(11)]
    np.testing.assert_array_equal(cf.fuse(fn, *arrays, **FORMS[form])(*arrays), fn(*arrays))


@pytest.mark.parametrize(
    ("shape", "order", "plane"),
    [
        ((257, 259), (1, 0), (259, 257)),
        ((2, 37, 31, 30), (0, 2, 3, 1), (31 * 30, 37)),
        ((2, 111, 110, 3), (0, 3, 1, 2), (3, 111 * 110)),
        ((41, 40, 43), (2, 1, 0), (43, 40 * 41)),
    ],
)
def test_by_default_the_rows_of_a_large_copy_follow_its_operand(kind, shape, order, plane):
    x = numbered(*shape)
    program = cf.fuse(lambda x: x.transpose(order), x)
    tiling = program.kernels[0].tiling
    assert (tiling.rows.length, tiling.columns.length) == plane
    assert ("x_block" if kind == "gpu" else "x_columns") in program.source
    np.testing.assert_array_equal(program(x), x.transpose(order))


def test_a_transposed_result_is_turned_in_registers(kind):
    x = numbered(257, 259)
    program = cf.fuse(lambda x: x + 1, x, out=cf.Spec(x.shape, strides=(4, 4 * 257)))
    assert "out_columns" in program.source
    assert_right(program)


def test_a_staged_block_is_coalesced_and_meets_in_no_bank(monkeypatch):
    aim_at(monkeypatch, kind="gpu")
    program = cf.fuse(transposed_add, cf.Spec((64, 128)), cf.Spec((128, 64)), gemm="local")
    sites = program.trace().sites
    assert {site.bank_conflict for site in sites if site.space == "local"} == {1}
    assert {site.cache_lines for site in sites if site.space == "global"} == {2}  # of 64 bytes


def test_blocks_that_do_not_fit_are_turned_in_registers(monkeypatch):
    aim_at(monkeypatch, kind="gpu", local_bytes=1024)
    source = cf.fuse(transposed_add, cf.Spec((512, 256)), cf.Spec((256, 512))).source
    assert "x_columns" in source


def test_a_small_tensor_keeps_the_plain_form(kind):
    source = cf.fuse(transposed_add, cf.Spec((37, 53)), cf.Spec((53, 37))).source
    assert "x_columns" not in source
    assert "x_block" not in source
