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

# Members that only clfuse's own modules use, and that the manual does not name.
INTERNAL = {
    "Cells": {"codes", "count", "is_"},
    "Trace": {"faults", "launch", "racing", "record", "site_costs", "touches"},
    "Violation": {"missed_by", "other_line"},
    "Race": {"same_group"},
    "Racer": {"is_copy", "is_staged", "who"},
    "AccessSite": {"what"},
    "GroupTrace": {"local_arrays", "shapes", "title"},
}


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
    text = "__kernel void k(__global int *out) { out[0] = get_global_id(0); }"
    racy = cf.opencl(text, cf.Out(1, "int32"), global_size=2, local_size=2)
    (race,) = racy.trace().races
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
        "Jitted": cf.jit(cf.relu),
        "Race": race,
        "Racer": race.first,
        "AccessSite": trace.sites[0],
        "GroupTrace": trace.group(0, 0),
        "Step": racy.steps(work_item=(0, 0))[0],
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


def surface(kind):
    thing = offered()[kind]
    names = getattr(thing, "__all__", None) if inspect.ismodule(thing) else dir(thing)
    is_property = {name for name in names if isinstance(getattr(type(thing), name, 0), property)}
    public = (name for name in names if name[0] != "_" and name not in INTERNAL.get(kind, ()))
    return {n: None if n in is_property else parameters(getattr(thing, n)) for n in public}


def by_position(listed):
    return [each for each in listed if each.startswith("positional")]


def released():
    return json.loads(Path(__file__).with_name("released.json").read_text())


@pytest.mark.parametrize("kind", released() if __name__ != "__main__" else ())
def test_released_names_and_signatures_still_hold(kind):
    now = surface(kind)
    for name, old in released()[kind].items():
        assert name in now
        if old is not None:
            new = now[name]
            assert by_position(new)[: len(by_position(old))] == by_position(old), name
            assert set(old) <= set(new), name
            # What was added is optional.
            assert all("=" in each or "var_" in each for each in set(new) - set(old)), name


if __name__ == "__main__":
    rows = (f" {json.dumps(kind)}: {json.dumps(surface(kind))}" for kind in offered())
    print("{\n" + ",\n".join(rows) + "\n}")
