"""Lower one group: its root makes a tile, its other operators update it, and stores write it."""

from functools import partial

from clfuse.core.options import MISTAKES
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import Elementwise, Move
from clfuse.lowering.chain import Chain, load_operand
from clfuse.lowering.launch import Role
from clfuse.lowering.roots import root_of
from clfuse.lowering.schedule import Schedule
from clfuse.lowering.workspace import Workspace
from clfuse.writer import internal

_NAMED_OPERATORS = 5


def _name(group: Group, schedule: Schedule) -> str:
    label = root_of(group.root).label
    shown = group.nodes if group.factors else group.operators  # The product comes first.
    names = [label(schedule) if label and node is group.root else node.name for node in shown]
    # A stencil has a move for each neighbour, and one mention says enough.
    moves = {node.inputs[0].name for node in group.operators if isinstance(node.inputs[0], Move)}
    names = [name for n, name in enumerate(names) if name not in moves or name not in names[:n]]
    if len(names) > _NAMED_OPERATORS + 1:
        names[_NAMED_OPERATORS:] = [f"and_{len(names) - _NAMED_OPERATORS}_more"]
    # On its own, an operator's name may be that of an OpenCL function.
    return "_".join(names) + "_kernel" * (len(names) == 1 and not label)


def _summary(group: Group, schedule: Schedule, workspace: Workspace) -> str:
    labels = {store.tensor: workspace.label_of(store.tensor) for store in group.stores}
    parts = [store.tensor for store in group.stores if store.is_part]
    results = ", ".join(
        "a part of " * (name in parts) + name + f" ({label})" * bool(label)
        for name, label in labels.items()
    )
    tiling = schedule.tiling
    text = f"Each work-item computes one M0 x N0 tile of {results}, of shape {tiling.shape}."
    if group.rereads:
        text += "\nIt works in place, so no work-item may load a cell that another stores."
    if schedule.mistake:
        text += f"\nWRONG ON PURPOSE ({schedule.mistake}). " + MISTAKES[schedule.mistake].replace(
            ". ", ".\n"
        )
    return text


def lower(group: Group, schedule: Schedule, workspace: Workspace) -> None:
    """Add the group's kernel to the workspace, after any that prepare its operands."""
    workspace.factors = group.factors
    if write := root_of(group.root).kernel:
        write(group, schedule, workspace, _name(group, schedule))
        return
    frame = root_of(group.root).frame(workspace, schedule, group)
    load = partial(load_operand, frame)
    uses = [operand for node in group.operators for operand in node.inputs]
    chain = Chain(frame, load, uses + [store.node for store in group.stores])
    if 0 in group.shape:
        frame.w.comment("The result is empty, so there is nothing to do.")
        for store in group.stores:
            internal.argument(frame.w, store.tensor, store.tensor, store.node.dtype, "out")
    else:
        if group.root is None:
            frame.find_tile()
        for node in group.nodes:
            if isinstance(node, Elementwise):
                chain.apply(node)
            else:
                chain.keep(node, root_of(node).lower(chain, group, node))
        for store in group.stores:
            with frame.section("store", f"Store the tile in {store.tensor}."):
                frame.store_tile(workspace.destination(store), chain.tiles[store.node])
    summary = _summary(group, schedule, workspace)
    frame.finish(_name(group, schedule), summary, Role.COMPUTE, group=group)
