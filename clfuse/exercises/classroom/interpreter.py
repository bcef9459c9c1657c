"""A fresh Jupyter kernel that runs cells under a time limit, and leaves no process behind."""

import asyncio
import contextlib
import logging
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

import psutil
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import v4

from clfuse.core.errors import ClfuseError
from clfuse.runtime.clock import TICK_SECONDS, Clock

_TAG = "CLFUSE_MARKING"
_START_SECONDS = 300
_LOG = logging.getLogger(__name__)
_LOG.addHandler(logging.NullHandler())


class CellError(ClfuseError):
    """A cell raised an exception."""


class StoppedError(ClfuseError):
    """A cell ran out of time or killed Python. That interpreter is of no more use."""


class _Manager(AsyncKernelManager):
    @property
    def kernel_spec(self) -> KernelSpec:
        """This very Python, whatever kernel a notebook names or the user has installed."""
        options = ["-f", "{connection_file}", "--HistoryManager.enabled=False"]
        return KernelSpec(argv=[sys.executable, "-m", "ipykernel_launcher", *options])


class _Client(NotebookClient):
    def output(self, *_: Any) -> None:
        """Keep none, since a loop may print for ever."""


def _started_by(kernel: psutil.Process | None, tag: str) -> list[psutil.Process]:
    """The tag in their environment finds those that have left their parent."""
    found = []
    with contextlib.suppress(psutil.Error):
        found = [kernel, *kernel.children(recursive=True)] if kernel else []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.environ().get(_TAG) == tag:
                found.append(process)
    return found


class Interpreter:
    """It starts in an empty folder, so that `setup` imports nothing of a student's by mistake.

    Once `cancelled` is set, a running cell raises KeyboardInterrupt, in whichever thread.
    """

    def __init__(self, setup: str, cancelled: threading.Event) -> None:
        self._cancelled, self._tag = cancelled, secrets.token_hex(16)
        self._home = tempfile.TemporaryDirectory(prefix="clfuse-", ignore_cleanup_errors=True)
        self._loop = asyncio.Runner()
        connection = str(Path(self._home.name, "connection.json"))
        self._manager = _Manager(connection_file=connection, log=_LOG)
        self._client = _Client(v4.new_notebook(), self._manager, log=_LOG, force_raise_errors=True)
        self._process: psutil.Process | None = None
        try:
            self._loop.run(self._start())
            self.run(setup, _START_SECONDS)
        except BaseException:
            self.close()
            raise

    async def _start(self) -> None:
        home = self._home.name
        paths = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        environment = os.environ | {
            _TAG: self._tag,
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, paths)),
            "IPYTHONDIR": home,
            "TMPDIR": home,  # A process that is killed cannot tidy up.
            # A student's `%pip install` must not change what the rest are marked with.
            "PIP_DRY_RUN": "1",
            "PIP_NO_INDEX": "1",
        }
        silent = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        await self._manager.start_kernel(cwd=home, env=environment, **silent)
        self._process = psutil.Process(self._manager.provisioner.pid)  # type: ignore[union-attr]
        self._client.kc = channels = self._manager.client()
        channels.allow_stdin = False
        channels.start_channels()
        try:
            await channels.wait_for_ready(timeout=_START_SECONDS)
        except RuntimeError as error:
            raise StoppedError(f"could not start a Jupyter kernel ({error})") from None

    def run(self, code: str, time_limit: float) -> None:
        self._loop.run(self._run(code, time_limit))

    async def _run(self, code: str, time_limit: float) -> None:
        assert self._process
        cell = v4.new_code_cell(code.encode(errors="replace").decode())
        self._client.nb.cells = [cell]
        running = asyncio.ensure_future(self._client.async_execute_cell(cell, 0))
        clock = Clock(self._process.pid)  # A busy machine must not cost marks.
        while not (await asyncio.wait([running], timeout=TICK_SECONDS))[0]:
            if self._cancelled.is_set():
                raise KeyboardInterrupt
            if clock.seconds() > time_limit:
                raise StoppedError(f"was stopped at the time limit of {time_limit:g} s")
        try:
            running.result()
        except CellExecutionError as error:
            raise CellError(f"raised {error.ename}: {error.evalue}") from None
        except DeadKernelError:
            raise StoppedError("crashed Python") from None

    def close(self) -> None:
        for process in _started_by(self._process, self._tag):
            with contextlib.suppress(psutil.Error):
                process.kill()
        self._loop.run(self._disconnect())
        self._loop.close()
        self._home.cleanup()

    async def _disconnect(self) -> None:
        pending = asyncio.all_tasks() - {asyncio.current_task()}
        for task in pending:
            task.cancel()
        await asyncio.gather(*pending, return_exceptions=True)
        if self._client.kc:
            self._client.kc.stop_channels()
        if self._manager.has_kernel:
            await self._manager.shutdown_kernel(now=True)
