"""Other programs for the same function, and their times."""

from collections.abc import Mapping
from typing import Any

from clfuse.core.progress import Progress
from clfuse.core.tiling import STRATEGIES
from clfuse.explorer.state.scene import Scene
from clfuse.explorer.state.verdict import repeats_for
from clfuse.program import Program


def _right(scene: Scene, **options: Any) -> Program:
    """A variant with no mistake planted, since most variants would hide it."""
    return scene.unedited.program.replace(**options, mistake=None)


def fusion_variants(scene: Scene) -> dict[str, Program]:
    if not scene.plan.is_generated:
        return {"by hand": scene.program}
    return {"fused": _right(scene, fusion=True), "unfused": _right(scene, fusion=False)}


def strategy_variants(scene: Scene) -> dict[str, Program]:
    if not scene.plan.is_generated:
        return {}
    return {name: _right(scene, boundary=name) for name in STRATEGIES}


def median_seconds(
    scene: Scene, programs: Mapping[str, Program], progress: Progress
) -> dict[str, float]:
    seconds: dict[str, float] = {}
    for name, program in programs.items():
        progress(len(seconds) / len(programs), f"timing {name}")
        seconds[name] = program.time(*scene.state.args, repeats=repeats_for(program)).median
    return seconds
