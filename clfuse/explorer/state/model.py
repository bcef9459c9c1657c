"""The explorer apart from its widgets: the current state, and what was measured for it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from clfuse.core.errors import ClfuseError
from clfuse.core.progress import Progress
from clfuse.explorer.state.choices import State
from clfuse.explorer.state.scene import Scene, next_scene
from clfuse.explorer.state.worker import Worker
from clfuse.program import Program


@dataclass(eq=False)
class Task:
    """Work on the device. When it is done, it has a `result` or else a `failure`."""

    is_done: bool = False
    result: Any = None
    failure: str = ""
    progress: str = ""
    should_stop: bool = False


@dataclass(frozen=True)
class Draft:
    """Edited source. It fits only the launch that it was made from, so it keeps that scene."""

    scene: Scene
    text: str


def message_of(error: Exception) -> str:
    if isinstance(error, ClfuseError):
        return str(error)
    return f"{type(error).__name__}: {error}"


class Model:
    """`state` is what the controls say, and `scene` is that of the last state with no error.

    Cells, observers and the worker may each be on a thread of their own, so every change is
    made within `changing()`, which then tells the views.
    """

    def __init__(self, scene: Scene) -> None:
        self.state, self.scene = scene.state, scene
        self.error = ""
        self.page = "source"
        self.draft: Draft | None = None
        self.tasks: dict[str, Task] = {}  # all for the current program
        self.views: list[Callable[[], None]] = []
        self.worker = Worker()
        self._lock = threading.RLock()
        self._is_showing = False

    @property
    def is_valid(self) -> bool:
        return self.state is self.scene.state

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self._lock:
            yield
            self._is_showing = True
            try:
                for show in self.views:
                    # Jupyter would swallow the error, and the other views still have to follow.
                    with self._reporting():
                        show()
            finally:
                self._is_showing = False

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.error = message_of(error)

    def act(self, action: Callable[[], object]) -> None:
        """Do what a control asks for, and show any error in the widget."""
        with self._lock:
            if self._is_showing:  # The control was moved by a view, not by the user.
                return
            with self.changing(), self._reporting():
                self.error = "" if self.is_valid else self.error
                action()

    def want(self, **changes: Any) -> None:
        """If the new state is refused the controls keep it, since the next move may mend it."""
        self.state = replace(self.state, **changes)
        self.enter(self.state)

    def look(self, **changes: Any) -> None:
        """Change the map or the selection. That works on the last good scene too."""
        wanted, error, was_valid = self.state, self.error, self.is_valid
        self.enter(replace(self.scene.state, **changes))
        if not was_valid:
            self.state, self.error = replace(wanted, **changes), error

    def want_options(self, **options: Any) -> None:
        self.state = self.state.with_options(options)
        self.enter(self.state)

    def adopt(self, program: Program) -> None:
        """Take all the options of another program for the same function."""
        self.enter(self.state.with_options_of(program))

    def enter(self, state: State) -> None:
        """Make a state current, or raise and change nothing."""
        self.show(next_scene(self.scene, state))

    def show(self, scene: Scene) -> None:
        if scene.program is not self.scene.program:
            self.tasks = {}
        self.state, self.scene, self.error = scene.state, scene, ""

    def start(
        self, name: str, work: Callable[[Progress], Any], then: Callable[[Any], None] | None = None
    ) -> Task:
        """Do `work` on the worker. If the program changes first, it is stopped or dropped.

        `then(result)` may change the model before the views are told.
        """
        task = self.tasks[name] = Task()

        def progress(share: float, text: str) -> None:
            if task.should_stop or self.tasks.get(name) is not task:
                raise KeyboardInterrupt
            with self.changing():
                task.progress = f"{min(share, 1):.0%} {text}"

        def run() -> None:
            if self.tasks.get(name) is not task:
                return
            result, failure = None, ""
            try:
                result = work(progress)
            except KeyboardInterrupt:
                failure = "Stopped."
            except Exception as error:
                failure = message_of(error)
            with self.changing(), self._reporting():
                task.result, task.failure, task.is_done = result, failure, True
                if then and not failure and self.tasks.get(name) is task:
                    then(result)

        self.worker.submit(run)
        return task

    def close(self) -> None:
        with self._lock:
            self.views, self.tasks = [], {}
