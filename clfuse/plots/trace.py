"""The pictures of a trace."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clfuse.analysis.trace.footprint import tensor_shapes
from clfuse.analysis.trace.items import groups_of
from clfuse.analysis.trace.run import Trace
from clfuse.analysis.trace.touches import Touches
from clfuse.analysis.trace.violations import Violation
from clfuse.core.errors import OptionError, one_of, whole_number
from clfuse.core.layout import (
    Array,
    Spec,
    layout_of,
    overlaps_itself,
    plane_cells,
    plane_shape,
    span_of,
    view_of,
)
from clfuse.lowering.launch import Launch
from clfuse.lowering.plan import Plan
from clfuse.plots.coalescing import coalescing_map
from clfuse.plots.measured import (
    CountPanel,
    count_map,
    count_maps,
    owner_map,
    predicted_and_measured,
)

_WARP = 32


_KINDS = ("counts", "loads", "stores", "owner", "predicted", "coalescing")


def _row_pitch(spec: Spec) -> int | None:
    """The length of a row in memory, if the tensor has gaps that a plane of such rows can show."""
    strides = [stride for _, stride in layout_of(spec).runs]
    if span_of(spec) == math.prod(spec.shape) or len(strides) < 2 or overlaps_itself(spec):
        return None
    pitch = strides[-2]
    is_regular = (
        pitch > 0 and strides[-1] == 1 and all(s > 0 and s % pitch == 0 for s in strides[:-1])
    )
    return pitch if is_regular else None


class TraceMaps:
    def __init__(self, trace: Trace, plan: Plan, launch: Launch) -> None:
        self.trace, self._plan, self._launch = trace, plan, launch
        self._shapes = tensor_shapes(plan, launch)

    def draw(self, kind: str, tensor: str | None, batch: int, ax: Axes | None) -> Figure:
        one_of("kind", kind, _KINDS)
        if kind in ("counts", "predicted") and ax is not None:
            raise OptionError(f'{kind!r} has several panels, so it takes no ax=. Use "stores".')
        if kind == "counts":
            return count_maps(
                {
                    f"{verb} of {name}, measured": self.panel(name, counts, verb[:-1].lower())
                    for verb, found in (("Loads", self.trace.loads), ("Stores", self.trace.stores))
                    for name, counts in found.items()
                }
            )
        usual = (
            self.trace.loads
            if kind in ("loads", "coalescing") and self.trace.loads
            else self.trace.stores
        )
        name = next(iter(usual)) if tensor is None else one_of("tensor", tensor, self._shapes)
        if kind == "coalescing":
            return self._coalescing(name, ax)
        if kind == "predicted":
            return self._beside_prediction(name, batch)
        if kind == "owner":
            owner = self.trace.owner[name].reshape(plane_shape(self._shapes[name]))
            grid = (self._launch.grid[1], self._launch.grid[0])
            return owner_map(owner, grid, f"Owners of {name}, measured", ax=ax)
        panel = self.panel(
            name, (self.trace.loads if kind == "loads" else self.trace.stores)[name], kind[:-1]
        )
        marks = {"violations": panel.violations, "padding": panel.padding, "gaps": panel.gaps}
        return count_map(panel.counts, f"{kind.title()} of {name}, measured", ax=ax, **marks)  # type: ignore[arg-type]

    def _marked(self, listed: Sequence[Violation], name: str, kind: str) -> Array:
        found = sorted({v.index for v in listed if (v.tensor, v.kind) == (name, kind)})
        return np.array(found, np.int64).reshape(len(found), len(self._shapes[name]))

    def panel(self, name: str, counts: Array, kind: str) -> CountPanel:
        spec = self._plan.tensors[name]
        marks = [
            self._marked(listed, name, kind)
            for listed in (self.trace.violations, self.trace.padding)
        ]
        if (pitch := _row_pitch(spec)) is None:
            cells = (plane_cells(indices, spec.shape) for indices in marks)
            return CountPanel(counts.reshape(plane_shape(spec.shape)), *cells)
        if layout_of(spec).offset % pitch + spec.shape[-1] > pitch:
            spec = Spec(spec.shape, spec.dtype, spec.strides)  # Its rows would be drawn broken.
        memory: Array = np.full(-(-span_of(spec) // pitch) * pitch, -1)
        view_of(memory, spec)[...] = counts
        memory, layout = memory.reshape(-1, pitch), layout_of(spec)
        placed = []
        for indices in marks:
            row, start = np.divmod(layout.offsets([*indices.T[:-1], np.array(0)]), pitch)
            placed.append(np.stack([row, start + indices[:, -1]], axis=1))
        return CountPanel(np.maximum(memory, 0), placed[0], placed[1], memory < 0)

    def _beside_prediction(self, name: str, batch: int) -> Figure:
        tiling = self._launch.schedule.tiling
        if (
            name not in self.trace.stores
            or self._launch.packing
            or self.trace.stores[name].size != math.prod(tiling.shape)
        ):
            raise OptionError(
                f"The kernel's tiling predicts stores to a result of shape {tiling.shape}, and so "
                f"says nothing of {name}."
            )
        batch = whole_number("batch", batch, 0, tiling.batches - 1)
        planes = (tiling.batches, tiling.rows.length, tiling.columns.length)
        stores, owner = (
            found[name].reshape(planes)[batch] for found in (self.trace.stores, self.trace.owner)
        )
        own = [v for v in self.trace.violations if v.batch == batch]
        strays = plane_cells(self._marked(own, name, "store"), self._shapes[name]) - (
            batch * planes[1],
            0,
        )
        return predicted_and_measured(tiling, stores, owner, strays)

    def _neighbours(self, name: str) -> tuple[Touches, Array]:
        """The tensor's busiest access, and where a group's first items first make it."""
        own = [t for t in self.trace.touches if t.tensor == name]
        if not own:
            raise OptionError(f"The kernel never touches {name}.")
        found = max(own, key=lambda t: len(t.accesses.items))
        runs = found.accesses
        items, first = np.unique(runs.items, return_index=True)
        groups = groups_of(items, self._launch.global_size, self._launch.local_size)
        _, number, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        if sizes.max() > 1:  # With groups of one, the neighbours are those in the grid.
            first = first[number.ravel() == sizes.argmax()]
        return found, runs.offsets[first[:_WARP]]

    def _coalescing(self, name: str, ax: Axes | None) -> Figure:
        found, addresses = self._neighbours(name)
        size = found.accesses.site.size
        title = f"One {found.kind} of {name} on line {found.line}, measured"
        # One line size on every device, so that a class sees one picture.
        return coalescing_map(addresses, size, 64, title, ax=ax)
