"""What the maps of a warp share: the access that they show, and how they name it."""

from __future__ import annotations

from functools import partial

from clfuse.analysis.trace.group import group_name
from clfuse.analysis.trace.run import Trace
from clfuse.analysis.trace.sites import SiteCost, worst_site
from clfuse.analysis.trace.warps import MODEL
from clfuse.explorer.state.scene import Scene
from clfuse.ir.record import Space
from clfuse.plots.draw.board import Diagram
from clfuse.plots.draw.sheet import notice_sheet

BASIS = f"(measured; {MODEL})"


def chosen_site(scene: Scene, trace: Trace, space: Space) -> SiteCost | None:
    """The worst on the chosen line, or if that has none, in the kernel."""
    costs = trace.site_costs
    return worst_site(costs, space, line=scene.state.line) or worst_site(costs, space)


def site_title(scene: Scene, cost: SiteCost, finding: str) -> str:
    site, worst = cost.site, cost.worst
    assert worst is not None
    why = "" if scene.state.line == site.line else " The worst: click a line for its own."
    return (
        f"Line {site.line}, {site.what}: {finding}\n"
        f"Warp {worst.warp} of {group_name(worst.group)} {BASIS}.{why}"
    )


def nothing(title: str, why: str) -> Diagram:
    return Diagram(f"{title} {BASIS}", partial(notice_sheet, why))
