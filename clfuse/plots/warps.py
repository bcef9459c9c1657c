"""The pictures of a trace that rest on the model of a warp."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clfuse.analysis.trace.divergence import most_divergent, stretches
from clfuse.analysis.trace.fragments import chosen, multiplications
from clfuse.analysis.trace.group import group_name
from clfuse.analysis.trace.margin import quoted_line
from clfuse.analysis.trace.run import Trace
from clfuse.analysis.trace.sites import SiteCost, worst_site
from clfuse.analysis.trace.warps import CACHE_LINE, LANES, MODEL, Groups, lanes_at_once
from clfuse.core.errors import OptionError
from clfuse.core.formatting import counted
from clfuse.plots.banks import banks_sheet
from clfuse.plots.coalescing import coalescing_map
from clfuse.plots.divergence import divergence_sheet
from clfuse.plots.draw.sheet import notice
from clfuse.plots.draw.text import TITLE, shorten
from clfuse.plots.fragments import fragments_sheet

_MOST_MULTIPLICATIONS = 3


def _title(trace: Trace, cost: SiteCost, finding: str = "") -> str:
    site, worst = cost.site, cost.worst
    assert worst is not None
    return (
        f"{site.what[0].upper()}{site.what[1:]} on line {site.line}{finding}\n"
        f"{shorten(quoted_line(trace.record.source, site.line), 5.8, TITLE)}\n"
        f"Warp {worst.warp} of {group_name(worst.group)}. Addresses are measured; {MODEL}"
    )


def _none_in(space: str, tensor: str | None, line: int | None) -> str:
    where = f" to {tensor}" * (tensor is not None) + f" on line {line}" * (line is not None)
    return f"No work-item makes an access{where} in {space} memory."


def banks_of(trace: Trace, tensor: str | None, line: int | None, ax: Axes | None) -> Figure:
    cost = worst_site(trace.site_costs, "local", tensor, line)
    if cost is None or cost.worst is None:
        text = f"{_none_in('local', tensor, line)} Only local memory has banks."
        return notice(f"Bank conflicts, measured; {MODEL}", text, ax)
    ways, size = cost.site.bank_conflict, cost.site.size
    finding = f": {ways}-way bank conflict" if ways > 1 else ": no bank conflict"
    finding += ", here or anywhere" * (ways == 1 and tensor is None and line is None)
    finding += f" ({size} bytes a lane, {lanes_at_once(size)} lanes at a time)" * (size > 4)
    sheet = banks_sheet(cost.worst.lanes, cost.worst.offsets, size)
    return sheet.figure(_title(trace, cost, finding), ax)


def coalescing_of(trace: Trace, tensor: str | None, line: int | None, ax: Axes | None) -> Figure:
    cost = worst_site(trace.site_costs, "global", tensor, line)
    if cost is None or cost.worst is None:
        return notice(f"Coalescing, measured; {MODEL}", _none_in("global", tensor, line), ax)
    offsets, lanes, title = cost.worst.offsets, cost.worst.lanes.tolist(), _title(trace, cost)
    return coalescing_map(offsets, cost.site.size, CACHE_LINE, title, ax=ax, lanes=lanes)


def divergence_of(trace: Trace, group: tuple[int, ...] | None, ax: Axes | None) -> Figure:
    groups = Groups.of(trace.record.global_size, trace.record.local_size)
    number = most_divergent(trace.site_costs) if group is None else groups.number(group)
    basis = f"Accesses are measured; {MODEL}"
    if number is None:
        text = "No warp diverges: each access is made by all the lanes of a warp, or by none."
        if lacking := -groups.size % LANES:
            size, lanes = counted(groups.size, "work-item"), counted(lacking, "lane")
            text += f" But a group of {size} leaves {lanes} of its last warp unused."
        return notice(f"Active lanes\n{basis}", text, ax)
    which = " (none has more idle lanes)" * (group is None and groups.launch != groups.shape)
    title = f"Active lanes in {group_name(groups.index(number))}{which}\n{basis}"
    if not (found := stretches(trace.record, number)):
        return notice(title, "It makes no access.", ax)
    return divergence_sheet(found).figure(title, ax)


def fragments_of(
    trace: Trace, group: tuple[int, ...] | None, line: int | None, ax: Axes | None
) -> Figure:
    groups = Groups.of(trace.record.global_size, trace.record.local_size)
    number = 0 if group is None else groups.number(group)
    found = multiplications(trace.record, trace.touches, trace.launch, number)
    if line is not None and not any(line in each.lines for each in found):
        lines = ", ".join(str(each.line) for each in found)
        raise OptionError(f"Line {line} has no mma, and serves none. The kernel's are on {lines}.")
    shown = chosen(found, line)[:_MOST_MULTIPLICATIONS]
    lines = "s" * (len(shown) > 1) + " " + " and ".join(str(each.line) for each in shown)
    title = (
        f"Which lane holds which cell in the mma on line{lines}, measured in warp 0 of "
        f"{group_name(groups.index(number))}\n"
        "Large: the lane. Small: the cell's place among that lane's eight"
    )
    return fragments_sheet(shown).figure(title, ax)
