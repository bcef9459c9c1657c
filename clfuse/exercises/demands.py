"""What an exercise may ask of a right kernel's accesses. Each finds an objection, or none."""

import math
from typing import NamedTuple

from matplotlib.figure import Figure

from clfuse.analysis.check.quoting import quoted
from clfuse.analysis.trace.margin import is_scattered
from clfuse.analysis.trace.run import Trace
from clfuse.analysis.trace.sites import worst_site
from clfuse.analysis.trace.warps import Groups
from clfuse.core.formatting import counted

# A warp may go to memory this many times as often as it would with every lane at work.
_IDLING = 4


class Objection(NamedTuple):
    text: str
    figure: Figure


def over_budget(trace: Trace, budget: int) -> Objection | None:
    loaded = sum(int(counts.sum()) for counts in trace.loads.values())
    if loaded <= budget:
        return None
    text = f"it loads {loaded:,} cells of global memory, and {budget:,} are enough."
    return Objection(text, trace.plot())


def unmeasured(trace: Trace) -> Objection | None:
    """The model of a warp leaves out asynchronous copies, which could hide any pattern."""
    for line in (cost.site.line for cost in trace.site_costs if cost.worst is None):
        text = f"the cost of the copy on line {line} cannot be measured. Use loads and stores:"
        return Objection(text + quoted(trace.launch, line), trace.plot())
    return None


def uncoalesced(trace: Trace) -> Objection | None:
    if cost := worst_site(filter(is_scattered, trace.site_costs), "global"):
        site = cost.site
        text = (
            f"the {site.what} on line {site.line} is not coalesced. A warp touches "
            f"{site.cache_lines} cache lines, where {cost.least_lines} would do:"
        )
        figure = trace.plot("coalescing", site.tensor, line=site.line)
        return Objection(text + quoted(trace.launch, site.line), figure)
    # A lane that goes to memory alone touches the fewest lines, and yet shares none.
    groups = Groups.of(trace.record.global_size, trace.record.local_size)
    warps = math.prod(groups.counts) * groups.warps
    for cost in (each for each in trace.site_costs if each.site.space == "global"):
        site = cost.site
        needed = max(warps, site.count / cost.lanes)
        if site.count / site.active_lanes > _IDLING * needed:
            text = (
                f"the {site.what} on line {site.line} is not coalesced. Only "
                f"{site.active_lanes:.3g} of a warp's lanes make it together, on average:"
            )
            return Objection(text + quoted(trace.launch, site.line), trace.plot("divergence"))
    return None


def conflicted(trace: Trace) -> Objection | None:
    cost = worst_site(trace.site_costs, "local")
    if cost is None:
        text = "it uses no local memory. The task is to use it without a bank conflict."
        return Objection(text, trace.plot())
    if (site := cost.site).bank_conflict == 1:
        return None
    text = (
        f"the {site.what} on line {site.line} has a {site.bank_conflict}-way bank conflict, as a "
        f"warp asks one bank for {counted(site.bank_conflict, 'word')}:"
    )
    figure = trace.plot("banks", site.tensor, line=site.line)
    return Objection(text + quoted(trace.launch, site.line), figure)
