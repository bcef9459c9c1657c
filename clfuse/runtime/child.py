"""A child process for edited source, which may crash or never end. It is no security sandbox."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from clfuse.core.errors import ClfuseError, CrashError, DeviceError
from clfuse.runtime import devices
from clfuse.runtime.session import session_on

T = TypeVar("T")

_START_SECONDS = 120
_MAX_PRINTED = 2**16
_COMPILER_COUNT = re.compile(r"^\d+ (error|warning).* generated\.\n", re.M)


class Child:
    """Runs `function(session, *args)` on the named device, starting again after a crash."""

    def __init__(self, device: str, time_limit: float, environment: Mapping[str, str] = {}) -> None:
        self._device, self._limit, self._environment = device, time_limit, environment
        self._process: subprocess.Popen[bytes] | None = None
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def _start(self) -> None:
        self._printed = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._reader = self._stack.enter_context(ThreadPoolExecutor(1))
        self._process = self._stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-c", f"from {__name__} import serve; serve()", self._device],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._printed,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **self._environment},
            )
        )
        self._stack.callback(self._process.kill)
        self._receive(_START_SECONDS)

    def _stop(self) -> None:
        self._process = None
        with contextlib.suppress(BrokenPipeError):
            self._stack.close()

    def _receive(self, seconds: float) -> Any:
        assert self._process
        assert self._process.stdout
        try:
            reply = self._reader.submit(pickle.load, self._process.stdout).result(seconds)
        except TimeoutError:
            self._stop()
            raise DeviceError(
                f"The kernel was stopped at its time limit of {seconds:g} s. Look for a loop that "
                "never ends, or raise with_source's time_limit."
            ) from None
        except (EOFError, pickle.UnpicklingError):
            code = self._process.wait()
            self._stop()
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            raise CrashError(
                f"The kernel crashed its process ({cause}). The usual cause is a load or store far "
                "outside a buffer."
            ) from None
        if isinstance(reply, ClfuseError):
            raise reply
        return reply

    def run(self, function: Callable[..., T], *args: Any) -> T:
        if self._process is None:
            self._start()
        assert self._process
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # If it has died, the reply will say how.
            pickle.dump((function, args, self._limit), self._process.stdin)
            self._process.stdin.flush()
        result: T = self._receive(self._limit)
        return result

    def printed(self) -> str:
        """What the kernels have printed."""
        if self._process is None:
            return ""
        self._printed.seek(0)
        text = self._printed.read(_MAX_PRINTED).decode(errors="replace")
        return _COMPILER_COUNT.sub("", text)


def serve() -> None:
    """The child's side. It ends when the parent closes the pipe."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A kernel's printf must not mix with the replies.

    def reply(work: Callable[[], Any]) -> None:
        try:
            answer = work()
        except ClfuseError as error:
            answer = error
        pickle.dump(answer, replies)
        replies.flush()

    def session() -> Any:
        return session_on(devices.require(devices.choose(sys.argv[1]), was_chosen=True))

    reply(lambda: bool(session()))
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        function, args, limit = pickle.load(sys.stdin.buffer)
        # A deadline of its own, in case the parent is killed while a kernel loops.
        faulthandler.dump_traceback_later(limit + 2, exit=True)
        reply(lambda: function(session(), *args))  # noqa: B023
        faulthandler.cancel_dump_traceback_later()
