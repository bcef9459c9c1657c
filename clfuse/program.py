"""`Program`, the facade over a plan."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clfuse import binding, export
from clfuse.analysis import cost, explain, sweep, timing, tune
from clfuse.analysis.check.report import Report
from clfuse.analysis.check.run import check
from clfuse.analysis.check.samples import samples_for
from clfuse.analysis.compare import Compared, Comparison
from clfuse.analysis.harness import Harness
from clfuse.analysis.steps.result import Steps
from clfuse.analysis.steps.run import steps
from clfuse.analysis.trace.footprint import item_in
from clfuse.analysis.trace.run import Trace, trace
from clfuse.analysis.trace.touches import all_violations
from clfuse.core.errors import (
    DeviceError,
    DTypeError,
    OptionError,
    UnsupportedError,
    whole_number,
    whole_pair,
)
from clfuse.core.formatting import abridged, launches_of
from clfuse.core.immutable import Immutable
from clfuse.core.layout import Array
from clfuse.core.options import Options
from clfuse.core.progress import Progress, progress_line
from clfuse.core.tiling import Tiling
from clfuse.lowering.launch import Launch, Text, clean_text
from clfuse.lowering.launched import returned, with_includes
from clfuse.lowering.plan import Launched, Plan, source_of
from clfuse.lowering.replan import edit, replan
from clfuse.runtime import arguments as held
from clfuse.runtime import devices
from clfuse.runtime.direct import Runner
from clfuse.runtime.job import checked_job, scalar_values
from clfuse.runtime.resident import queue_for, uploaded
from clfuse.runtime.session import Session, session_on

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_MAX_NAMED = 16


@dataclass(frozen=True)
class Kernel:
    """One kernel of a program. Its sizes are in OpenCL's order: columns, rows, then any batch."""

    name: str
    config_id: str = field(repr=False)
    source: str = field(repr=False)
    tiling: Tiling = field(repr=False)
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    options: Options = field(repr=False, compare=False)


def seconds(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= 86_400:
        raise OptionError(
            f"{name} is {value!r}, but must be a number of seconds above 0, up to a day."
        )
    return float(value)


class Program(Immutable):
    """Fused kernels for arguments of fixed shapes and dtypes. It never changes.

    The methods that take `*args` use seeded random arrays if none are given.
    """

    def __init__(self, plan: Plan, device: devices.Device | None) -> None:
        self._plan, self._device = plan, device
        self._is_guarded = plan.may_stray or plan.has_text
        self._has_checks = bool(plan.checks)
        self._runners: dict[Any, Runner] = {}

    def __repr__(self) -> str:
        plan, names = self._plan, list(self._plan.distinct)
        listed = abridged(names) if len(names) > _MAX_NAMED else ", ".join(names)
        return f"<Program {plan.name}: {launches_of(len(names), len(plan.kernels))} ({listed})>"

    @property
    def source(self) -> str:
        """Self-contained OpenCL C 1.2."""
        return source_of(self._plan)

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        """One for each launch. Those of a loop's steps may have one name and one source."""
        return self._kernels

    @cached_property
    def _kernels(self) -> tuple[Kernel, ...]:
        return tuple(
            Kernel(
                k.name,
                k.config_id,
                k.source,
                k.schedule.tiling,
                k.global_size,
                k.local_size,
                replace(self._plan.options_of(k), device=self._device),
            )
            for k in self._plan.kernels
        )

    @property
    def options(self) -> Options:
        """The options, with the defaults of the kernel that has the most work."""
        return replace(self._plan.resolved, device=self._device)

    def replace(self, *, kernel: int | None = None, **options: Any) -> Program:
        """A new program with these options, for one `kernel` or for all.

        Those never set, or set to None, are derived again.
        """
        number = None if kernel is None else self._plan.number_of(self._kernel(kernel))
        device = self._device
        if "device" in options and number is None:
            device = devices.choose(options["device"])
        elif "device" in options and options["device"] in (None, device):
            del options["device"]  # As when a kernel's own options are passed back.
        return self._with(
            replan(self._plan, options, kernel=number, target=devices.target_of(device)), device
        )

    def with_source(self, text: str, kernel: int = -1, *, time_limit: float = 10) -> Program:
        """A program that runs `text`, in a child process, in place of each kernel that it names.

        Text that names none of them stands for `kernel`. Where launches share a kernel, a `kernel`
        other than -1 picks one of them.
        """
        text = clean_text(text, "with_source")
        own, defined = self._plan.kernels, re.findall(r"\bvoid\s+(\w+)\s*\(", text)
        chosen = self._plan.number_of(self._kernel(kernel))
        places = [place for place, launch in enumerate(own) if launch.name in defined] or [chosen]
        if kernel != -1:
            places = [n for n in places if n == chosen or own[n].name != own[chosen].name]
        code = Text(text, seconds("time_limit", time_limit))
        if isinstance(origin := self._plan.unedited.origin, Launched):
            code = with_includes(
                replace(origin.text, source=code.source, time_limit=code.time_limit)
            )
        return self._with(edit(self._plan, dict.fromkeys(places, code)), self._device)

    def _with(self, plan: Plan, device: devices.Device | None) -> Program:
        return Program(plan, device)

    # Running

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        """The result as a new ndarray, or a tuple of them if the function returns one."""
        if self._is_guarded:
            return self._returned(self._run_guarded(args, named))
        given = binding.checked(self._plan, args, named)
        inputs, arrays = self._inputs(given)
        return self._judged(given, self._runner(arrays)(inputs))

    def on_device(self, /, *args: Any, **named: Any) -> Any:
        """As a call, but each result is a new `pyopencl.array.Array`, which is not waited for.

        A kernel that you wrote or edited still runs in a child process, by way of the host. A call
        with index arrays waits, since the host must see that they are in range.
        """
        if not self._is_guarded:
            given = binding.checked(self._plan, args, named)
            inputs, arrays = self._inputs(given)
            return self._judged(given, self._runner(arrays).on_device(inputs, arrays))
        arrays = [x for x in (*args, *named.values()) if isinstance(x, held.DeviceArray)]
        session, results = self._session(arrays), self._run_guarded(args, named)
        queue = queue_for(session, arrays)
        return self._returned({n: uploaded(session, queue, x) for n, x in results.items()})

    def _returned(self, results: Mapping[str, Any]) -> Any:
        return tuple(results.values()) if self._plan.returns_tuple else next(iter(results.values()))

    def _judged(self, given: Mapping[str, Any], stored: Mapping[str, Any]) -> Any:
        plan = self._plan
        return self._returned(binding.judged(plan, given, stored) if self._has_checks else stored)

    def _inputs(self, given: Mapping[str, Any]) -> tuple[dict[str, Any], list[held.DeviceArray]]:
        """The arrays and numbers that the kernels take, and the arguments on the device."""
        plan = self._plan
        arguments = held.in_fused_layout(given, plan.parameters)
        inputs = {name: value for name, value in arguments.items() if name in plan.tensors}
        return inputs | scalar_values(plan, arguments), list(held.device_arrays(given).values())

    def _session(self, arrays: Sequence[held.DeviceArray]) -> Session:
        device, context = self._ready_device(), arrays[0].context if arrays else None
        if context and device not in context.devices:
            raise DeviceError(
                f"The arrays are on another device than {devices.describe(device)}. Fuse with "
                "these arrays, or use .replace(device=array.queue.device)."
            )
        return session_on(device, context)

    def _runner(self, arrays: Sequence[held.DeviceArray]) -> Runner:
        """Arrays on the device are used where they lie, so their context needs its own runner."""
        context = arrays[0].context if arrays else None
        if (runner := self._runners.get(context)) is None:
            session, plan = self._session(arrays), self._plan
            runner = self._runners.get(session.context) or Runner(
                session, checked_job(plan), plan.constants
            )
            kept = dict(list(self._runners.items())[-7:])
            self._runners = kept | {context: runner, session.context: runner}
        return runner

    def _run_guarded(self, args: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Array]:
        plan, arguments = binding.bound(self._plan, args, named)
        with self._harness() as harness:
            evidence = harness.run_once(plan, arguments)
        if not self._plan.is_generated and evidence.strays:
            first = all_violations(evidence.strays)[0]
            warnings.warn(
                f"The kernel strays outside a tensor: {first}. See trace().", stacklevel=3
            )
        results = evidence.outcomes[0].results
        return returned(plan, results) if plan.is_launched else results

    def check(self, *args: Any) -> Report:
        """Compare with NumPy, cell by cell, within what rounding can explain."""
        with self._harness() as harness:
            return check(harness, *binding.subject(self._plan, args))

    def trace(self, *args: Any, kernel: int = -1) -> Trace:
        """Measure on the device which work-item touches which cell, on which line."""
        with self._harness() as harness:
            return trace(harness, self._plan, self._kernel(kernel), lambda: self._arguments(args))

    def steps(
        self, *args: Any, work_item: tuple[int, int], batch: int = 0, kernel: int = -1
    ) -> Steps:
        """One work-item's statements in the order run, with its variables after each."""
        launch = self._kernel(kernel)
        item = item_in(launch, *whole_pair("work_item", work_item, 0), batch)
        with self._harness() as harness:
            return steps(harness, self._plan, launch, self._arguments(args), item)

    def sweep(self, *, progress: bool | Progress = True) -> sweep.Sweep:
        """Check every leftover size on M, N and K. An interrupt returns what is known so far."""
        if self._plan.is_launched:
            raise UnsupportedError(
                "Only you know how this kernel's arguments and launch follow from its sizes. Use "
                "cf.sweep(lambda n: cf.opencl(...), n=range(1, 70))."
            )
        with self._harness() as harness, progress_line(progress) as show:
            return sweep.sweep(harness, self._plan, show)

    def time(self, *args: Any, repeats: int = 21) -> timing.Timing:
        """Time the launches of a call, with the data already on the device."""
        repeats = whole_number("repeats", repeats, 1, 10_000)
        with self._harness() as harness:
            return timing.time(harness, self._plan, self._arguments(args), repeats)

    def tune(
        self, *args: Any, budget: float = 30, progress: bool | Progress = True
    ) -> tune.Tuning[Program]:
        """Search `budget` seconds for a faster schedule. An interrupt returns the best so far."""
        self._needs_ir("tune")
        budget = seconds("budget", budget)

        with self._harness() as harness, progress_line(progress) as show:
            search = tune.tune(harness, self._plan, self._arguments(args), budget, show)
        return tune.Tuning(self._with(search.best, self._device), search, harness.device)

    # With no device

    def cost(self) -> cost.Cost:
        """Launches, work-items and bytes. For edited source, those of the kernel it replaced."""
        return cost.cost(self._plan)

    def explain(self) -> explain.Explanation:
        """Which operators share each kernel, why each ends where it does, and what that saved."""
        return explain.Explanation(self._plan)

    def plot_packing(self) -> Figure:
        """Where each element of A and B goes, under gemm="reshaped" or "packed"."""
        return explain.plot_packing(self._plan)

    def export(self, folder: str | os.PathLike[str], *args: Any) -> Path:
        """Write the source, a manifest, test vectors and a C host that runs and verifies them."""
        plan, arguments = binding.subject(self._plan, args)
        return export.export(plan, self._device, folder, arguments)

    def _arguments(self, args: Sequence[Any]) -> dict[str, Any]:
        arguments = binding.subject(self._plan, args)[1]
        return samples_for(self._plan) if arguments is None else arguments

    def _kernel(self, number: int) -> Launch:
        count = len(self._plan.kernels)
        return self._plan.kernels[whole_number("kernel", number, -count, count - 1)]

    def _ready_device(self) -> devices.Device:
        return devices.require(self._device, was_chosen=self._plan.options.device is not None)

    def _harness(self) -> Harness:
        return Harness(self._ready_device())

    def _needs_ir(self, what: str) -> None:
        if self._plan.has_text:
            raise UnsupportedError(
                f"This kernel is only text, and {what} needs the generator's IR. Use check() on "
                "this program, or go back to any that with_source was called on."
            )


def compare(*programs: Program, **named: Program) -> Comparison:
    """Set programs side by side, with their maps, their costs and the differences in source.

    Keywords name them, as in `cf.compare(naive=p, tiled=q)`.
    """
    given = [*((None, program) for program in programs), *named.items()]
    if len(given) < 2 or not all(isinstance(program, Program) for _, program in given):
        raise DTypeError(
            "compare takes two or more programs, as in cf.compare(prog, prog.replace(tile=(2, 4)))."
        )
    return Comparison([Compared(name, each._plan, each.trace) for name, each in given])


def plan_of(program: Program) -> Plan:
    """For clfuse's own layers above this one, like the functions below."""
    return program._plan


def call_into(program: Program, args: Sequence[Any], into: Mapping[str, Array]) -> Any:
    """As a call, but the results named in `into` may use those flat arrays."""
    if program._is_guarded:
        return program(*args)
    given = binding.checked(program._plan, args, {})
    inputs, arrays = program._inputs(given)
    return program._judged(given, program._runner(arrays)(inputs, into))


def arguments_for(program: Program, args: Sequence[Any]) -> dict[str, Any]:
    """These arguments by name and on the host, or seeded ones if there are none."""
    return program._arguments(args)


def harness_for(program: Program) -> Harness:
    return program._harness()


def with_plan(program: Program, plan: Plan) -> Program:
    """Another plan, on the same device."""
    return program._with(plan, program._device)
