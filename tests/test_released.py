"""Whatever a release offered keeps working. released.json lists its names and signatures.

At a release, add what is new with `python tests/test_released.py > tests/released.json`.
"""

import functools
import inspect
import json
from pathlib import Path

import pytest

import clfuse as cf
from clfuse import exercises


@functools.cache
def offered():
    """One of each kind of object that users are handed."""
    found = {}

    def build(w, x, out):
        found.update(Tensor=x, Sampler=x.sampler(), Tile=w.load(x, (w.global_id(0),)))
        w.store(out, (w.global_id(0),), found["Tile"])

    cf.kernel(build, cf.Spec(2), reference=lambda x: x)
    program = cf.fuse(cf.relu, cf.Spec(2), tile=(1, 1))
    stray = cf.fuse(cf.relu, cf.Spec(3), tile=(1, 2), boundary="partial_last", mistake="no_edge")
    report, trace, tiling = program.check(), stray.trace(), cf.Tiling((3, 3), (2, 2))
    tuning = program.tune(budget=1e-6, progress=False)
    return found | {
        "clfuse": cf,
        "clfuse.exercises": exercises,
        "Program": program,
        "Kernel": program.kernels[0],
        "Options": program.options,
        "Spec": cf.Spec(1),
        "Tiling": tiling,
        "Axis": tiling.rows,
        "WorkItem": tiling.work_item(0, 0),
        "KernelWriter": cf.KernelWriter(),
        "Report": report,
        "Cells": report.results["out"],
        "Trace": trace,
        "Violation": trace.violations[0],
        "Footprint": trace.work_item(0, 0),
        "Sweep": program.sweep(progress=False),
        "Timing": program.time(repeats=1),
        "Tuning": tuning,
        "Trial": tuning.trials[0],
        "Cost": program.cost(),
        "Explanation": program.explain(),
        "KernelBox": program.explain().groups[0],
        "Comparison": cf.compare(program, stray),
        "Verdict": exercises.attempt("count_work_items", 1),
        "Explorer": cf.explore(program),
    }


def parameters(member):
    """Each as it would be written in a `def`; None for a value that is no function or class."""
    if not (inspect.isfunction(member) or inspect.ismethod(member) or inspect.isclass(member)):
        return None
    if inspect.isclass(member) and (issubclass(member, Exception) or member is cf.Program):
        return None  # Users do not make these.
    return [
        f"{p.kind.name.lower()} {p.name}" + f"={p.default!r}" * (p.default is not p.empty)
        for p in inspect.signature(member).parameters.values()
    ]


def surface(thing):
    names = getattr(thing, "__all__", None) if inspect.ismodule(thing) else dir(thing)
    is_property = {name for name in names if isinstance(getattr(type(thing), name, 0), property)}
    public = (name for name in names if not name.startswith("_"))
    return {n: None if n in is_property else parameters(getattr(thing, n)) for n in public}


def by_position(listed):
    return [each for each in listed if each.startswith("positional")]


def released():
    return json.loads(Path(__file__).with_name("released.json").read_text())


@pytest.mark.parametrize("kind", released() if __name__ != "__main__" else ())
def test_released_names_and_signatures_still_hold(kind):
    now = surface(offered()[kind])
    for name, old in released()[kind].items():
        assert name in now
        if old is not None:
            new = now[name]
            assert by_position(new)[: len(by_position(old))] == by_position(old), name
            assert set(old) <= set(new), name
            # What was added is optional.
            assert all("=" in each or "var_" in each for each in set(new) - set(old)), name


if __name__ == "__main__":
    rows = (f" {json.dumps(kind)}: {json.dumps(surface(x))}" for kind, x in offered().items())
    print("{\n" + ",\n".join(rows) + "\n}")
