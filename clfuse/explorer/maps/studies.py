"""Figures and tables of a whole program: fusion, the five strategies, a sweep, and tuning."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from matplotlib.figure import Figure

from clfuse import plots
from clfuse.analysis.cost import cost_rows
from clfuse.core.formatting import counted, in_bytes, in_seconds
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
    """The figure's title is taken from the table, so that the two cannot differ."""
    if not scene.plan.is_generated:
        note = "For text, the bytes are the least that it could move." * scene.plan.has_text
        return Findings(note, _costs(fusion_variants(scene)))
    costs = {name: program.cost() for name, program in fusion_variants(scene).items()}
    fused, apart = costs.values()
    saved = apart.bytes_loaded + apart.bytes_stored - fused.bytes_loaded - fused.bytes_stored
    launches = counted(apart.launches - fused.launches, "launch")
    traffic = f"{'saves' if saved >= 0 else 'adds'} {in_bytes(abs(saved))} of loads and stores"
    groups = scene.program.explain().groups
    figure = plots.fusion_map(groups, f"Fusion saves {launches}, and {traffic}.")
    table = {name: cost_rows(cost) for name, cost in costs.items()}
    return Findings(_whose(scene), table, {"fusion": figure})


def _whose(scene: Scene) -> str:
    return "These are counted from the generated kernels, not the edit." * bool(scene.state.edits)


def _strategies(scene: Scene) -> Findings:
    programs = strategy_variants(scene)
    tilings = {name: plan_of(program).main.schedule.tiling for name, program in programs.items()}
    figure = plots.tiling_maps(tilings, room=(1.45, 1.9))
    return Findings(_whose(scene), _costs(programs), {"strategies": figure})


def _no_strategies(scene: Scene) -> str:
    reason = "A kernel written by hand has the edges that its author gave it."
    return reason * (not scene.plan.is_generated)


def _no_sweep(scene: Scene) -> str:
    return (
        "Only you know how this kernel's arguments and launch follow from its sizes. Use "
        "cf.sweep(lambda n: cf.opencl(...), n=range(1, 70))."
    ) * scene.plan.is_launched


def _no_tuning(scene: Scene) -> str:
    remedy = " Discard the edit to tune the generated kernel." * scene.plan.is_generated
    return f"Text has no schedule to search.{remedy}" * scene.plan.has_text


def _times(
    variants: Callable[[Scene], Mapping[str, Program]],
) -> Callable[[Scene, Progress], Findings]:
    def measure(scene: Scene, progress: Progress) -> Findings:
        check_size(scene)
        is_edit = scene.plan.is_generated and scene.plan.has_text
        programs = {**variants(scene), **({"your edit": scene.program} if is_edit else {})}
        seconds = median_seconds(scene, programs, progress)
        table = {name: {"time, measured": in_seconds(each)} for name, each in seconds.items()}
        numpy = numpy_seconds(scene.program, scene.state.args)
        beside = f" NumPy takes {in_seconds(numpy)}." if numpy else ""
        return Findings(
            f"Timed on {scene.plan.target.name}.{beside} {_whose(scene)}".strip(), table
        )

    return measure


def _sweep(scene: Scene, progress: Progress) -> Findings:
    sweep = scene.program.sweep(progress=progress)
    figures = {"sweep": sweep.plot()}
    if sweep.report is not None and (sweep.report.wrong or sweep.report.unwritten):
        figures["smallest failure"] = sweep.report.plot()
    whose = "Edited source. " * bool(scene.state.edits)
    return Findings(whose + repr(sweep), figures=figures)


def _tune(scene: Scene, progress: Progress) -> Findings:
    check_size(scene)
    tuning = scene.program.tune(*scene.state.args, budget=TUNING_SECONDS, progress=progress)
    if not tuning.trials:
        return Findings(repr(tuning))
    is_new = [k.config_id for k in tuning.best.kernels] != [k.config_id for k in scene.plan.kernels]
    best = tuning.best if is_new else None
    return Findings(repr(tuning), figures={"tuning": tuning.plot()}, best=best)


@dataclass(frozen=True)
class Study:
    title: str
    about: str
    button: str
    measure: Callable[[Scene, Progress], Findings]  # on the device
    predict: Callable[[Scene], Findings] = lambda _: Findings()
    refusal: Callable[[Scene], str] = lambda _: ""  # why it does not apply to this program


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
        _no_strategies,
    ),
    "sweep": Study(
        "Sweep",
        "Builds and checks every leftover size on each axis. A small tile has fewer of them.",
        "Sweep",
        _sweep,
        refusal=_no_sweep,
    ),
    "tune": Study(
        "Tune",
        f"Searches for {TUNING_SECONDS} s for a faster schedule. It pays on large tensors.",
        "Tune",
        _tune,
        refusal=_no_tuning,
    ),
}
