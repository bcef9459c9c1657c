"""A child process for users' kernels, which may crash or never end. It is no security sandbox."""

from __future__ import annotations

import contextlib
import math
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, TypeVar

from clfuse.core.errors import BuildError, CrashError, DeviceError
from clfuse.runtime.clock import TICK_SECONDS, Clock
from clfuse.runtime.printing import emit
from clfuse.runtime.server import END_OF_PRINTING, Progress, Reply

T = TypeVar("T")

# For each stretch between launches, which is mostly building.
BUILD_SECONDS = 600
MAX_PRINTED = 2**16
_MAX_LOGGED = 2**26

# Before anything can print: the first pipe is for replies, the second for standard output, and
# standard error goes to the log.
_PROGRAM = """
import os, sys
replies = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
os.dup2(os.open(sys.argv[3], os.O_WRONLY | os.O_APPEND), 2)
from clfuse.runtime.server import serve
serve(replies)
"""


def _read_replies(pipe: IO[bytes], heard: queue.SimpleQueue[Any]) -> None:
    try:
        with pipe:
            while True:
                heard.put(pickle.load(pipe))
    except Exception as error:  # Most often the end of the pipe, since the process has died.
        heard.put(error)


def _read_printing(pipe: IO[bytes], heard: queue.SimpleQueue[Any]) -> None:
    """A loop that prints for ever must neither block nor fill the memory."""
    size = 0
    with pipe:
        for line in pipe:
            text = line.removesuffix(END_OF_PRINTING)
            if size <= MAX_PRINTED:
                heard.put(text[: MAX_PRINTED - size].decode(errors="replace"))
                if (size := size + len(text)) > MAX_PRINTED:
                    heard.put(f"\n[The rest is left out, after {MAX_PRINTED:,} bytes.]\n")
            if text != line:
                size = 0
                heard.put(END_OF_PRINTING)


def _end(process: subprocess.Popen[bytes], log: Path, owner: int) -> None:
    assert process.stdin
    if os.getpid() == owner:  # and not a fork of it
        process.kill()
        with contextlib.suppress(OSError):
            process.stdin.close()
        process.wait()
        log.unlink(missing_ok=True)


class _Process:
    """It ends when it is stopped, when it is collected, or at exit."""

    def __init__(self, device: str, twin: int, environment: Mapping[str, str]) -> None:
        descriptor, name = tempfile.mkstemp(prefix="clfuse-", suffix=".log")
        os.close(descriptor)
        self._log = Path(name)
        # With that variable, Oclgrind would write its findings elsewhere than to our log.
        inherited = {key: value for key, value in os.environ.items() if key != "OCLGRIND_LOG"}
        self.popen = subprocess.Popen(
            # -u, so that C's printf is not buffered; -P, so that no file of the user's is imported.
            [sys.executable, "-uP", "-c", _PROGRAM, device, str(twin), name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**inherited, "PYTHONPATH": os.pathsep.join(sys.path), **environment},
        )
        self.stop = weakref.finalize(self, _end, self.popen, self._log, os.getpid())
        self.heard: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for read, pipe in (_read_replies, self.popen.stdout), (_read_printing, self.popen.stderr):
            threading.Thread(target=read, args=(pipe, self.heard), daemon=True).start()

    def take_log(self) -> str:
        with contextlib.suppress(FileNotFoundError), self._log.open("r+b") as file:
            text = file.read(_MAX_LOGGED).decode(errors="replace")
            file.truncate(0)
            return text
        return ""

    def crash(self) -> CrashError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.popen.wait(5)  # It may also live on, and send nonsense.
        self.popen.kill()
        if (code := self.popen.wait()) >= 0:
            last_words = self.take_log().strip().splitlines()[-3:]
            return CrashError(
                "\n".join([f"The child process ended with status {code}.", *last_words])
            )
        return CrashError(
            f"The kernel crashed its process ({signal.strsignal(-code)}). The usual cause is a "
            "load or store far outside a buffer, or private arrays that overflow the stack."
        )


def _time_limit(progress: Progress, time_limit: float) -> DeviceError:
    if progress.is_running:
        return DeviceError(
            f"The kernel was stopped at its time limit of {time_limit:g} s. Look for a loop that "
            "never ends, or raise time_limit."
        )
    return DeviceError(
        f"The driver was stopped after {BUILD_SECONDS} s in which it ran no kernel. If it was "
        "building one, use a smaller tile, or unroll less."
    )


def _wall_clock() -> Callable[[], float]:
    start = time.monotonic()
    return lambda: time.monotonic() - start


class Child:
    """Runs `function(session, *args)` on the named device, for one thread at a time.

    The process starts at the first run, and again after any run that did not end well.
    """

    def __init__(self, device: str, twin: int = 0, environment: Mapping[str, str] = {}) -> None:
        self._device, self._twin, self._environment = device, twin, environment
        self._process: _Process | None = None
        self._printed: list[str] = []
        self.log = ""  # what the driver wrote to standard error in the last run

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.stop()

    def printed(self) -> str:
        """What the kernels printed in the last run."""
        return "".join(self._printed)

    def run(
        self,
        function: Callable[..., T],
        *args: Any,
        time_limit: float = math.inf,
        quiet: bool = False,
    ) -> T:
        """Each launch may run for `time_limit`. What it prints goes to sys.stdout, unless quiet."""
        if self._process is None or self._process.popen.poll() is not None:
            self.stop()
            self._process = _Process(self._device, self._twin, self._environment)
        process, self._printed = self._process, []
        reply = None
        try:
            assert process.popen.stdin
            with contextlib.suppress(BrokenPipeError):  # If it has died, the wait will say how.
                pickle.dump((function, args), process.popen.stdin, pickle.HIGHEST_PROTOCOL)
                process.popen.stdin.flush()
            reply = self._wait(process, time_limit, quiet)
        finally:
            if reply is None:
                process.popen.kill()  # First, so that a second interrupt cannot spare it.
            self.log = process.take_log()
            if reply is None or not isinstance(reply.error, BuildError | None):
                self.stop()
        if reply.error:
            raise reply.error
        result: T = reply.value
        return result

    def _wait(self, process: _Process, time_limit: float, quiet: bool) -> Reply:
        reply, is_printing, progress = None, True, Progress(is_running=False, on_cpu=True)
        seconds, next_tick = None, time.monotonic() + TICK_SECONDS
        while reply is None or is_printing:
            with contextlib.suppress(queue.Empty):
                match heard := process.heard.get(timeout=TICK_SECONDS):
                    case Reply():
                        reply = heard
                    case Progress():
                        progress, seconds = heard, None
                    case str():
                        self._printed.append(heard)
                        emit(heard * (not quiet), flush=process.heard.empty())
                    case bytes():
                        is_printing = False
                    case _:
                        raise process.crash()
            if time.monotonic() >= next_tick and process.heard.empty():
                # A GPU runs on, however busy the cores are.
                on_gpu = progress.is_running and not progress.on_cpu
                seconds = seconds or (_wall_clock() if on_gpu else Clock(process.popen.pid).seconds)
                if seconds() > (time_limit if progress.is_running else BUILD_SECONDS):
                    raise _time_limit(progress, time_limit)
                next_tick = time.monotonic() + TICK_SECONDS
        return reply
