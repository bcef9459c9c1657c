"""The reduction root: sum, mean, max or min, with elementwise operators inside its loop."""

from collections.abc import Callable

from clfuse.graph import roots
from clfuse.graph.fusion import Group
from clfuse.graph.interval import limits, register_type
from clfuse.graph.nodes import Elementwise, Node, Reduce
from clfuse.lowering import product
from clfuse.lowering.chain import Chain
from clfuse.lowering.frame import Frame
from clfuse.lowering.schedule import reduces_last_axis
from clfuse.writer.tile import Tile
from clfuse.writer.writer import Index


def reduction(frame: Frame, node: Reduce, group: Group, outer: Chain) -> Tile:
    """If the last axis is reduced, vectors run along it and are folded at the end."""
    w, (source,) = frame.w, node.inputs
    along = reduces_last_axis(node)
    prologue = group.prologues[node]
    own = [axis for axis in range(len(source.shape)) if node.keepdims or axis not in node.axes]
    batch, rows, columns = (
        [own[n] for n in axes if own[n] not in node.axes] for axes in frame.axis_groups()
    )
    depth, step = (
        product.depth_of(frame, roots.terms(node))
        if along
        else (frame.size("K", roots.terms(node), 1), 1)
    )

    combine: Callable[[Tile, Tile], Tile] = {"max": w.max, "min": w.min}.get(
        node.name, Tile.__add__
    )
    dtype, start = product.accumulator_type(frame, node), 0
    if node.name in ("max", "min"):
        dtype = register_type(node.dtype)
        start = limits(dtype)[node.name == "min"]

    def terms(k: Index, width: int) -> Tile:
        def load(operand: Node) -> Tile:
            place = frame.workspace.place(operand)
            layout = place.layout.broadcast(source.shape)
            shape = (w.tile_shape[0], width)
            if along:
                place = place._replace(layout=layout.grouped([batch, rows, node.axes]))
                return frame.load(
                    place, (None, frame.rows, depth), (frame.batch, frame.row, k), shape
                )
            place = place._replace(layout=layout.grouped([batch, node.axes, rows, columns]))
            roles = (None, depth, frame.rows, frame.columns)
            return frame.load(place, roles, (frame.batch, k, frame.row, frame.col), shape)

        chain = Chain(frame, load, [source, *(x for step in prologue for x in step.inputs)], "term")
        # What this kernel has already worked out for each row is still in its registers.
        earlier = (known for known in group.nodes if known in outer.tiles and node.keepdims)
        chain.tiles |= {
            known: outer.tiles[known] for known in earlier if known.shape == group.shape
        }
        for operator in prologue:
            assert isinstance(operator, Elementwise)
            chain.apply(operator)
        return w.cast(chain.value(source), dtype)

    tag = frame.workspace.tags[node]
    with frame.section(tag, f"{node.name} over axis {', '.join(map(str, node.axes))}."):
        width = max(min(step, depth), 1) if along else w.tile_shape[1]
        acc = w.tile(
            "partial" if along and width > 1 else "acc", (w.tile_shape[0], width), dtype, start
        )
        rest = depth % step
        if depth >= step:
            with w.for_("k", 0, depth - rest if rest else depth, step) as k:
                acc[:] = combine(acc, terms(k, width))
        if rest:
            acc[:, :rest] = combine(acc[:, :rest], terms(depth - rest, int(rest)))
        if along and width > 1:
            w.comment("Fold the lanes into one.")
            while width > 2:
                half = width // 2
                acc[:, :half] = combine(acc[:, :half], acc[:, width - half : width])
                width -= half
            acc = w.tile("acc", (w.tile_shape[0], 1), dtype, combine(acc[:, 0], acc[:, 1]))
        if node.name == "mean":
            acc /= w.cast(depth, dtype)
    return product.result_of(frame, acc, node)
