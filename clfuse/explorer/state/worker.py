"""Work that needs the device, done off the thread that answers the controls."""

import threading
from collections import deque
from collections.abc import Callable


class Worker:
    """Runs tasks in turn. Its thread lasts only while there are any, so there is none to close."""

    def __init__(self) -> None:
        self._tasks: deque[Callable[[], None]] = deque()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def submit(self, task: Callable[[], None]) -> None:
        """The task must not raise."""
        with self._lock:
            self._tasks.append(task)
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="clfuse", daemon=True)
                self._thread.start()

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._tasks:
                    self._thread = None
                    return
                task = self._tasks.popleft()
            task()

    def wait(self, seconds: float | None = None) -> None:
        """Return when no task is left, or after `seconds`."""
        while thread := self._thread:
            thread.join(seconds)
            if thread.is_alive():
                return
