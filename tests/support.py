"""What several test files share."""

from dataclasses import replace

import numpy as np

import clfuse as cf
from clfuse.analysis.check.cells import WRONG, judge
from clfuse.analysis.check.reference import reference
from clfuse.core.options import GEMM_FORMS, MMA_FORMS, Options
from clfuse.core.target import Target
from clfuse.graph.capture import capture, parameter_names
from clfuse.lowering.generated import plan_generated
from clfuse.lowering.plan import Generated, source_of
from clfuse.runtime import devices
from clfuse.runtime.guarded import run_guarded
from clfuse.runtime.job import job_inputs, plain_job

# The forms that take any dtype, tile and work-group.
GENERAL_FORMS = [form for form in GEMM_FORMS if form not in MMA_FORMS]


def pretend(monkeypatch, **facts):
    """Plan for a device that has these facts, and run on the real one."""
    own = devices.target_of
    monkeypatch.setattr(devices, "target_of", lambda device: replace(own(device), **facts))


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


def generic_source(fn, *specs, target=None, **options):
    """The source for a device that is the same on every machine."""
    parameters = dict(zip(parameter_names(fn, len(specs)), specs, strict=True))
    origin, chosen = Generated(capture(fn, parameters)), Options().updated(options)
    return source_of(plan_generated(origin, fn, chosen, target or Target()))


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


def shared_schedules():
    """Small programs: (function, specs, options, a mark of the schedule in the source)."""

    def case(fn, shapes, mark, **options):
        return fn, [cf.Spec(shape) for shape in shapes], options, mark

    def convolve(x, w):
        return cf.conv2d(x, w, padding=1)

    image, pair = [(1, 3, 3, 2), (3, 3, 2, 3)], {"tile": (1, 2), "k0": 1}
    return {
        "two stages": case(lambda x: x.sum(), [(70_001,)], "partial_sum", k0=2),
        "shared columns": case(lambda x: x.sum(0), [(9, 5)], "SHARERS", work_group=(3, 2), **pair),
        "shared row": case(cf.softmax, [(3, 11)], "SHARERS", work_group=(1, 2), **pair),
        "dot": case(lambda a, b: a @ b.T, [(3, 9), (5, 9)], "lanes", gemm="dot", tile=(1, 2), k0=2),
        "shared dot": case(
            np.matmul, [(5, 19), (19,)], "SHARERS", gemm="dot", tile=(2, 1), work_group=(1, 4), k0=2
        ),
        "split": case(np.matmul, [(19,), (19, 5)], "PART_K", gemm="split", tile=(1, 2), k0=2),
        "local split": case(
            np.matmul, [(3, 19), (19, 5)], "a_block", gemm="local_split", tile=(1, 2), k0=2
        ),
        "packed convolution": case(convolve, image, "add_border", gemm="packed", **pair),
        "local convolution": case(
            convolve, image, "a_block", gemm="local", work_group=(1, 2), **pair
        ),
        "turned transpose": case(lambda x: x.T + 1, [(7, 5)], "x_columns", tile=(2, 2)),
        "staged transpose": case(
            lambda x: x.T + 1, [(7, 5)], "x_block", gemm="local", tile=(2, 1), work_group=(1, 2)
        ),
    }
