"""Users' kernels run in a warm child process, which can be stopped and is never left behind."""

import os
import secrets
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import clfuse as cf
from clfuse.core.errors import BuildError, CrashError, DeviceError
from clfuse.runtime import child, pool
from clfuse.runtime.clock import TICK_SECONDS, Clock
from clfuse.runtime.job import job_inputs, plain_job
from clfuse.runtime.oclgrind import oclgrind
from clfuse.runtime.server import Progress

X = np.float32([1, 2, 3])
FOR_EVER = "while (((volatile __global float *)x)[0] != 9);"


def edited(statement="", **options):
    text = f"""__kernel void twice(__global const float *x, __global float *out) {{
        const int n = get_global_id(0);
        out[n] = 2 * x[n];
        {statement}
    }}"""
    return cf.fuse(lambda x: 2 * x, X, tile=(1, 1), work_group=(1, 1)).with_source(text, **options)


def endless():
    def build(w, x, out):
        total = w.tile("total", (1, 1))
        rounds = w.cast(w.abs(w.load(x, (0,), (1, 1))[0, 0]) > -1, "i4") * 2**30
        with w.for_("outer", 0, rounds), w.for_("inner", 0, 2**30):
            total[:] = w.sin(total + 1)
        w.store(out, (w.global_id(0),), total)

    return cf.kernel(build, X, reference=lambda x: x)


def children():
    found = psutil.process_iter(["ppid", "cmdline"])  # This gives None for a zombie's.
    return {p.pid for p in found if p.info["ppid"] == os.getpid() and "serve(" in str(p.info)}


@pytest.fixture
def cold():
    """No child is waiting. It gives those that others still hold."""
    for idle in pool._idle.values():
        while idle:
            idle.pop().stop()
    return children()


@pytest.fixture
def when_running(cold, monkeypatch):
    """Call the given function once, when a child first says that its kernel is running."""
    actions, read = [], child._read_replies

    def listening(pipe, heard):
        def put(message):
            heard.put(message)
            if isinstance(message, Progress) and message.is_running and actions:
                actions.pop()()

        read(pipe, SimpleNamespace(put=put))

    monkeypatch.setattr(child, "_read_replies", listening)
    return actions.append


def test_one_child_serves_every_program_until_a_run_may_have_spoilt_it(cold):
    edited()(X)
    first = children() - cold
    with pytest.raises(BuildError):
        edited("nonsense")(X)
    np.testing.assert_array_equal(edited("out[n] += 1;")(X), 2 * X + 1)
    assert children() - cold == first != set()

    edited("out[n + 3] = 0;")(X)
    assert children() == cold
    with pytest.raises(CrashError, match="outside a buffer"):
        edited("out[(long)(n + 1) << 40] = 0;")(X)
    np.testing.assert_array_equal(edited()(X), 2 * X)

    (idle,) = children() - cold
    os.kill(idle, signal.SIGKILL)
    os.waitid(os.P_PID, idle, os.WEXITED | os.WNOWAIT)
    np.testing.assert_array_equal(edited()(X), 2 * X)


def test_threads_get_their_own_answers():
    program = edited()
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(lambda n: program(X + n), range(30)))
    np.testing.assert_array_equal(results, [2 * (X + n) for n in range(30)])


def test_building_does_not_count_against_the_limit():
    # The text is new to every cache, and long enough that both of PoCL's stages outlast the limit.
    slow = f"float y = x[n]; {'y = sin(y) + tan(y);' * 150} if (y == 9) out[n] = "
    program = edited(f"{slow}{secrets.randbits(24)};", time_limit=0.1)
    np.testing.assert_array_equal(program(X), 2 * X)


def test_waiting_for_a_core_does_not_count_against_the_limit(cold, when_running):
    def withhold_the_cores():
        (pid,) = children() - cold
        os.kill(pid, signal.SIGSTOP)
        time.sleep(4)
        os.kill(pid, signal.SIGCONT)
        withheld.append(pid)

    withheld = []
    when_running(withhold_the_cores)
    program = edited("for (volatile int k = 0; k < 60000000; k++);", time_limit=3)
    np.testing.assert_array_equal(program(X), 2 * X)
    assert withheld


def test_the_clock_runs_for_a_process_that_hangs_asleep():
    with subprocess.Popen(["sleep", "600"]) as sleeper:
        clock = Clock(sleeper.pid)
        readings = [time.sleep(TICK_SECONDS) or clock.seconds() for _ in range(20)]
        sleeper.kill()
    assert readings[-1] > readings[0]


def test_an_endless_loop_is_stopped_and_its_printing_is_cut_short(capsys):
    with pytest.raises(DeviceError, match=r"time limit of 0\.5 s"):
        edited(FOR_EVER, time_limit=0.5)(X)
    edited('for (int k = 0; k < 9000; k++) printf("line %d\\n", k);')(X)
    printed = capsys.readouterr().out
    assert printed.endswith("after 65,536 bytes.]\n") and len(printed) < 66_000


def test_oclgrind_stops_an_endless_loop_too():
    plan = edited(FOR_EVER)._plan
    with oclgrind(0.5) as simulator, pytest.raises(DeviceError, match="time limit"):
        simulator.findings(plain_job(plan), job_inputs(plan, {"x": X}))


@pytest.fixture
def interruptible():
    """A shell starts a job in the background with interrupts ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("method", ["__call__", "check", "trace", "time", "sweep", "tune"])
def test_a_handwritten_kernel_can_be_interrupted(method, cold, when_running, interruptible):
    when_running(lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT))
    run = getattr(endless(), method)
    if method in ("sweep", "tune"):
        assert run(progress=False).interrupted
    else:
        with pytest.raises(KeyboardInterrupt):
            run(X)
    assert children() == cold
    np.testing.assert_array_equal(edited()(X), 2 * X)


def test_a_call_runs_the_text_that_is_shown_and_prints_once(monkeypatch, capsys):
    def build(w, x, out):
        tile = w.load(x, (0,), (1, 3))
        w.print("seen", tile)
        w.store(out, (0,), tile)

    jobs, run = [], child.Child.run
    monkeypatch.setattr(
        child.Child, "run", lambda *args, **options: jobs.append(args[2]) or run(*args, **options)
    )
    program = cf.kernel(build, X, reference=lambda x: x, tile=(1, 3))
    for _ in range(2):
        np.testing.assert_array_equal(program(X), X)
        assert jobs[-1].calls[0].source == program.source
        assert capsys.readouterr().out.count("seen") == 1


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_child_does_not_outlive_its_parent(is_killed):
    code = f"""if True:
        from test_child import *
        edited()(X)
        print(*children(), flush=True)
        if {is_killed}:
            edited(FOR_EVER, time_limit=600)(X)
    """
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, env=os.environ | {"PYTHONPATH": path}
    ) as parent:
        pid = int(parent.stdout.readline())
        if is_killed:
            busy = psutil.Process(pid).cpu_times().user + 1
            while psutil.Process(pid).cpu_times().user < busy:
                time.sleep(TICK_SECONDS)
            parent.kill()
    with pytest.raises(psutil.NoSuchProcess):
        for _ in range(1200):
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                raise psutil.NoSuchProcess(pid)
            time.sleep(TICK_SECONDS)
