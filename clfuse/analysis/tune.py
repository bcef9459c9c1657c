"""Search for a faster schedule, by climbing from the current one."""

from __future__ import annotations

import contextlib
import math
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from clfuse.analysis.check.reference import Reference, reference
from clfuse.analysis.check.run import check_once
from clfuse.analysis.harness import Harness
from clfuse.analysis.roofline import roof
from clfuse.analysis.timing import Timing, measure
from clfuse.core.deferred import plots
from clfuse.core.errors import ClfuseError
from clfuse.core.formatting import counted, in_seconds
from clfuse.core.options import MMA_FORMS
from clfuse.core.progress import Progress
from clfuse.core.target import Target
from clfuse.lowering.launch import Launch, Role
from clfuse.lowering.plan import Plan, work_of
from clfuse.lowering.replan import replan
from clfuse.lowering.roots import root_of
from clfuse.runtime.devices import Device
from clfuse.runtime.direct import Runner
from clfuse.runtime.guarded import POISONS
from clfuse.runtime.job import flat_array, job_inputs, plain_job
from clfuse.runtime.session import session_on

if TYPE_CHECKING:
    from matplotlib.figure import Figure

P = TypeVar("P")

_ROWS, _COLUMNS = (1, 2, 4, 6, 8, 12, 16), (1, 2, 4, 8, 16, 24, 32, 48, 64)
_GROUPS = ((1, 1), (16, 16), (8, 16), (16, 8), (8, 32), (32, 2), (8, 8), (4, 32), (1, 64), (1, 256))
_LEAST_GAIN = 1.03  # The same kernel differs by this much from one buffer or build to the next.
_ROUNDS, _REPEATS = 3, 5
_SCHEDULE = ("tile", "gemm", "k0", "work_group")


@dataclass(frozen=True)
class Trial:
    """One `kernel`'s schedule. The program has a `timing`, or a `failure` that says why not."""

    options: Mapping[str, Any]
    timing: Timing | None
    failure: str | None = None
    kernel: str = ""  # its name
    _place: int = field(default=0, repr=False)  # among the kernels that compute

    @property
    def seconds(self) -> float:
        return self.timing.median if self.timing else math.inf


class Search(NamedTuple):
    best: Plan
    winner: Trial | None
    trials: list[Trial]
    interrupted: bool


class Tuning(Generic[P]):
    """`best` is the fastest right program, beyond the noise. `trials` begins with the original."""

    def __init__(self, best: P, search: Search, device: Device) -> None:
        self.best, self.trials, self.interrupted = best, search.trials, search.interrupted
        self._winner, self._device, plan = search.winner, device, search.best
        kernels, main = _computing(plan), plan.distinct[plan.main.name][0]
        self._launches = {plan.number_of(kernels[n]): count for n, count in _sharers(plan).items()}
        self._schedules = {n: _schedule_of(plan, plan.kernels[n]) for n in self._launches}
        self._main = plan.number_of(main)
        self._main_place = next(place for place, each in enumerate(kernels) if each is main)

    @property
    def speedup(self) -> float:
        """How many times faster `best` is than the original."""
        return self.trials[0].seconds / self._winner.seconds if self._winner else 1.0

    def __repr__(self) -> str:
        if (best := self._winner) is None:
            return "Interrupted before the first timing."
        failed = sum(trial.timing is None for trial in self.trials)
        verb = "Interrupted after" if self.interrupted else "Tried"
        tried = counted(len(self.trials), "schedule") + f", of which {failed} failed" * bool(failed)
        options = "\n  ".join(
            f"kernel={number}, " * (len(self._schedules) > 1)
            + ", ".join(f"{name}={value!r}" for name, value in own.items())
            + f" ({self._launches[number]:,} launches)" * (self._launches[number] > 1)
            for number, own in self._schedules.items()
        )
        gain = f"{self.speedup:.2f}× the original's speed"
        if best is self.trials[0]:
            gain = "and is the original, as no other was faster beyond the noise"
        return f"{verb} {tried}. The best takes {in_seconds(best.seconds)}, {gain}:\n  {options}"

    def _repr_html_(self) -> str:
        return plots.html_page(repr(self), [self.plot()] if self.trials else [])

    def plot(self) -> Figure:
        """The best speed for each tile, and the program under the device's measured roofline."""
        if self._winner is None or (fastest := self._winner.timing) is None:
            return plots.tuning_map({}, "GB/s", None)
        ceiling = roof(self._device)
        intensity = fastest.gflops / max(fastest.gbps, 1e-30)
        is_memory_bound = intensity * ceiling.gbps < ceiling.gflops
        speeds: dict[tuple[int, int], float] = {}
        own = (trial for trial in self.trials if trial._place == self._main_place)
        for trial in sorted(own, key=lambda trial: trial.seconds):
            timing = trial.timing
            speed = (
                math.nan if timing is None else timing.gbps if is_memory_bound else timing.gflops
            )
            speeds.setdefault(trial.options["tile"], speed)
        named = {"original": self.trials[0].timing or fastest, "best": fastest}
        points = {
            name: (intensity, timing.gflops) for name, timing in named.items() if timing.gflops
        }
        unit, title = (
            "GB/s" if is_memory_bound else "GFLOP/s",
            f"Roofline of {fastest.device}, measured",
        )
        return plots.tuning_summary(
            speeds, unit, self._schedules[self._main]["tile"], *ceiling, points, title
        )


def _computing(plan: Plan) -> list[Launch]:
    """The kernels that have a schedule of their own. No option changes their number or order."""
    return [launch for launch in plan.kernels if launch.role is Role.COMPUTE]


def _sharers(plan: Plan) -> dict[int, int]:
    """How many launches each of them has, by the place among them of its first."""
    kernels = _computing(plan)
    return {
        place: len(plan.distinct[launch.name])
        for place, launch in enumerate(kernels)
        if launch is plan.distinct[launch.name][0]
    }


def _schedule_of(plan: Plan, launch: Launch) -> dict[str, Any]:
    options = plan.options_of(launch)
    return {name: options[name] for name in (_SCHEDULE if plan.is_generated else ("tile",))}


def _tiles(launch: Launch, target: Target) -> list[tuple[float, tuple[int, int]]]:
    """The tiles worth a try, by their distance from the kernel's."""
    tiling, group = launch.schedule.tiling, launch.group
    # A product's accumulator must fit in registers; other kernels gain nothing from size.
    most = 128 if target.kind != "cpu" else 8 * target.vector_bytes
    most = most if group is None or root_of(group.root).is_product else 64
    return sorted(
        (abs(math.log2(m0 / tiling.tile[0])) + abs(math.log2(n0 / tiling.tile[1])), (m0, n0))
        for m0 in _ROWS
        for n0 in _COLUMNS
        if m0 * n0 <= most and m0 < 2 * tiling.rows.length and n0 < 2 * tiling.columns.length
    )


def _neighbours(launch: Launch, target: Target, keeps_form: bool) -> Iterator[dict[str, Any]]:
    """Changes to one kernel's schedule, the most promising first."""
    tiles, choices = (
        _tiles(launch, target),
        root_of(launch.group.root).choices if launch.group else {},
    )
    form = {"gemm": launch.schedule.gemm} if "gemm" in choices else {}
    yield from ({**form, "tile": tile} for distance, tile in tiles if distance <= 1)
    for name, values in choices.items():
        if name != "gemm":
            yield from ({**form, name: value} for value in values)
        elif not keeps_form:  # Each form has defaults of its own.
            slow = MMA_FORMS[1:] if target.has_mma else MMA_FORMS  # These are there to be seen.
            yield from ({**dict.fromkeys(_SCHEDULE), name: v} for v in values if v not in slow)
    if launch.group:  # A hand-written kernel may count on its work-group.
        columns, rows = launch.grid[:2]
        yield from (
            {**form, "work_group": g} for g in _GROUPS if g[0] <= 2 * rows and g[1] <= 2 * columns
        )
    yield from ({**form, "tile": tile} for distance, tile in tiles if distance > 1)


def _uploaded(harness: Harness, plan: Plan, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments on the device, for all the candidates to share."""
    session = session_on(harness.device)
    with session.working():
        return {
            name: session.upload(flat_array(x, plan.tensors[name])) if name in plan.tensors else x
            for name, x in arguments.items()
        }


def _is_right(harness: Harness, plan: Plan, resident: Mapping[str, Any], known: Reference) -> bool:
    """A check's verdict on a generated kernel, without the cost of its guards and diagnosis."""
    runner = Runner(session_on(harness.device), plain_job(plan), plan.constants)
    return all(
        known.allowed[name].holds(result).all()
        for poison in POISONS
        for name, result in runner.over_poison(job_inputs(plan, resident), poison).items()
    )


def _race(harness: Harness, plans: Sequence[Plan], resident: Mapping[str, Any]) -> list[Timing]:
    """Time the plans in turns, so that a busy moment falls on each."""
    rounds = [
        [measure(harness, plan, resident, _REPEATS) for plan in plans] for _ in range(_ROUNDS)
    ]
    return [
        replace(own[0], samples=tuple(sample for each in own for sample in each.samples))
        for own in zip(*rounds, strict=True)
    ]


def _is_faster(new: Timing, old: Timing) -> bool:
    """Whether the middle halves of their times are apart, and by enough to matter."""
    slow, quick = statistics.quantiles(new.samples)[-1], statistics.quantiles(old.samples)[0]
    return slow < quick and new.median * _LEAST_GAIN < old.median


def tune(
    harness: Harness,
    original: Plan,
    arguments: Mapping[str, Any],
    budget: float,
    progress: Progress,
) -> Search:
    """Climb one kernel at a time. Those with more work get more turns."""
    start, best, interrupted = time.monotonic(), original, False
    trials: dict[tuple[str, ...], Trial] = {}
    asked: set[tuple[Any, ...]] = set()
    kernels = _computing(original)
    shares = {
        place: math.sqrt(count * work_of(kernels[place].group)[1] + 1)
        for place, count in _sharers(original).items()
    }
    turns = dict.fromkeys(shares, 0)

    def key(plan: Plan) -> tuple[str, ...]:
        return tuple(launch.config_id for launch in plan.kernels)

    def attempt(plan: Plan, place: int) -> Trial:
        launch = _computing(plan)[place]
        trial = Trial(_schedule_of(plan, launch), None, None, launch.name, place)
        values = ", ".join(map(str, trial.options.values()))
        progress((time.monotonic() - start) / budget, f"tuning {values} in {launch.name}")
        try:
            if known is None or not _is_right(harness, plan, resident, known):
                report = check_once(harness, plan, arguments, sweeping=plan.may_stray)
                report.raise_if_wrong()
            return replace(trial, timing=measure(harness, plan, resident, 7))
        except ClfuseError as error:
            if plan is original:
                raise
            return replace(trial, failure=str(error))

    def untried(place: int) -> Plan | None:
        launch = _computing(best)[place]
        keeps_form = original.options_set_for(kernels[place]).gemm is not None
        # With one kernel, the best schedule is then also what the program's own options say.
        number = best.number_of(launch) if len(shares) > 1 else None
        for change in _neighbours(launch, best.target, keeps_form):
            wanted = (place, *({**best.options_set_for(launch), **change}[n] for n in _SCHEDULE))
            if wanted not in asked:
                asked.add(wanted)
                with contextlib.suppress(ClfuseError):  # It does not fit the device or the shape.
                    plan = replan(best, change, kernel=number, with_sharers=True)
                    if key(plan) not in trials:
                        return plan
        return None

    try:
        # Bounds on a whole program are tight enough only if it has one stage.
        is_simple = len(kernels) == 1 and not original.may_stray
        known = reference(original, arguments) if is_simple else None
        resident = _uploaded(harness, original, arguments)
        main = next(place for place in shares if kernels[place].name == original.main.name)
        trials[key(original)] = attempt(original, main)
        while time.monotonic() - start < budget and turns:
            place = min(turns, key=lambda place: (turns[place] / shares[place], -shares[place]))
            if (plan := untried(place)) is None:
                del turns[place]
                continue
            turns[place] += 1
            trial = attempt(plan, place)
            if trial.seconds < trials[key(best)].seconds:
                # One lucky timing must not win, so time the two again, close together.
                old, new = _race(harness, (best, plan), resident)
                trials[key(best)] = replace(trials[key(best)], timing=old)
                trial = replace(trial, timing=new)
                best = plan if _is_faster(new, old) else best
            trials[key(plan)] = trial
        if best is not original:
            # Among many candidates one may win by chance, so the gain is measured afresh.
            old, new = _race(harness, (original, best), resident)
            for each, timing in ((original, old), (best, new)):
                trials[key(each)] = replace(trials[key(each)], timing=timing)
            best = best if _is_faster(new, old) else original
    except KeyboardInterrupt:
        interrupted = True
    return Search(best, trials.get(key(best)), list(trials.values()), interrupted)
