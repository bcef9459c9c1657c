"""Work that needs the device, done off the thread that answers the controls."""

import threading
from collections import deque
from collections.abc import Callable


class Worker:
    """Runs jobs in turn. Its thread lasts only while there are any, so there is none to close."""

    def __init__(self) -> None:
        self._jobs: deque[Callable[[], None]] = deque()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def submit(self, job: Callable[[], None]) -> None:
        """The job must not raise."""
        with self._lock:
            self._jobs.append(job)
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="clfuse", daemon=True)
                self._thread.start()

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._jobs:
                    self._thread = None
                    return
                job = self._jobs.popleft()
            job()

    def wait(self) -> None:
        """Return when no job is left."""
        while thread := self._thread:
            thread.join()
