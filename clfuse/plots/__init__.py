"""Pictures of tilings, traces and results, from plain arrays and without pyplot."""

from clfuse.analysis.check.cells import STATUSES
from clfuse.analysis.explain import KernelBox
from clfuse.plots.coalescing import coalescing_map
from clfuse.plots.draw.figure import to_png
from clfuse.plots.draw.viewport import Viewport, viewport_of
from clfuse.plots.footprint import FootprintPanel, footprint_map, work_item_map
from clfuse.plots.fusion import fusion_map
from clfuse.plots.group import group_map
from clfuse.plots.measured import (
    CountPanel,
    count_map,
    count_maps,
    owner_map,
    predicted_and_measured,
)
from clfuse.plots.packing import packing_map
from clfuse.plots.page import html_page
from clfuse.plots.predicted import KINDS, tiling_map, tiling_maps
from clfuse.plots.report import error_map, result_map
from clfuse.plots.speed import roofline, tuning_map, tuning_summary
from clfuse.plots.sweep import family_map, sweep_map
from clfuse.plots.totals import totals_map
from clfuse.plots.trace import TraceMaps

__all__ = [
    "KINDS",
    "STATUSES",
    "CountPanel",
    "FootprintPanel",
    "KernelBox",
    "TraceMaps",
    "Viewport",
    "coalescing_map",
    "count_map",
    "count_maps",
    "error_map",
    "family_map",
    "footprint_map",
    "fusion_map",
    "group_map",
    "html_page",
    "owner_map",
    "packing_map",
    "predicted_and_measured",
    "result_map",
    "roofline",
    "sweep_map",
    "tiling_map",
    "tiling_maps",
    "to_png",
    "totals_map",
    "tuning_map",
    "tuning_summary",
    "viewport_of",
    "work_item_map",
]
