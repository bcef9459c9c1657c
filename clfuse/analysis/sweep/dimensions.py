"""The sizes of a program that a sweep can change, and how each kernel cuts them up."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from clfuse.analysis.sweep.probing import probed_extents
from clfuse.core.errors import UnsupportedError
from clfuse.graph.nodes import Update
from clfuse.ir.printer import LEFTOVER_GUARD
from clfuse.lowering.handwritten import handwritten_extents
from clfuse.lowering.launch import Launch, Role
from clfuse.lowering.plan import Plan
from clfuse.lowering.replan import offered_sizes, pinned, replan
from clfuse.lowering.sizes import Extent, batch_extents, distinct, kernel_extents, resized

LETTERS = "MNK"
# One size for each dimension: M, N and K, which are 1 where they are lacking, and then the others.
Shape = tuple[int, ...]


class Cut(NamedTuple):
    """One kernel takes a dimension in tiles, and a work-group takes a block of them."""

    tile: int
    block: int


@dataclass(frozen=True)
class Dimension:
    name: str
    extent: Extent
    cuts: tuple[Cut, ...] = ()
    # Edited text may be written for one leftover. The size then moves in whole periods,
    period: int | None = None
    # from this size on.
    least: int = 1
    is_held: bool = False


def subject_of(plan: Plan) -> Launch:
    """The kernel whose sizes are called M, N and K: an edited one, or else the main one."""
    return next((k for k in plan.kernels if k.is_text and k.group), plan.main)


def _extents(plan: Plan, launch: Launch) -> dict[str, Extent]:
    group, tiling = launch.group, launch.schedule.tiling
    if group is None or plan.graph is None:
        return handwritten_extents(plan.graph, plan.tensors, tiling)
    return kernel_extents(plan.graph, group.tiled, group.root, tiling)


def _all_extents(plan: Plan) -> dict[str, dict[str, Extent]]:
    """By the name of each kernel that computes."""
    kernels = [kernel for kernel, *_ in plan.distinct.values() if kernel.role is Role.COMPUTE]
    if not _has_updates(plan):
        return {kernel.name: _extents(plan, kernel) for kernel in kernels}
    probed = probed_extents(pinned(plan.unedited))
    return {kernel.name: probed[kernel.group.key] for kernel in kernels if kernel.group}


def _has_updates(plan: Plan) -> bool:
    nodes = plan.graph.nodes if plan.graph and plan.is_generated else ()
    return any(isinstance(node, Update) for node in nodes)


def _cuts(plan: Plan, launch: Launch, letter: str) -> Iterator[Cut]:
    schedule = launch.schedule
    depth_step, key_step = schedule.steps or (schedule.k0, schedule.k0)
    if letter == "KEYS":
        yield Cut(key_step, schedule.block[1])
        return
    place = LETTERS.index(letter)
    tile = (*schedule.tiling.tile, depth_step)[place]
    block = tile * (*schedule.work_group, schedule.k0_unit)[place]
    yield Cut(tile, max(block, schedule.block[0]) if letter == "M" else block)
    if letter == "K" and schedule.k0_unit > 1:
        yield Cut(schedule.k0_unit, schedule.k0_unit)
    for earlier in reversed(plan.kernels[: plan.number_of(launch)]):
        if earlier.role is not Role.PREPARE:
            break
        if packing := earlier.packing:
            if letter == "K":
                step = earlier.schedule.tiling.tile[packing.along_rows]
                yield Cut(step, step)
            elif packing.along_rows == (letter == "M"):
                yield Cut(tile, tile * packing.factor)


def keeps_leftovers(plan: Plan, launch: Launch) -> bool:
    """Whether edited text is still meant for the leftovers that it was generated for."""
    original = plan.unedited.kernels[plan.number_of(launch)]
    if original.is_text or not offered_sizes(original):
        return LEFTOVER_GUARD in launch.source
    return LEFTOVER_GUARD in launch.source or LEFTOVER_GUARD not in original.source


def _check_redefinable(launch: Launch, letters: Sequence[str]) -> None:
    def has(directive: str) -> set[str]:
        return set(re.findall(rf"#\s*{directive}\s+(\w+)", launch.source)).intersection(letters)

    remedy = None
    if has("undef"):
        remedy = "Edit one kernel, from prog.kernels[n].source"
    elif launch.schedule.tiling.column_axes > 1:
        remedy = "Fuse with a tile=, so that the tensor is not flattened"
    elif not has("ifndef"):
        remedy = (
            "Write every size and stride in terms of those names, with each #define between "
            "#ifndef and #endif; or sweep the program that you edited"
        )
    if remedy:
        raise UnsupportedError(
            f"A sweep sets {', '.join(letters)} by -D, but this text fixes its sizes. {remedy}."
        )


def _fixes(launch: Launch, letter: str) -> bool:
    """Whether the text defines this size whatever -D says."""
    found = re.findall(rf"#\s*(ifndef|define)\s+{letter}\b", launch.source)
    return found[:1] == ["define"]


def _for_text(plan: Plan, launch: Launch, letter: str, dimension: Dimension) -> Dimension:
    """The dimension as far as this text lets it change. It is the text's `letter`, if any."""
    if not letter:
        tensors = {argument.tensor for argument in launch.arguments}
        is_seen = any(name in tensors for name, _ in dimension.extent.axes)
        # A temporary's axes are not known, so any size may be one of them.
        is_seen |= bool(tensors.intersection(plan.temporaries))
        return replace(dimension, is_held=dimension.is_held or is_seen)
    if _fixes(launch, letter):
        return replace(dimension, is_held=True)
    if not keeps_leftovers(plan, launch):
        return dimension
    # A step of whole work-groups also keeps the number of idle items.
    block = next(_cuts(plan, launch, letter)).block
    unit = offered_sizes(plan.unedited.kernels[plan.number_of(launch)]).get(letter, 1)
    least = max(unit, 2, dimension.least)
    is_held = dimension.extent.size < least
    period = math.lcm(block, dimension.period or 1)
    return replace(dimension, period=period, least=least, is_held=dimension.is_held or is_held)


def dimensions_of(plan: Plan) -> list[Dimension]:
    """M, N and K, then the batch, and the sizes that only other kernels have."""
    subject = subject_of(plan)
    extents = _all_extents(plan)
    own, lacking = distinct(extents[subject.name]), Extent(1, frozenset())
    if not any(extents.values()):
        raise UnsupportedError(
            "The function fixes every size of its kernels, by a reshape, a slice or a stride, "
            "so there is nothing to sweep. Do that step outside the function."
        )
    found = [Dimension(n, own.get(n, lacking), is_held=n not in own) for n in LETTERS]

    def place_of(name: str, extent: Extent) -> int:
        known = (n for n, each in enumerate(found) if each.extent.axes & extent.axes)
        if (place := next(known, len(found))) == len(found):
            found.append(Dimension(name, extent))
        return place

    letters: dict[tuple[str, int], list[str]] = {}  # by kernel and dimension
    graph = None if _has_updates(plan) else plan.graph
    kernels = [own[0] for own in plan.distinct.values()]
    for launch in sorted(kernels, key=lambda launch: launch.name != subject.name):
        for letter, extent in extents.get(launch.name, {}).items():
            place = place_of(f"{letter} of {launch.name}", extent)
            cuts = (*found[place].cuts, *_cuts(plan, launch, letter))
            found[place] = replace(found[place], cuts=cuts)
            letters.setdefault((launch.name, place), []).append(letter)
        if graph and launch.role is Role.COMPUTE:
            first = next(iter(graph.outputs.values()))
            node = launch.group.tiled if launch.group else first
            for axis, extent in batch_extents(graph, node, launch.schedule.tiling).items():
                place_of(f"batch axis {axis}", extent)
    for launch in plan.kernels:
        if launch.is_text:
            _check_redefinable(launch, [*extents.get(launch.name, own)])
            for place in range(len(found)):
                for name in letters.get((launch.name, place), [""]):
                    if not found[place].is_held:
                        found[place] = _for_text(plan, launch, name, found[place])
    return found


def at_shape(plan: Plan, dimensions: Sequence[Dimension], shape: Shape) -> Plan:
    """The same function at other sizes, in which each kernel keeps its schedule."""
    sizes = [(each.extent, size) for each, size in zip(dimensions, shape, strict=True)]
    specs = {name: resized(name, spec, sizes) for name, spec in plan.tensors.items()}
    again = replan(pinned(plan), specs=specs)
    if not plan.has_text:
        return again
    subject = subject_of(plan)
    number = plan.number_of(subject)
    has_idle_items = again.kernels[number].global_size != again.kernels[number].grid
    is_free = not (keeps_leftovers(plan, subject) or plan.options_set_for(subject).work_group)
    if has_idle_items and is_free and subject.schedule.gemm != "local":
        # Unless the user chose a work-group, their text need not expect idle work-items.
        return replan(pinned(plan), {"work_group": (1, 1)}, kernel=number, specs=specs)
    return again
