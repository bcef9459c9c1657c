"""Exercises whose answer is a kernel."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from clfuse.analysis.trace.run import Trace
from clfuse.core.errors import DeviceError, DTypeError, OptionError
from clfuse.exercises import demands
from clfuse.exercises.demands import Objection
from clfuse.exercises.feedback import Verdict, solved, unanswered, unjudged, unsolved
from clfuse.exercises.judge import KEEP, Sizes, Trials, Unproved, named
from clfuse.exercises.raised import described, watched

_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")
_EMPTY_KERNEL = re.compile(r"[^{]*\)\s*\{\s*(\.\.\.\s*)?\}\s*")


def _check_takes(what: str, function: Any, *args: str, sizes: Sizes) -> None:
    try:
        inspect.signature(function).bind(*args, **sizes)
    except TypeError as error:
        given = ", ".join([*args, *(f"{name}={size!r}" for name, size in sizes.items())])
        raise DTypeError(f"The judge calls {what}({given}), and cannot: {error}.") from None


@dataclass(frozen=True)
class KernelExercise:
    """`launch(answer, draw, **sizes)` makes a program for each of `sizes`, smallest first.

    The demands are made of the last: at most `max_loads(**sizes)` cells loaded from global memory,
    `coalesced` accesses to it, local memory that is `conflict_free`, and no complaint from
    `audit(trace, **sizes)`.
    """

    launch: Callable[..., Any]
    sizes: Sequence[Sizes]
    hint: str = ""
    _: KW_ONLY
    max_loads: Callable[..., int] | None = None
    coalesced: bool = False
    conflict_free: bool = False
    audit: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        sizes = self.sizes
        if not (
            isinstance(sizes, Sequence) and sizes and all(isinstance(s, Mapping) for s in sizes)
        ):
            raise OptionError(
                f'sizes is {sizes!r:.60}, but must be a list such as [{{"n": 5}}, {{"n": 70}}].'
            )
        if not isinstance(self.hint, str):
            raise DTypeError(f"hint is {self.hint!r:.60}, but must be text.")
        for each in sizes:
            _check_takes("launch", self.launch, "answer", "draw", sizes=each)
        if self.max_loads is not None:
            _check_takes("max_loads", self.max_loads, sizes=sizes[-1])
        if self.audit is not None:
            _check_takes("audit", self.audit, "trace", sizes=sizes[-1])

    def _objections(self, trace: Trace, sizes: Sizes) -> Iterator[Objection | None]:
        if self.max_loads:
            yield demands.over_budget(trace, self.max_loads(**sizes))
        if self.coalesced or self.conflict_free:
            yield demands.unmeasured(trace)
        if self.coalesced:
            yield demands.uncoalesced(trace)
        if self.conflict_free:
            yield demands.conflicted(trace)
        if self.audit and (found := self.audit(trace, **sizes)) is not None:
            yield Objection(*found) if isinstance(found, tuple) else Objection(found, trace.plot())

    def _judge(self, answer: Any, picture: bool) -> Verdict:
        last = self.sizes[-1]
        try:
            with Trials(self.launch, answer, self.sizes) as trials:
                if failure := trials.first_failure(picture):
                    return unsolved(failure.text, self.hint, failure.figure)
            if found := next(filter(None, self._objections(trials.trace, last)), None):
                text = f"The results are right, but at {named(last)}, {found.text}"
                return unsolved(text, self.hint, found.figure)
        except (Unproved, DeviceError) as error:
            return unjudged(str(error), self.hint)
        except Exception as error:  # An answer may lead the exercise's own code to raise anything.
            text = f"The exercise's own code failed on this answer. {KEEP}"
            return unjudged(f"{text}\n  {described(error)}", self.hint)
        count = len(self.sizes)
        where = f"all {count} shapes" if count > 1 else named(last)
        return solved(f"Right at {where}, with no race and no access outside a tensor.", self.hint)

    def _wrong_kind(self, form: str, answer: Any) -> Verdict:
        shown = repr(answer) if isinstance(answer, str) else f"a {type(answer).__name__}"
        return unsolved(f"The answer is {form}, but you gave {shown:.60}.", self.hint)


class OpenCLKernel(KernelExercise):
    """The answer is OpenCL source. `launch(source, draw, **sizes)` gives it to `cf.opencl`."""

    def judge(self, answer: Any, *, picture: bool = True) -> Verdict:
        # cf.opencl would take a file's name too, but an answer is marked without the file.
        if not isinstance(answer, str) or "(" not in answer:
            return self._wrong_kind("OpenCL source, as a string", answer)
        if _EMPTY_KERNEL.fullmatch(_COMMENT.sub("", answer)):
            return unanswered(self.hint, "Write the kernel's body.")
        return self._judge(answer, picture)


class WriterKernel(KernelExercise):
    """The answer is a build function. `launch(build, draw, **sizes)` gives it to `cf.kernel`."""

    def judge(self, answer: Any, *, picture: bool = True) -> Verdict:
        if not callable(answer):
            return self._wrong_kind("the build function itself", answer)
        return self._judge(watched(answer), picture)
