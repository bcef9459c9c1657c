"""The pictures of a trace."""

import math
from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clfuse.analysis.trace.footprint import tensor_shapes
from clfuse.analysis.trace.group import group_name
from clfuse.analysis.trace.run import Trace
from clfuse.analysis.trace.swizzles import swizzle_of
from clfuse.analysis.trace.touches import Touches, landings_in
from clfuse.analysis.trace.violations import Violations
from clfuse.analysis.trace.visits import key_visits
from clfuse.analysis.trace.warps import LANES, Groups
from clfuse.core.errors import OptionError, one_of, whole_number
from clfuse.core.layout import (
    Array,
    Spec,
    layout_of,
    overlaps_itself,
    plane_cells,
    span_of,
    view_of,
)
from clfuse.graph.parts import runs_in
from clfuse.lowering.launch import Launch
from clfuse.lowering.parts import part_in
from clfuse.lowering.plan import Plan
from clfuse.plots.attention import visits_map
from clfuse.plots.draw.folding import Folding
from clfuse.plots.draw.sheet import notice
from clfuse.plots.measured import (
    CountPanel,
    count_maps,
    count_panel_map,
    owner_map,
    predicted_and_measured,
)
from clfuse.plots.races import races_map
from clfuse.plots.swizzle import swizzle_map
from clfuse.plots.warps import banks_of, coalescing_of, divergence_of, fragments_of

_KINDS = (
    "counts",
    "loads",
    "stores",
    "owner",
    "predicted",
    "races",
    "coalescing",
    "banks",
    "divergence",
    "attention",
    "fragments",
    "swizzle",
)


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
    """`group` is the (batch, row, column) of the one to draw, where a picture shows only one."""

    def __init__(
        self, trace: Trace, plan: Plan, launch: Launch, group: tuple[int, ...] | None = None
    ) -> None:
        self.trace, self._plan, self._launch, self._group = trace, plan, launch, group
        self._groups = Groups.of(launch.global_size, launch.local_size)
        self._locals = {t.tensor: t.spec for t in trace.touches if t.is_local}
        self._specs = {n: plan.tensors[n] for n in tensor_shapes(plan, launch)} | self._locals

    def draw(
        self, kind: str, tensor: str | None, line: int | None, batch: int, ax: Axes | None
    ) -> Figure:
        one_of("kind", kind, _KINDS)
        tensor = None if tensor is None else one_of("tensor", tensor, self._specs)
        line = None if line is None else whole_number("line", line, 1)
        if kind in ("counts", "predicted") and ax is not None:
            raise OptionError(f'{kind!r} has several panels, so it takes no ax=. Use "stores".')
        if kind == "counts":
            return self._counts(tensor)
        if kind == "races":
            group = self._groups.number(self._group) if self._group else None
            return races_map(self.trace.record, self.trace.racing, tensor, line, group, ax)
        if kind == "attention":
            return visits_map(key_visits(self.trace, self._plan, batch), ax)
        if kind == "divergence":
            return divergence_of(self.trace, self._group, ax)
        if kind == "fragments":
            return fragments_of(self.trace, self._group, line, ax)
        if kind == "swizzle":
            trace = self.trace
            found = swizzle_of(trace.touches, trace.site_costs, self._launch, tensor, line)
            return swizzle_map(found, ax)
        if kind in ("banks", "coalescing"):
            return (banks_of if kind == "banks" else coalescing_of)(self.trace, tensor, line, ax)
        usual = [*self.trace.loads] * (kind == "loads") + [*self.trace.stores, *self._specs]
        if not usual:
            return notice(f"{kind.title()}, measured", "The kernel has no tensor.", ax)
        name = tensor or usual[0]
        if kind == "predicted":
            return self._beside_prediction(name, batch)
        if kind == "owner":
            return self._owners(name, ax)
        return count_panel_map(*self._titled(name, kind[:-1]), ax=ax)

    def _counts(self, tensor: str | None) -> Figure:
        """Of the local arrays, only those with a fault come unasked."""
        faulty = [name for name in self._locals if self._faulty_group(name) is not None]
        return count_maps(
            dict(
                self._titled(name, kind)
                for kind, found in (("load", self.trace.loads), ("store", self.trace.stores))
                for name in ([*found, *faulty] if tensor is None else [tensor])
            )
        )

    def _titled(self, name: str, kind: str) -> tuple[str, CountPanel]:
        if name in self._locals:
            counts = np.zeros(math.prod(self._specs[name].shape), np.int64)
            for found in self._touches(name, kind):
                np.add.at(counts, found.inside().positions, 1)
        else:
            counts = (self.trace.loads if kind == "load" else self.trace.stores)[name]
        return self._title(f"{kind.title()}s", name), self.panel(name, counts, kind)

    def _title(self, what: str, name: str) -> str:
        if name in self._locals:
            name += f" in {group_name(self._groups.index(self._group_for(name)))}"
        return f"{what} of {name}, measured"

    def _faulty_group(self, name: str) -> int | None:
        """The first that reaches outside this local array."""
        items = [t.outside().items[:1] for t in self.trace.touches if t.tensor == name]
        places = self._groups.places[np.concatenate(items)]
        return int(places.min()) // LANES // self._groups.warps if len(places) else None

    def _group_for(self, name: str) -> int:
        return self._groups.number(self._group) if self._group else self._faulty_group(name) or 0

    def _touches(self, name: str, kind: str) -> list[Touches]:
        """Each group has a local array of its own, so these are one group's."""
        own = [t for t in self.trace.touches if t.tensor == name and t.kind in (kind, "atomic")]
        if name not in self._locals:
            return own
        group = self._group_for(name)
        return [t.only(self._groups.members(group, t.accesses.items)[0]) for t in own]

    def _owners(self, name: str, ax: Axes | None) -> Figure:
        folding, sizes = Folding.of(self._specs[name].shape), self._launch.grid
        if name in self._locals:
            sizes, nobody = self._launch.local_size, self._groups.size
            owner = np.full(math.prod(folding.shape), nobody)
            for found in self._touches(name, "store"):
                lanes = found.inside()
                members = self._groups.members(self._group_for(name), found.accesses.items)[1]
                np.minimum.at(owner, lanes.positions, lanes.of(members))
            owner[owner == nobody] = -1
        else:
            owner = self.trace.owner[name]
        plane, title = folding.values(owner, -1), self._title("Owners", name)
        return owner_map(
            plane, sizes[1::-1], title, ax=ax, length=folding.length, height=folding.height
        )

    def _marked(self, found: Iterable[Violations | None], name: str) -> Array:
        rank = len(self._specs[name].shape)
        parts = [np.zeros((0, rank), np.int64), *(each.indices for each in found if each)]
        return np.unique(np.concatenate(parts), axis=0) if rank else np.concatenate(parts)[:1]

    def panel(self, name: str, counts: Array, kind: str) -> CountPanel:
        spec, own = self._specs[name], self._touches(name, kind)
        marks = [
            self._marked((found.outside() for found in own), name),
            self._marked((found.padding() for found in own), name),
        ]
        landings = landings_in(own, spec)
        if (pitch := _row_pitch(spec)) is None:
            folding = Folding.of(spec.shape)
            strays, padding = map(folding.cells, marks)
            counts, landings = folding.values(counts), folding.values(landings)
            return CountPanel(
                counts, strays, padding, None, folding.length, folding.height, landings
            )
        if layout_of(spec).offset % pitch + spec.shape[-1] > pitch:
            spec = Spec(spec.shape, spec.dtype, spec.strides)  # Its rows would be drawn broken.
        memory: Array = np.full(-(-span_of(spec) // pitch) * pitch, -1)
        landed = np.zeros_like(memory)
        view_of(memory, spec)[...], view_of(landed, spec)[...] = counts, landings
        memory, landed, layout = (
            memory.reshape(-1, pitch),
            landed.reshape(-1, pitch),
            layout_of(spec),
        )
        placed = []
        for indices in marks:
            row, start = np.divmod(layout.offsets([*indices.T[:-1], np.array(0)]), pitch)
            placed.append(np.stack([row, start + indices[:, -1]], axis=1))
        return CountPanel(np.maximum(memory, 0), placed[0], placed[1], memory < 0, landings=landed)

    def _beside_prediction(self, name: str, batch: int) -> Figure:
        if not self._launch.is_tiled:
            raise OptionError(
                f"{self._launch.name} has a launch of its own and no tiling, so nothing predicts "
                'its stores. Plot "owner" or "stores", which are measured.'
            )
        tiling, part = self._launch.schedule.tiling, part_in(self._launch, name)
        if (
            name not in self.trace.stores
            or self._launch.packing
            or math.prod((part or self.trace.stores[name]).shape) != math.prod(tiling.shape)
        ):
            raise OptionError(
                f"The kernel's tiling predicts stores to a result of shape {tiling.shape}, and so "
                f"says nothing of {name}."
            )
        batch = whole_number("batch", batch, 0, tiling.batches - 1)
        planes = (tiling.batches, tiling.rows.length, tiling.columns.length)
        landings = landings_in(self._touches(name, "store"), self._specs[name])
        stores, owner = (
            (runs_in(found, part) if part else found).reshape(planes)[batch]
            for found in (self.trace.stores[name] + landings, self.trace.owner[name])
        )
        if part:  # Strays are known by their place in the whole tensor, which "stores" shows.
            return predicted_and_measured(tiling, stores, owner, np.zeros((0, 2), np.int64))
        outside = [found.outside() for found in self._touches(name, "store")]
        items = math.prod(self._groups.launch[1:])
        own = (
            each._replace(indices=each.indices[each.items // items == batch]) for each in outside
        )
        strays = plane_cells(self._marked(own, name), self._specs[name].shape)
        return predicted_and_measured(tiling, stores, owner, strays - (batch * planes[1], 0))
