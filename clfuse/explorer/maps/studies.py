"""Figures and tables of a whole program: fusion, the five strategies, a sweep, and tuning."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from matplotlib.figure import Figure

from clfuse import plots
from clfuse.analysis.cost import cost_rows
from clfuse.core.formatting import in_seconds
from clfuse.core.progress import Progress
from clfuse.explorer.state.scene import Scene
from clfuse.explorer.state.variants import fusion_variants, median_seconds, strategy_variants
from clfuse.explorer.state.verdict import check_size, numpy_seconds
from clfuse.program import Program, plan_of

TUNING_SECONDS = 20


@dataclass(frozen=True)
class Findings:
    summary: str = ""
    # By column, then by row.
    table: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    figures: Mapping[str, Figure] = field(default_factory=dict)
    best: Program | None = None


def _costs(programs: Mapping[str, Program]) -> dict[str, dict[str, str]]:
    return {name: cost_rows(program.cost()) for name, program in programs.items()}


def _fusion(scene: Scene) -> Findings:
    figures = {"fusion": scene.program.explain().plot()}
    return Findings("", _costs(fusion_variants(scene)), figures)


def _strategies(scene: Scene) -> Findings:
    programs = strategy_variants(scene)
    if not programs:
        return Findings("A kernel written by hand has the edges that its author gave it.")
    tilings = {name: plan_of(program).main.schedule.tiling for name, program in programs.items()}
    figure = plots.tiling_maps(tilings, room=(1.45, 1.9))
    return Findings("", _costs(programs), {"strategies": figure})


def _times(
    variants: Callable[[Scene], Mapping[str, Program]],
) -> Callable[[Scene, Progress], Findings]:
    def measure(scene: Scene, progress: Progress) -> Findings:
        check_size(scene)
        seconds = median_seconds(scene, variants(scene), progress)
        table = {name: {"time, measured": in_seconds(each)} for name, each in seconds.items()}
        numpy = numpy_seconds(scene.program, scene.state.args)
        beside = f" NumPy takes {in_seconds(numpy)}." if numpy else ""
        return Findings(f"Timed on {scene.plan.target.name}.{beside}", table)

    return measure


def _sweep(scene: Scene, progress: Progress) -> Findings:
    sweep = scene.program.sweep(progress=progress)
    figures = {"sweep": sweep.plot()}
    if sweep.report is not None and (sweep.report.wrong or sweep.report.unwritten):
        figures["smallest failure"] = sweep.report.plot()
    return Findings(repr(sweep), figures=figures)


def _tune(scene: Scene, progress: Progress) -> Findings:
    check_size(scene)
    tuning = scene.program.tune(*scene.state.args, budget=TUNING_SECONDS, progress=progress)
    if not tuning.trials:
        return Findings(repr(tuning))
    return Findings(repr(tuning), figures={"tuning": tuning.plot()}, best=tuning.best)


@dataclass(frozen=True)
class Study:
    title: str
    about: str
    button: str
    measure: Callable[[Scene, Progress], Findings]  # on the device
    predict: Callable[[Scene], Findings] = lambda _: Findings()


STUDIES = {
    "costs": Study(
        "Costs",
        "Counted from the kernels, with no device. Bytes are those asked of global memory.",
        "Time them",
        _times(fusion_variants),
        _fusion,
    ),
    "strategies": Study(
        "Strategies",
        "The same chain and tile, under each boundary strategy.",
        "Time them",
        _times(strategy_variants),
        _strategies,
    ),
    "sweep": Study(
        "Sweep",
        "Builds and checks every leftover size on each axis. A small tile has fewer of them.",
        "Sweep",
        _sweep,
    ),
    "tune": Study(
        "Tune",
        f"Searches for {TUNING_SECONDS} s for a faster schedule. It pays on large tensors.",
        "Tune",
        _tune,
    ),
}
