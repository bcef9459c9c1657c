"""Lower one group: its root makes a tile, its other operators update it, and stores write it."""

from dataclasses import replace

from clfuse.core.options import MISTAKES
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import Elementwise, Matmul, Node, Reduce, Window
from clfuse.lowering.chain import Chain
from clfuse.lowering.frame import Frame
from clfuse.lowering.mistakes import is_bias
from clfuse.lowering.roots.gemm_global import gemm
from clfuse.lowering.roots.gemm_local import gemm_local
from clfuse.lowering.roots.gemm_split import gemm_split
from clfuse.lowering.roots.reduction import reduction
from clfuse.lowering.roots.window import window
from clfuse.lowering.schedule import Schedule
from clfuse.lowering.workspace import Launch, Place, Workspace
from clfuse.writer import internal
from clfuse.writer.tile import Tile

_NAMED_OPERATORS = 5


def _name(group: Group, schedule: Schedule) -> str:
    form = "gemm" if schedule.gemm == "native" else f"gemm_{schedule.gemm}"
    names = [form if isinstance(node, Matmul) else node.name for node in group.operators]
    if len(names) > _NAMED_OPERATORS + 1:
        names[_NAMED_OPERATORS:] = [f"and_{len(names) - _NAMED_OPERATORS}_more"]
    # On its own, an operator's name may be that of an OpenCL function.
    return "_".join(names) + "_kernel" * (len(names) == 1 and not isinstance(group.root, Matmul))


def _summary(group: Group, schedule: Schedule) -> str:
    results = ", ".join(store.tensor for store in group.stores)
    tiling = schedule.tiling
    text = f"Each work-item computes one M0 x N0 tile of {results}, of shape {tiling.shape}."
    if schedule.mistake:
        text += f"\nWRONG ON PURPOSE ({schedule.mistake}). " + MISTAKES[schedule.mistake].replace(
            ". ", ".\n"
        )
    return text


def lower(group: Group, schedule: Schedule, workspace: Workspace) -> list[Launch]:
    """The group's kernel, after any that prepare its operands."""
    frame = Frame(workspace, schedule)
    launches: list[Launch] = []

    def load(node: Node) -> Tile:
        overreads = schedule.mistake == "bias_overread" and is_bias(node, schedule.tiling)
        return frame.load_tile(workspace.place(node), test_columns=not overreads)

    uses = [operand for node in group.operators for operand in node.inputs]
    chain = Chain(frame, load, uses + [store.node for store in group.stores])
    if 0 in group.shape:
        frame.w.comment("The result is empty, so there is nothing to do.")
        for store in group.stores:
            internal.argument(frame.w, store.tensor, store.tensor, store.node.dtype, "out")
    else:
        if not isinstance(group.root, Matmul | Window):
            frame.find_tile()
        for node in group.nodes:
            if isinstance(node, Elementwise):
                chain.apply(node)
            elif isinstance(node, Reduce):
                # What this kernel has worked out for each row is still in its registers.
                earlier = (n for n in group.nodes if n in chain.tiles and n.shape == group.shape)
                known = {n: chain.tiles[n] for n in earlier if node.keepdims}
                chain.keep(node, reduction(frame, node, group.prologues[node], known, launches))
            elif isinstance(node, Window):
                chain.keep(node, window(frame, node))
            elif schedule.gemm == "local":
                chain.keep(node, gemm_local(frame, node))
            elif schedule.gemm == "split":
                chain.keep(node, gemm_split(frame, node, launches))
            else:
                chain.keep(node, gemm(frame, node, launches))
        for store in group.stores:
            with frame.section("store", f"Store the tile in {store.tensor}."):
                frame.store_tile(
                    Place(store.tensor, store.node.dtype, store.layout), chain.tiles[store.node]
                )
    main = frame.finish(_name(group, schedule), _summary(group, schedule))
    return [*launches, replace(main, group=group)]
