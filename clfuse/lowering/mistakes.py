"""When a planted mistake would do no harm, and what to change so that it shows."""

from clfuse.core.tiling import Axis
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import Elementwise, memory_layout
from clfuse.lowering.chain import is_bias
from clfuse.lowering.roots import root_of
from clfuse.lowering.schedule import Schedule


def _overhangs(axis: Axis) -> bool:
    moves = axis.strategy in ("partial_first", "overlap") and axis.items > 1
    return axis.leftover > 0 and axis.strategy != "pad" and not moves


def why_hidden(mistake: str, group: Group, schedule: Schedule) -> str | None:
    tiling, root = schedule.tiling, group.root
    if mistake == "k_tail_dropped":
        if not root or not root_of(root).is_product:
            return "there is no loop over K. Use a function with @"
        depth = root.inputs[0].shape[-1]
        if depth % schedule.k0:
            return None
        k0 = next((k0 for k0 in (4, *range(2, 17)) if depth % k0), 4)
        return f"K = {depth} is a multiple of k0 = {schedule.k0}, so there is no tail. Use k0={k0}"

    axes = [tiling.rows, tiling.columns]
    if mistake == "bias_overread":
        tail = [x for node in group.nodes if isinstance(node, Elementwise) for x in node.inputs]
        if not any(
            x in group.reads and is_bias(x, tiling) and memory_layout(x).runs[-1][1] for x in tail
        ):
            return "there is no bias. Add a row to the result, as in a @ b + bias"
        axes = axes[1:]
    needs = {
        "unsigned_shift": ("partial_first",),
        "partial_on_wrong_item": ("partial_first", "partial_last"),
    }
    ragged = [axis for axis in axes if axis.leftover and (axis.items > 1 or mistake not in needs)]
    if not ragged:
        rows, columns = (max(size, 2) for size in tiling.tile)
        return (
            f"shape {tiling.shape} with tile={tiling.tile} has no partial tile beside a whole one. "
            f"Use a shape such as {(2 * rows + 1, 2 * columns + 1)} with tile={(rows, columns)}"
        )
    if mistake in needs:
        shows, remedy = any(axis.strategy in needs[mistake] for axis in ragged), needs[mistake][0]
    else:
        shows, remedy = (
            mistake == "grid_rounded_down" or any(map(_overhangs, ragged)),
            "partial_last",
        )
    strategies = " and ".join(dict.fromkeys(repr(axis.strategy) for axis in ragged))
    return None if shows else f'it does no harm under {strategies}. Use boundary="{remedy}"'
