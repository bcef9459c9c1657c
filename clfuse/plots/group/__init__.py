"""One work-group between its barriers."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from clfuse.analysis.trace.group import BarrierInterval, GroupTrace
from clfuse.plots.draw.sheet import Sheet, notice
from clfuse.plots.group.blocks import blocks_sheet
from clfuse.plots.group.strips import fits_strips, strips_sheet


def group_sheet(
    group: GroupTrace,
    intervals: Sequence[BarrierInterval],
    work_item: int = 0,
    room: tuple[float, float] = (10.4, 5.6),
) -> Sheet:
    """Strips down the page for a kernel of one dimension, and otherwise blocks across it."""
    draw = strips_sheet if fits_strips(group, intervals) else blocks_sheet
    return draw(group, intervals, work_item, room)


def group_map(group: GroupTrace, intervals: Sequence[BarrierInterval], work_item: int) -> Figure:
    if not any(each.loads or each.stores for each in intervals):
        where = f" in interval {intervals[0].number}" * (len(intervals) < len(group.intervals))
        return notice(group.title, f"It touches no cell{where}.")
    return group_sheet(group, intervals, work_item).figure(group.title)
