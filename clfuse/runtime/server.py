"""The inside of a child process: it runs what it is sent, and says when a kernel is running."""

import contextlib
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from collections import deque
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyopencl as cl

from clfuse.core.errors import ClfuseError
from clfuse.runtime import devices, quirks
from clfuse.runtime.clock import TICK_SECONDS
from clfuse.runtime.session import Session, session_on

# It follows all that one request printed.
END_OF_PRINTING = b"\0end of printing\0\n"


@dataclass(frozen=True)
class Progress:
    """A launch has begun to run, or has ended."""

    is_running: bool
    on_cpu: bool


@dataclass(frozen=True)
class Reply:
    value: Any = None
    error: Exception | None = None


class _Server:
    def __init__(self, replies: BinaryIO, device: str, twin: int) -> None:
        self._replies, self._device, self._twin = replies, device, twin
        self._session: Session | None = None
        self._launched: deque[cl.Event] = deque()
        self._running: cl.Event | None = None
        self._lock = threading.Lock()  # No progress is sent during or after its request's reply.
        self._is_busy = threading.Event()

    def _send(self, message: Progress | Reply) -> None:
        pickle.dump(message, self._replies, pickle.HIGHEST_PROTOCOL)
        self._replies.flush()

    def _report(self, device: devices.Device) -> None:
        launched = self._launched
        while launched and launched[0].command_execution_status <= 0:  # complete, or failed
            launched.popleft()
        running = launched[0] if launched and quirks.has_begun(device, launched[0]) else None
        if running is not self._running:
            self._running = running
            self._send(Progress(running is not None, quirks.kind_of(device) != "gpu"))

    def watch(self) -> None:
        while self._is_busy.wait():
            time.sleep(TICK_SECONDS)
            with self._lock:
                if self._session:
                    self._report(self._session.device)

    def answer(self, function: Any, args: tuple[Any, ...]) -> None:
        self._is_busy.set()
        try:
            if self._session is None:
                self._session = session_on(devices.named(self._device, self._twin))
                self._session.on_launch = self._launched.append
            reply = Reply(function(self._session, *args))
        except Exception as error:
            if not isinstance(error, ClfuseError):
                error.add_note(f"In the child process:\n{traceback.format_exc()}")
            reply = Reply(error=error)
        with self._lock:
            self._is_busy.clear()
            self._launched.clear()
            self._running = None
            os.write(1, END_OF_PRINTING)
            self._send(reply)


def _listen(requests: queue.SimpleQueue[Any]) -> None:
    """The pipe closes when the parent ends, however it ends. A looping kernel must end then too."""
    try:
        with open(0, "rb") as pipe:
            while True:
                requests.put(pickle.load(pipe))
    except (EOFError, pickle.UnpicklingError):
        with contextlib.suppress(OSError):
            os.unlink(sys.argv[3])  # the log
    except BaseException:
        traceback.print_exc()
    finally:
        # An orderly exit would wait for the kernel. Windows has no SIGKILL.
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))


def serve(replies: BinaryIO) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what an interrupt stops.
    server = _Server(replies, sys.argv[1], int(sys.argv[2]))
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    threading.Thread(target=server.watch, daemon=True).start()
    while True:
        server.answer(*requests.get())
