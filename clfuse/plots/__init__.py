"""Pictures of tilings, traces and results, from plain arrays and without pyplot."""

from clfuse.plots.coalescing import coalescing_map
from clfuse.plots.draw.figure import to_png
from clfuse.plots.draw.viewport import Viewport, viewport_of
from clfuse.plots.footprint import FootprintPanel, footprint_map
from clfuse.plots.fusion import KernelBox, fusion_map
from clfuse.plots.measured import (
    CountPanel,
    count_map,
    count_maps,
    owner_map,
    predicted_and_measured,
)
from clfuse.plots.packing import packing_map
from clfuse.plots.predicted import KINDS, tiling_map, tiling_maps
from clfuse.plots.report import STATUSES, error_map
from clfuse.plots.speed import roofline, tuning_map, tuning_summary
from clfuse.plots.sweep import sweep_map

__all__ = [
    "KINDS",
    "STATUSES",
    "CountPanel",
    "FootprintPanel",
    "KernelBox",
    "Viewport",
    "coalescing_map",
    "count_map",
    "count_maps",
    "error_map",
    "footprint_map",
    "fusion_map",
    "owner_map",
    "packing_map",
    "predicted_and_measured",
    "roofline",
    "sweep_map",
    "tiling_map",
    "tiling_maps",
    "to_png",
    "tuning_map",
    "tuning_summary",
    "viewport_of",
]
