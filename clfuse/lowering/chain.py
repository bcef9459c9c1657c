"""Elementwise operators, each updating the tile that the one before it left."""

from collections import Counter
from collections.abc import Callable, Iterable

from clfuse.core.layout import DType
from clfuse.core.tiling import Tiling
from clfuse.graph.interval import register_type
from clfuse.graph.nodes import Elementwise, HostValue, Literal, Move, Node
from clfuse.graph.operators import EXACT_IN_HALF
from clfuse.ir import nodes as ir
from clfuse.lowering.frame import Frame
from clfuse.writer import internal
from clfuse.writer.tile import Tile
from clfuse.writer.writer import KernelWriter


def as_type(w: KernelWriter, tile: Tile, dtype: DType) -> Tile:
    """Unlike a cast, this leaves a variable of that type one, to be updated in place."""
    return tile if tile.dtype == dtype else w.cast(tile, dtype)


def is_bias(node: Node, tiling: Tiling) -> bool:
    """Whether the node is one row, shared by all the rows of the result."""
    return node.shape[-1:] == tiling.shape[-1:] != () and node.shape[-2:-1] in ((), (1,))


def load_operand(frame: Frame, node: Node) -> Tile:
    """This work-item's tile of a value that is in memory."""
    overreads = frame.schedule.mistake == "bias_overread" and is_bias(node, frame.tiling)
    return frame.load_tile(frame.workspace.place(node), test_columns=not overreads)


class Chain:
    """The tiles of the values computed so far. `uses` lists every read that is still to come."""

    def __init__(
        self, frame: Frame, load: Callable[[Node], Tile], uses: Iterable[Node], name: str = "acc"
    ) -> None:
        self.frame, self.w, self.name = frame, frame.w, name
        self._load, self._uses = load, Counter(uses)
        self.tiles: dict[Node, Tile] = {}
        self._loaded: set[Node] = set()
        self._variables: set[Node] = set()
        self._unrounded: set[Node] = set()

    def keep(self, node: Node, tile: Tile) -> None:
        """Note a root's result. If it is a variable, later operators may overwrite it.

        One with a label of its own is left alone, so that row_sum never holds a square root.
        """
        self.tiles[node] = tile
        if internal.value_of(tile).variable and node not in self.frame.workspace.labels:
            self._variables.add(node)
        if node.dtype == ir.HALF != tile.dtype and node.name not in EXACT_IN_HALF:
            self._unrounded.add(node)

    def _round(self, node: Node) -> None:
        """A store rounds to float16 anyway, so this waits until an operator reads the value."""
        if node not in self._unrounded:
            return
        self._unrounded.remove(node)
        tile, tag = self.tiles[node], self.frame.workspace.tags.get(node, node.name)
        with self.frame.section(tag, f"The result of {node.name} is a float16, as in NumPy."):
            rounded = self.convert(self.w.cast(tile, ir.HALF), ir.HALF)
            if internal.value_of(tile).variable:
                tile[:] = rounded
            else:
                self.tiles[node] = self.w.let(f"{node.name}_half", rounded)

    def convert(self, tile: Tile, dtype: DType) -> Tile:
        """float16 is computed in float, so nothing is rounded here."""
        return as_type(self.w, tile, register_type(dtype))

    def value(self, node: Node) -> Tile:
        workspace = self.frame.workspace
        if isinstance(node, Literal):
            self.frame.resizable &= not node.may_hold_size
            if node not in workspace.scalar_of:
                return self.w.constant(node.value.item(), register_type(node.dtype))
        self._round(node)
        if node not in self.tiles:
            if isinstance(node, HostValue):
                workspace.scalar(node)
            if node in workspace.scalar_of:
                tile = internal.scalar_argument(self.w, workspace.scalar_of[node], node.dtype)
            else:
                tile = self._load(node)
                self._loaded.add(node)
            self.tiles[node] = self.convert(tile, node.dtype)
        return self.tiles[node]

    def _words(self, node: Node) -> str:
        if isinstance(node, Literal):
            return self.frame.workspace.scalar_of.get(node, str(node.value))
        if isinstance(node, HostValue):
            return node.name
        if isinstance(node, Move):
            sources = (x for x in node.inputs if not isinstance(x, Literal | HostValue))
            tensors = dict.fromkeys(self.frame.workspace.place(x).tensor for x in sources)
            return ", ".join(tensors) or f"of shape {node.shape}"
        if node in self._loaded or node not in self.tiles:
            tensor = self.frame.workspace.place(node).tensor
            return self.frame.workspace.label_of(tensor) or tensor
        variables = internal.value_of(self.tiles[node]).reads
        return next((variable.name for variable in variables), node.name)

    def _new_name(self, node: Elementwise, dtype: DType) -> str:
        """The chain's own name, or if that is in use, one that tells the new variable apart."""
        values = map(internal.value_of, self.tiles.values())
        held = {each.name: value.dtype for value in values for each in value.reads}
        if self.name not in held:
            return self.name
        by_type = f"{self.name}_{dtype}"
        is_apart = dtype != held[self.name] and by_type not in held
        return by_type if is_apart else f"{self.name}_{node.name}"

    def apply(self, node: Elementwise) -> None:
        for operand in node.inputs:
            self._round(operand)
        tag = self.frame.workspace.tags.get(node, node.name)
        with self.frame.section(tag, f"{node.name}({', '.join(map(self._words, node.inputs))})"):
            operands = [
                self.convert(self.value(operand), dtype)
                for operand, dtype in zip(node.inputs, node.operand_types, strict=True)
            ]
            result = self.convert(node.operator.lower(self.w, *operands), node.dtype)
            self._uses.subtract(node.inputs)
            if node.operator.name == "copy" and node.inputs[0] not in self._variables:
                self.tiles[node] = result
                return
            for operand in node.inputs:
                old = self.tiles[operand] if operand in self._variables else None
                if (
                    old is not None
                    and not self._uses[operand]
                    and (old.shape, old.dtype) == (result.shape, result.dtype)
                ):
                    old[:] = result
                    self.keep(node, old)
                    return
            name = self._new_name(node, result.dtype)
            self.keep(node, self.w.tile(name, result.shape, result.dtype, result))
