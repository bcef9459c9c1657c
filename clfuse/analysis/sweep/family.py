"""Check each program of a family, which the user's function makes from its sizes."""

from __future__ import annotations

import contextlib
import itertools
import math
import numbers
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from clfuse.analysis.check.report import Report
from clfuse.core.deferred import plots
from clfuse.core.errors import BuildError, ClfuseError, LimitError, OptionError, ShapeError
from clfuse.core.formatting import counted
from clfuse.core.progress import Progress

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_CASES = 10_000
# A kernel that never ends costs its whole time limit, and one that does not build tells nothing.
_MAX_FAILED_RUNS = 3

Case = tuple[Any, ...]


def _spelt(names: Iterable[str], case: Case) -> str:
    return ", ".join(f"{name} = {value}" for name, value in zip(names, case, strict=True))


class FamilySweep:
    """`results` says for each case, as its values in the order given, whether no fault showed."""

    def __init__(self, values: Mapping[str, list[Any]]) -> None:
        self._values = values
        self._outcomes: dict[Case, str] = {}
        self._why = ""  # of the smallest failure, or else of the first doubt
        self.interrupted = False
        self.smallest_failure: Case | None = None
        self.report: Report | None = None  # the check at that size, if the program could be made

    @property
    def results(self) -> dict[Case, bool]:
        return {case: found in ("right", "inconclusive") for case, found in self._outcomes.items()}

    @property
    def ok(self) -> bool:
        return not self.interrupted and self.smallest_failure is None

    def __bool__(self) -> bool:
        return self.ok

    def _add(self, case: Case, found: Report | ClfuseError) -> None:
        is_report = isinstance(found, Report)
        self._outcomes[case] = outcome = found.outcome if isinstance(found, Report) else "refused"
        if outcome not in ("right", "inconclusive") and self.smallest_failure is None:
            self.smallest_failure, self._why = case, repr(found) if is_report else str(found)
            self.report = found if isinstance(found, Report) else None
        elif outcome == "inconclusive" and not self._why:
            self._why = f"At {_spelt(self._values, case)}: {found!r}"

    def __repr__(self) -> str:
        counts, cases = Counter(self._outcomes.values()), counted(len(self._outcomes), "shape")
        start = "Interrupted. So far: " * self.interrupted
        if self.smallest_failure is not None:
            failures = len(self._outcomes) - counts["right"] - counts["inconclusive"]
            left = math.prod(map(len, self._values.values())) - len(self._outcomes)
            untried = f", and {left:,} were not tried" * bool(left and not self.interrupted)
            smallest = _spelt(self._values, self.smallest_failure)
            head = f"{failures} of {cases} fail{untried}. The smallest is {smallest}:"
            return f"{start}{head}\n{self._why}"
        if counts["right"] == len(self._outcomes) > 0:
            return f"{start}All {cases} pass."
        if counts["right"]:
            head = f"{counts['right']} of {cases} pass, and the rest are inconclusive."
            return f"{start}{head}\n{self._why}"
        return f"{start}Inconclusive: no fault was found at {cases}.\n{self._why}".strip()

    def _repr_html_(self) -> str:
        figures = [] if self.report is None else self.report._figures()
        return plots.html_page(repr(self), [self.plot(), *figures])

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Pass or fail over the last size across, and the others down."""
        return plots.family_map(self._values, self._outcomes, ax)


def _listed(name: str, given: Any) -> list[Any]:
    try:
        values = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
        found = list(dict.fromkeys(itertools.islice(values, MAX_CASES + 1)))
    except TypeError:
        found = []
    if not found:
        raise OptionError(
            f"{name} is {given!r:.60}, but must be sizes to try, such as range(1, 18)."
        )
    return found


def sweep_family(
    check: Callable[..., Report], sizes: Mapping[str, Any], progress: Progress
) -> FamilySweep:
    """`check(**case)` makes one program and checks it."""
    if not sizes:
        raise OptionError("Name the sizes to try, as in cf.sweep(make, n=range(1, 18)).")
    values = {name: _listed(name, given) for name, given in sizes.items()}
    if (count := math.prod(map(len, values.values()))) > MAX_CASES:
        raise LimitError(f"That is at least {count:,} shapes, and a sweep takes {MAX_CASES:,}.")

    def smallness(case: Case) -> float:
        return math.prod(abs(float(x)) or 0.5 for x in case if isinstance(x, numbers.Real))

    found, failed_runs = FamilySweep(values), 0
    found.interrupted = True
    with contextlib.suppress(KeyboardInterrupt):
        for number, case in enumerate(sorted(itertools.product(*values.values()), key=smallness)):
            progress(number / count, f"sweeping {_spelt(values, case)}")
            try:
                found._add(case, check(**dict(zip(values, case, strict=True))))
            except (BuildError, LimitError, OptionError, ShapeError) as error:
                # The text or the launch that the user made for this size is refused.
                found._add(case, error)
            failed_runs += found._outcomes[case] == "failed"
            if failed_runs == _MAX_FAILED_RUNS:
                break
        found.interrupted = False
    return found
