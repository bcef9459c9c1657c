"""The explorer apart from its widgets: the current state, and what was measured for it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from clfuse.core.errors import ClfuseError
from clfuse.core.progress import Progress
from clfuse.explorer.state.choices import State, edits_of
from clfuse.explorer.state.scene import Scene, next_scene
from clfuse.explorer.state.verdict import RunResult, judge
from clfuse.explorer.state.worker import Worker
from clfuse.graph.fusion import GroupKey
from clfuse.lowering.launch import Text
from clfuse.program import Program
from clfuse.runtime.printing import captured

RUN = "run"  # the name of the task that checks and times


def trace_name(kernel: int) -> str:
    return f"trace {kernel}"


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
    """Text that is not part of the program on screen: typed and not yet run, or set aside.

    It fits only the launch that it was made from, so it keeps that scene.
    """

    scene: Scene
    text: str


def draft_of(scene: Scene) -> Draft:
    """A draft that brings back all the scene's edits when it is run."""
    if not scene.is_edited:
        scene = next_scene(scene, replace(scene.state, kernel=min(scene.state.edits)))
    return Draft(scene, scene.launch.source)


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
        self.discarded: Draft | None = None
        self.tasks: dict[str, Task] = {}  # all for the current program
        self.views: list[Callable[[], None]] = []
        self.worker = Worker()
        self._lock = threading.RLock()
        self._is_showing = False

    @property
    def is_valid(self) -> bool:
        return self.state is self.scene.state

    @property
    def is_draft_behind(self) -> bool:
        """Whether the draft was made from another schedule or kernel than the one shown."""
        if self.draft is None:
            return False
        own, shown = self.draft.scene, self.scene
        return not own.state.has_schedule_of(shown.state) or own.kernel != shown.kernel

    @property
    def has_unrun_text(self) -> bool:
        """Whether the shown kernel has been typed in since it was measured."""
        draft = self.draft
        return bool(draft and not self.is_draft_behind and draft.text != self.scene.launch.source)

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
                before = self.page, self.draft, dict(self.tasks)
                action()
                # A message moves the layout, and the act that follows that must not erase it.
                if self.is_valid and before != (self.page, self.draft, self.tasks):
                    self.error = ""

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

    def want_options(self, only: GroupKey | None = None, /, **options: Any) -> None:
        """For every kernel, or `only` for one."""
        state = self.state
        self.state = (
            state.with_options(options)
            if only is None
            else state.with_kernel_options(only, options)
        )
        self.enter(self.state)

    def want_launch(self, **changes: Any) -> None:
        self.state = self.state.with_launch(changes)
        self.enter(self.state)

    def adopt(self, program: Program) -> None:
        """Take all the options of another program for the same function."""
        self.enter(self.state.with_options_of(program))

    def enter(self, state: State) -> None:
        """Make a state current, or raise and change nothing."""
        self.show(next_scene(self.scene, state))

    def show(self, scene: Scene) -> None:
        old = self.scene
        if old.state.edits and not scene.state.has_schedule_of(old.state):
            self.draft = self.draft or draft_of(old)
        if scene.program is not old.program:
            self.tasks = {}
        self.state, self.scene, self.error = scene.state, scene, ""

    def type(self, text: str) -> None:
        """The editor now holds `text`."""
        is_behind = self.is_draft_behind
        scene = self.draft.scene if self.draft and is_behind else self.scene
        self.draft = Draft(scene, text) if is_behind or text != scene.launch.source else None

    def run_edit(self, text: str) -> Task:
        """Make `text` the shown kernel, or the kernel that the draft was made from, and run."""
        scene = self.scene
        if self.draft and not self.draft.scene.state.has_schedule_of(scene.state):
            own = self.draft.scene
            scene = Scene(replace(own.state, view=scene.state.view), own.program)
        elif self.draft and self.is_draft_behind:
            scene = next_scene(scene, replace(scene.state, kernel=self.draft.scene.kernel))
        code, original = scene.launch.code, scene.plan.unedited.kernels
        limit = {"time_limit": code.time_limit} if isinstance(code, Text) else {}
        edits = edits_of(scene.edited(text, **limit))
        edits = {n: each for n, each in edits.items() if each.source != original[n].source}
        self.show(next_scene(scene, replace(scene.state, edits=edits)))
        self.draft = None
        return self.run()

    def discard_edit(self) -> None:
        """Drop the draft, and the edit of its kernel. `restore_edit` brings them back."""
        scene, draft, is_behind = self.scene, self.draft, self.is_draft_behind
        if scene.is_edited and not is_behind:
            draft = draft or Draft(scene, scene.launch.source)
            edits = {n: text for n, text in scene.state.edits.items() if n != scene.kernel}
            self.enter(replace(scene.state, edits=edits))
        self.draft, self.discarded = None, draft or self.discarded

    def restore_edit(self) -> None:
        self.draft, self.discarded = self.discarded, self.draft

    def run(self, keeps_view: bool = False) -> Task:
        """Check and time the program, and turn to any fault. The result is a `RunResult`."""
        scene = self.scene

        def turn_to_fault(result: RunResult) -> None:
            if (fault := result.fault) is None:
                return
            if fault.trace:  # Another trace might run on other data, and miss the fault.
                self.tasks[trace_name(fault.kernel)] = Task(is_done=True, result=fault.trace)
            is_chosen = keeps_view and self.scene.state.kernel is not None
            if fault.kernel != self.scene.kernel and not is_chosen:
                self.look(kernel=fault.kernel, operator=None)
            if fault.view and not keeps_view:
                self.look(view=fault.view)

        return self.start(RUN, lambda _: judge(scene), turn_to_fault)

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
                with captured():  # From this thread, it would land under any cell.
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
