"""The elementwise steps on a product's operand, applied to each tile as it is loaded."""

from collections.abc import Callable, Iterable, Sequence

from clfuse.core.layout import Layout
from clfuse.core.tiling import Tiling
from clfuse.graph.fusion import Factor
from clfuse.graph.nodes import Elementwise, HostValue, Node
from clfuse.lowering.chain import Chain
from clfuse.lowering.frame import AxisRole, Frame
from clfuse.lowering.launch import Role
from clfuse.lowering.schedule import Schedule, fitted, retiled, streaming_group
from clfuse.lowering.workspace import Pending, Place, Workspace
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile


def source_of(workspace: Workspace, operand: Node) -> Place:
    """Where the operand's cells come from, in its own shape, with any steps still to apply."""
    if not (factor := workspace.factors.get(operand)):
        return workspace.place(operand)
    places = {}
    for node in factor.reads:
        if not isinstance(node, HostValue):
            place = workspace.place(node)
            layout = factor.spread(node, place.layout)
            assert layout
            places[node] = place._replace(layout=layout)
    return places.pop(factor.source)._replace(steps=Pending(factor, places))


def computed(
    frame: Frame, steps: Iterable[Node], result: Node, load: Callable[[Node], Tile], name: str
) -> Tile:
    """The tile of `result`. `load` gives tiles as the operand lies, so a view changes nothing."""
    steps = list(steps)
    chain = Chain(frame, load, [x for step in steps for x in step.inputs], name)
    for step in steps:
        if isinstance(step, Elementwise):
            chain.apply(step)
        else:
            chain.tiles[step] = chain.value(step.inputs[0])
    return chain.value(result)


def _operand_tile(frame: Frame, factor: Factor, load: Callable[[Node], Tile]) -> Tile:
    name = frame.workspace.place(factor.source).tensor.rstrip("_")
    return computed(frame, factor.steps, factor.steps[-1], load, f"{name}_value")


def after_steps(
    frame: Frame,
    place: Place,
    tile: Tile,
    roles: Sequence[AxisRole],
    at: Sequence[Index],
    tested: bool,
) -> Tile:
    """The operand's tile, from the `tile` that was loaded from `place`."""
    if not (steps := place.steps):
        return tile

    def load(node: Node) -> Tile:
        if node is steps.factor.source:
            return tile
        return frame.load(steps.others[node], roles, at, tile.shape, (tested, tested))

    result = _operand_tile(frame, steps.factor, load)
    frame.w.comment("Go on with the product.")
    if result.shape != tile.shape:  # A step may give a constant, as isnan of an integer does.
        return frame.w.tile("same_cells", tile.shape, result.dtype, result)
    return result


def stored(workspace: Workspace, place: Place) -> Place:
    """The operand in memory, for a form of product that takes no steps in its loads."""
    if not (steps := place.steps):
        return place
    shape, dtype = place.layout.shape, steps.factor.steps[-1].dtype
    name = workspace.temporary(f"{place.tensor}_operand", shape, dtype)
    tiling = Tiling(shape, (1, 1), "partial_last")
    tiling = retiled(tiling, fitted((1, 16 if workspace.target.kind == "cpu" else 4), tiling))
    frame = Frame(workspace, Schedule(tiling, streaming_group(tiling, workspace.target)))
    frame.find_tile()
    places = {steps.factor.source: place, **steps.others}
    tile = _operand_tile(frame, steps.factor, lambda node: frame.load_tile(places[node]))
    result = Place(name, dtype, Layout.dense(shape))
    with frame.section("store", f"Store the tile in {name}."):
        frame.store_tile(result, tile)
    frame.resizable = False
    summary = f"Each work-item computes one M0 x N0 tile of {name}, an operand of the product."
    purpose = f"It applies the steps on {place.tensor}, which this form of product cannot."
    frame.finish(f"prepare_{place.tensor}", summary, Role.PREPARE, purpose=purpose)
    return result
