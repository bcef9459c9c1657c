"""The stores to tensors that several kernels write, each in a part of its own."""

from typing import NamedTuple

from clfuse.core.layout import Layout
from clfuse.graph.fusion import Output
from clfuse.lowering.launch import Launch, Role
from clfuse.lowering.plan import Plan


class StoredPart(NamedTuple):
    """What one kernel stores there."""

    tensor: str
    layout: Layout
    launches: range  # the places of the kernel, and of the copies that "pad" makes after it
    is_reread: bool  # whether the kernel needs what the part held


def part_name(plan: Plan, launch: Launch, store: Output) -> str:
    """The name by which a guarded run gives the part back. No tensor has it."""
    return f"{store.tensor} in kernel {plan.number_of(launch)}"


def changing_tensors(plan: Plan) -> set[str]:
    return {s.tensor for k in plan.kernels if k.group for s in k.group.stores if s.is_part}


def parts_of(plan: Plan) -> dict[str, StoredPart]:
    changing, found, end = changing_tensors(plan), {}, len(plan.launches)
    for place in reversed(range(end)) if changing else ():
        launch = plan.launches[place]
        for store in launch.group.stores if launch.group else ():
            if store.tensor in changing:
                is_reread = bool(launch.group and launch.group.rereads and store.makes)
                part = StoredPart(store.tensor, store.layout, range(place, end), is_reread)
                found[part_name(plan, launch, store)] = part
        end = end if launch.role is Role.COPY else place
    return found


def part_in(launch: Launch, tensor: str) -> Layout | None:
    """The cells of a tensor that this kernel is to store, unless they are all."""
    stores = launch.group.stores if launch.group else ()
    return next((s.layout for s in stores if s.tensor == tensor and s.is_part), None)
