"""One sentence about the selected work-item, with the start formula's numbers filled in."""

from clfuse.analysis.trace.footprint import Footprint
from clfuse.core.formatting import counted
from clfuse.core.tiling import Axis
from clfuse.explorer.state.scene import Scene

_ASIDES = {"overlap": "neighbours also store", "pad": "padding takes", "guard": "the guards skip"}


def start_formula(axis: Axis, item: int) -> str:
    formula = f"{item} × {axis.tile}"
    if axis.leftover and axis.items > 1:
        if axis.strategy == "partial_first":
            formula = f"max({formula} − {axis.shift}, 0)"
        elif axis.strategy == "overlap":
            formula = f"min({formula}, {axis.length} − {axis.tile})"
    return f"{formula} = {axis.computed(item).start}"


def caption(scene: Scene, measured: Footprint | None = None) -> str:
    """Only a `measured` footprint can tell what text does."""
    if 0 in scene.tiling.shape:
        return "The result is empty, so no work-item is launched."
    item = scene.state.work_item
    who = f"Work-item {item}" + f" of batch {scene.state.batch}" * (scene.batches > 1)
    if not scene.is_launched:
        return f"{who} is never launched{', so nothing computes its tile' * scene.has_tile}."
    if scene.path is None:
        if measured is None:
            return (
                f"{who} runs text, so only a traced map, such as Accesses, shows what it touches."
            )
        return f"{who} {_accesses(measured)}."
    if not scene.plan.is_generated:
        # The tiling is only the author's claim, so say what the code does.
        if scene.footprint is None:
            return f"{who} touches {counted(scene.path.cells, 'cell')}."
        return f"{who} {_accesses(scene.footprint)}."
    if not scene.has_tile:
        work = "only helps to fill local memory" if scene.path.cells else "returns at once"
        return f"{who} is idle: it fills up a work-group but has no tile, so it {work}."
    row, column = map(start_formula, scene.axes, item)
    start = "should start" if scene.launch.schedule.mistake else "starts"
    return f"{who} {start} at row {row} and column {column}, {_work(scene)}."


def _accesses(found: Footprint) -> str:
    kinds = {
        "loads": found.loads,
        "reads through local memory": found.via_local,
        "stores": found.stores,
    }
    parts = [
        f"{verb} " + ", ".join(f"{counted(len(c), 'cell')} of {name}" for name, c in cells.items())
        for verb, cells in kinds.items()
        if cells
    ]
    parts += [f"strays {counted(len(found.violations), 'time')}"] * bool(found.violations)
    return "; ".join(parts) or "touches nothing"


def _work(scene: Scene) -> str:
    assert scene.path
    tile = scene.tiling.work_item(*scene.state.work_item)
    computed, stored = (f"{len(r)} × {len(c)}" for r, c in (tile.computed, tile.stored))
    if mistake := scene.launch.schedule.mistake:
        return f"and store {stored} cells{_harm(scene, mistake)}"
    if scene.launch.packing:
        return f"and copies {computed} cells into {scene.launch.packing.packed}"
    text = f"computes {computed} cells, and stores "
    text += "them all" if stored == computed else f"{stored} of them"
    if scene.path.branch:
        text += f" in the “{scene.path.branch}” branch"
    asides: dict[str, list[str]] = {}
    for axis, item, noun in zip(scene.axes, scene.state.work_item, ("row", "column"), strict=True):
        is_shared = axis.leftover and axis.items > 1 and item >= axis.items - 2
        is_affected = is_shared if axis.strategy == "overlap" else axis.is_partial(item)
        if axis.strategy in _ASIDES and is_affected:
            asides.setdefault(_ASIDES[axis.strategy], []).append(counted(axis.shift, noun))
    return text + "".join(f"; {aside} {' and '.join(what)}" for aside, what in asides.items())


def _harm(scene: Scene, mistake: str) -> str:
    if scene.footprint is None:
        return ""
    stored = max(map(len, scene.footprint.stores.values()), default=0)
    text = f"; with {mistake} planted, it stores {stored:,} in the tensor"
    if strays := scene.footprint.violations:
        first = strays[0]
        text += (
            f" and makes {counted(len(strays), 'access')} outside, "
            f"such as {first.tensor}{list(first.index)} on line {first.line}"
        )
    return text
