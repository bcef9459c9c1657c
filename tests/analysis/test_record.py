"""The pass over text and the pass over IR keep the same record of the same kernel."""

import collections
import os

import numpy as np
import pytest
from random_programs import random_case
from support import affine, operands

import clfuse as cf
from clfuse.core.tiling import STRATEGIES


def elements(record):
    """Every element that was moved: by whom, on which line, in which interval, with what bits."""
    found = collections.Counter()
    for runs in record.accesses:
        site, size = runs.site, record.specs[runs.tensor].dtype.itemsize
        columns = (runs.items.tolist(), runs.offsets.tolist(), runs.intervals.tolist())
        for run, (item, offset, interval) in enumerate(zip(*columns, strict=True)):
            for start in range(0, site.size, size):
                bits = b"" if runs.values is None else runs.values[run, start : start + size]
                where = runs.tensor, site.space, offset + start
                found[site.line, site.kind, item, *where, interval, bytes(bits)] += 1
    for each in record.barriers:
        found.update((each.site.line, item) for item in each.items.tolist())
    return found


def assert_same_record(program, *arguments):
    text = program.with_source(program.kernels[-1].source)
    of_ir, of_text = program.trace(*arguments), text.trace(*arguments)
    assert elements(of_text.record) == elements(of_ir.record)
    assert of_text.violations == of_ir.violations == of_text.races == of_ir.races == []
    assert len(of_text.padding) == len(of_ir.padding)
    for kind in ("loads", "stores", "owner"):
        np.testing.assert_equal(dict(getattr(of_text, kind)), dict(getattr(of_ir, kind)))
    return of_ir, of_text


@pytest.mark.parametrize("seed", range(int(os.environ.get("CLFUSE_CASES", 12))))
def test_the_record_of_a_random_programs_text_is_that_of_its_ir(seed):
    case = random_case(seed)
    assert_same_record(cf.fuse(case.fn, *case.arguments, **case.options), *case.arguments)


@pytest.mark.parametrize("boundary", STRATEGIES)
def test_a_local_product_and_its_text_are_both_right(boundary):
    options = {"gemm": "local", "tile": (2, 2), "work_group": (2, 2), "k0": 4}
    program = cf.fuse(affine, *operands(7, 5, 6), boundary=boundary, **options)
    of_ir, of_text = assert_same_record(program)
    own = [trace.work_item(1, 0).via_local for trace in (of_ir, of_text)]
    assert own[0]["a"].shape == (12, 2)
    np.testing.assert_equal(*own)


def test_a_program_and_its_text_get_one_verdict():
    program = cf.fuse(affine, *operands(7, 5, 6), gemm="local", tile=(2, 2), work_group=(2, 2))
    assert program.with_source(program.source).check().outcome == program.check().outcome == "right"
