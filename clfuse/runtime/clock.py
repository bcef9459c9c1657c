"""A clock for time limits, which stands still while a process waits for a core."""

import contextlib
import sys
import time

import psutil

# How often to read it.
TICK_SECONDS = 0.05


class Clock:
    """The seconds that a process would have taken with the machine to itself.

    That is the CPU time of its busiest thread, and any time in which all its threads slept.
    """

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._first = self._last = self._threads()
        self._read_at, self._slept = time.monotonic(), 0.0

    def _threads(self) -> dict[int, float]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(self._pid)
            try:
                return {each.id: each.user_time + each.system_time for each in process.threads()}
            except psutil.AccessDenied:  # macOS tells only the sum.
                return {self._pid: sum(process.cpu_times()[:2])}
        return {}

    def _is_waiting(self) -> bool:
        """Whether a thread wants a core or the disk. Only Linux says."""
        for thread in self._last if sys.platform == "linux" else ():
            with contextlib.suppress(psutil.Error):
                if psutil.Process(thread).status() != psutil.STATUS_SLEEPING:
                    return True
        return False

    def seconds(self) -> float:
        now, before = time.monotonic(), self._last
        self._last = self._threads()
        if self._last == before and not self._is_waiting():
            # Of a long gap between readings, as when the machine was suspended, nothing is known.
            self._slept += min(now - self._read_at, 4 * TICK_SECONDS)
        self._read_at = now
        used = (total - self._first.get(thread, 0) for thread, total in self._last.items())
        return self._slept + max(used, default=0)
