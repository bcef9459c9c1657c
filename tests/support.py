"""What several test files share."""

import numpy as np

import clfuse as cf
from clfuse.analysis.check.cells import WRONG, judge
from clfuse.analysis.check.reference import reference
from clfuse.core.options import Options
from clfuse.core.target import Target
from clfuse.graph.capture import capture, parameter_names
from clfuse.lowering.generated import plan_generated
from clfuse.lowering.plan import Generated, source_of
from clfuse.runtime.guarded import run_guarded
from clfuse.runtime.job import job_inputs, plain_job


def layer(a, b, bias):
    return np.floor(cf.relu(a @ b + bias))


def affine(a, b, bias):
    return a @ b + bias


def pure(fn):
    """For `cf.fuse`: `fn` changes copies of the arguments, which come before its own results."""

    def changed(*arrays):
        if recording := getattr(arrays[0], "recording", None):
            recording.may_mutate = True
        own = [array.copy() for array in arrays]
        results = fn(*own)
        return (*own, *(() if results is None else results))

    return changed


def operands(m, n, k, dtype=np.float32):
    return cf.Spec((m, k), dtype), cf.Spec((k, n), dtype), cf.Spec(n, dtype)


def small_integers(*shapes, dtype=np.float32, seed=0):
    """Arrays whose sums of products are exact in any order."""
    rng = np.random.default_rng(seed)
    return [rng.integers(-4, 5, getattr(s, "shape", s)).astype(dtype) for s in shapes]


def generic_source(fn, *specs, **options):
    """The source for a device that is the same on every machine."""
    parameters = dict(zip(parameter_names(fn, len(specs)), specs, strict=True))
    return source_of(
        plan_generated(Generated(capture(fn, parameters)), fn, Options().updated(options), Target())
    )


def assert_right(program, *args):
    report = program.check(*args)
    report.raise_if_wrong()
    assert not report.inconclusive


def assert_traces_clean(program):
    for number in range(len(program.kernels)):
        trace = program.trace(kernel=number)
        assert trace.violations == []
        assert any(counts.any() for counts in trace.stores.values())


def simulated(simulator, program, *args):
    """Run under Oclgrind, on buffers with no padding. It must find nothing, and be right."""
    own, arguments = program._plan, program._arguments(args)
    job, inputs = plain_job(own), job_inputs(own, arguments)
    assert simulator.findings(job, inputs) == []
    outcomes, known = simulator.child.run(run_guarded, job, inputs), reference(own, arguments)
    judged = {n: judge(outcomes, n, known.expected[n], known.allowed[n]) for n in own.results}
    assert all((cells.codes < WRONG).all() for cells in judged.values())
    return [cells.got for cells in judged.values()]
