"""Each schedule that shares, splits or stages its work, through the sweep and the race check."""

import pytest
from support import shared_schedules

import clfuse as cf
from clfuse.analysis.sweep.shapes import Grid


@pytest.mark.parametrize("name", shared_schedules())
def test_no_kernel_races_or_strays(name):
    fn, specs, options, mark = shared_schedules()[name]
    program = cf.fuse(fn, *specs, **options)
    assert mark in program.source
    for number in range(len(program.kernels)):
        trace = program.trace(kernel=number)
        assert not trace.races and not trace.violations
        assert any(counts.any() for counts in trace.stores.values())


@pytest.mark.parametrize("name", shared_schedules())
def test_a_sweep_finds_the_ragged_sizes_right(name, monkeypatch):
    """Each size costs a build, so of the grid only the one that is ragged on all axes is run."""
    monkeypatch.setattr(Grid, "shapes", lambda grid: [grid.ragged])
    fn, specs, options, _ = shared_schedules()[name]
    sweep = cf.fuse(fn, *specs, **options).sweep(progress=False)
    assert sweep.ok and len(sweep.results) > 1
