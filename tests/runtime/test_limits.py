"""What a device cannot run is refused with a remedy, and what it lacks is steered round."""

import copy
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest
from support import small_integers

import clfuse as cf
from clfuse.core.errors import BuildError, LimitError, UnsupportedError
from clfuse.lowering.replan import replan
from clfuse.program import plan_of, with_plan
from clfuse.runtime import devices, quirks
from clfuse.runtime.session import Session, session_on

X = np.float32([1, 2, 3])
POCL = {"group_stack_bytes": 2**23, "max_work_group": 4096, "local_bytes": 2**19}


def on(program, fields, **options):
    """The program as it would be on a device with these facts."""
    plan = plan_of(program)
    return with_plan(program, replan(plan, options, target=replace(plan.target, **fields)))


def test_a_group_whose_variables_overflow_the_stack_is_refused():
    program = cf.fuse(np.matmul, cf.Spec((512, 8)), cf.Spec((8, 512)))
    options = {"gemm": "local", "tile": (8, 32), "k0": 2}
    with pytest.raises(LimitError, match=r"work_group of at most 1,\d\d\d work-items"):
        on(program, POCL, work_group=(64, 64), **options)
    on(program, POCL, work_group=(32, 32), **options)
    # With neither a barrier nor a loop in lockstep, the items use the same memory in turn.
    on(cf.fuse(np.exp, cf.Spec((512, 2048))), POCL, tile=(8, 32), work_group=(64, 64))


def test_so_is_a_handwritten_one():
    def build(w, x, out):
        tiles = [w.load(x, (0, 0), (8, 32)) for _ in range(3)]
        w.barrier()
        w.store(out, (0, 0), tiles[0] + tiles[1] + tiles[2])

    program = cf.kernel(build, cf.Spec((8, 32)), reference=lambda x: 3 * x, tile=(8, 32))
    with pytest.raises(LimitError, match="3,072 bytes for each of a group's 4,096"):
        on(program, POCL, work_group=(64, 64))


def test_the_largest_group_that_is_allowed_runs_and_traces():
    code = """if True:
        import numpy as np, clfuse as cf
        a, b = np.ones((130, 9), "f4"), np.ones((9, 515), "f4")
        options = {"gemm": "local", "tile": (8, 16), "k0": 4}

        def largest(run):
            for rows in range(64, 0, -1):
                try:
                    return run(cf.fuse(np.matmul, a, b, work_group=(rows, 64), **options))
                except cf.ClfuseError:
                    pass

        assert (largest(lambda program: program(a, b)) == 9).all()
        assert (largest(cf.Program.trace).stores["out"] == 1).all()
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("attribute", "statement", "error", "remedy"),
    [
        ("__attribute__((reqd_work_group_size(2, 1, 1)))", "", BuildError, "Make the two agree"),
        (
            "",
            "volatile __local float big[1 << 23]; big[(int)x[0]] = 1; out[0] = big[(int)x[1]];",
            LimitError,
            "33,554,432 bytes of local memory",
        ),
    ],
)
def test_text_past_the_devices_limits_is_refused(attribute, statement, error, remedy):
    text = f"{attribute} __kernel void k(__global float *x, __global float *out) {{ {statement} }}"
    with pytest.raises(error, match=remedy):
        cf.fuse(np.negative, X, tile=(1, 1), work_group=(1, 1)).with_source(text)(X)


@pytest.mark.parametrize(
    ("sizes", "remedy"), [((16, 16), "only 128 of this kernel's"), ((1, 1, 65), "each dimension")]
)
def test_a_kernels_own_limit_and_each_dimensions_are_asked_for(sizes, remedy):
    info = cl.kernel_work_group_info
    answers = {info.WORK_GROUP_SIZE: 128, info.LOCAL_MEM_SIZE: 0, info.COMPILE_WORK_GROUP_SIZE: []}
    kernel = SimpleNamespace(get_work_group_info=lambda what, device: answers[what])
    device = SimpleNamespace(
        name="A GPU", platform=SimpleNamespace(name="A"), max_work_item_sizes=[1024, 1024, 64]
    )
    with pytest.raises(LimitError, match=f"{remedy}.* smaller work_group"):
        Session._check_limits(SimpleNamespace(device=device), kernel, "k", sizes)


def test_an_accelerator_ranks_after_a_cpu_and_before_the_simulator():
    types = cl.device_type
    wanted = [
        SimpleNamespace(platform=SimpleNamespace(name=name), type=kind)
        for name, kind in [
            ("NVIDIA CUDA", types.GPU),
            ("Intel(R) OpenCL", types.CPU),
            ("Intel(R) FPGA Emulation Platform for OpenCL(TM)", types.ACCELERATOR),
            ("Oclgrind", types.CPU | types.GPU | types.ACCELERATOR),
        ]
    ]
    assert sorted(wanted[2:] + wanted[1::-1], key=quirks.rank) == wanted


def test_a_device_with_no_64_bit_integers_refuses_only_kernels_that_use_them():
    spec = cf.Spec((5, 7), np.int32)
    on(cf.fuse(lambda x: (x * 3).astype(np.float32).sum(1), spec), {"has_int64": False})
    for fn in (lambda x: x.sum(1), lambda x: (x.astype(np.int64) * 3 >> 1).astype(np.int32)):
        with pytest.raises(UnsupportedError, match="64-bit integers"):
            on(cf.fuse(fn, spec), {"has_int64": False})


def test_a_device_with_no_fma_multiplies_and_adds():
    a, b = small_integers((5, 6), (6, 7))
    program = cf.fuse(np.matmul, a, b)
    assert "fma(" in on(program, {"has_fma": True}).source
    plain = on(program, {"has_fma": False})
    assert "fma(" not in plain.source
    np.testing.assert_array_equal(plain(a, b), a @ b)


def test_no_two_buffers_of_a_call_lie_over_the_same_memory(monkeypatch):
    session, lent = session_on(devices.choose(None)), []
    lend = session.lend
    monkeypatch.setattr(
        session, "lend", lambda flat, writable: lent.append(flat) or lend(flat, writable)
    )
    x = np.arange(9, dtype=np.float32)
    args = x[:-1], x[:-1], x[1:]
    np.testing.assert_array_equal(
        cf.fuse(lambda a, b, c: a * b - c, *args)(*args), x[:-1] ** 2 - x[1:]
    )
    assert sum(np.shares_memory(flat, x) for flat in lent) == 1


def test_kernels_run_where_the_home_folder_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()  # Not even root can make a folder in a file.
    environment = {k: v for k, v in os.environ.items() if "CACHE" not in k}
    code = "import clfuse as cf; cf.fuse(lambda x: -x, cf.Spec(3)).check().raise_if_wrong()"
    environment |= {"HOME": str(tmp_path / "file"), "TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    assert not list(tmp_path.glob("clfuse-*"))


def test_programs_and_results_copy_and_either_pickle_or_say_why_not():
    program = cf.fuse(lambda x: -x, X, tile=(1, 1))
    trace, tuning = program.trace(), program.tune(budget=0.01, progress=False)
    results = [program.cost(), program.explain(), program.time(), program.options, program.kernels]
    for each in results:
        assert repr(pickle.loads(pickle.dumps(each))) == repr(each)
    holders = [program, program.check(), trace, trace.work_item(0, 1), tuning]
    holders += [cf.compare(program, program), program.sweep(progress=False)]
    for each in holders:
        try:
            assert repr(pickle.loads(pickle.dumps(each))) == repr(each)
        except UnsupportedError as error:
            assert "cannot be pickled" in str(error)
    for each in results + holders:
        assert repr(copy.deepcopy(each)) == repr(each)
    np.testing.assert_array_equal(copy.deepcopy(program)(X), -X)
    assert repr(copy.deepcopy(trace).work_item(0, 1)) == repr(trace.work_item(0, 1))
