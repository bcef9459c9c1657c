"""What the matrix products share: their operands, their accumulator and their loop over K."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from clfuse.core.layout import DType, Layout
from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph import roots
from clfuse.graph.fusion import Factors, Group
from clfuse.graph.interval import register_type
from clfuse.graph.nodes import Node, View, memory_layout
from clfuse.ir import nodes as ir
from clfuse.lowering.chain import as_type
from clfuse.lowering.edges import Edge
from clfuse.lowering.frame import AxisRole, Frame
from clfuse.lowering.roots.factors import after_steps, source_of, stored
from clfuse.lowering.schedule import (
    Pair,
    Schedule,
    Wanted,
    fitted,
    group_side,
    register_bytes,
    retiled,
)
from clfuse.lowering.sums import Run, add_in_blocks
from clfuse.lowering.workspace import Place
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile
from clfuse.writer.writer import KernelWriter

HEAVY = 2**18  # terms in all; a smaller product keeps the simplest kernel
_LONG = 64  # times as many terms as in the blocks of a reduction
FEW = 8  # rows or columns, which one tile can hold all of
ITEMS_PER_UNIT = 1024  # of a product, to keep one of a GPU's compute units busy


class Sizes(NamedTuple):
    """What the choice of a product's schedule goes by."""

    batches: int
    rows: int
    columns: int
    depth: int
    itemsize: int  # in registers
    along_k: tuple[bool, bool]  # whether neighbouring terms are neighbours in memory, in A and B


class Part(NamedTuple):
    """The terms from a first to before a last."""

    first: Index
    last: Index


def _batch_axes(node: Node, tiling: Tiling) -> range:
    """A tiling may count the rows as a batch too, but the product does not."""
    rows = max(tiling.collapse, len(node.inputs[0].shape) > 1)
    return range(max(len(tiling.shape) - tiling.column_axes - rows, 0))


def _layout_in_memory(operand: Node, factors: Factors) -> Layout:
    factor = factors.get(operand)
    found = factor.spread(factor.source, memory_layout(factor.source)) if factor else None
    return found or memory_layout(operand)


def sizes_of(node: Node, tiling: Tiling, factors: Factors | None = None) -> Sizes:
    outer = len(_batch_axes(node, tiling))
    rows = math.prod(tiling.shape[outer : len(tiling.shape) - tiling.column_axes])
    a, b = (_layout_in_memory(x, factors or {}).axes for x in node.inputs)
    along_k = a[-1][-1][1] == 1, b[-min(len(b), 2)][-1][1] == 1
    batches, size = math.prod(tiling.shape[:outer]), max(node.dtype.itemsize, 4)
    return Sizes(batches, rows, tiling.columns.length, roots.terms(node), size, along_k)


def accumulator_type(frame: Frame, node: Node) -> DType:
    """Integers are summed without a sign, so that they wrap as NumPy's do."""
    if node.dtype.kind != "f":
        return np.dtype(f"u{max(node.dtype.itemsize, 4)}")
    is_half = frame.schedule.half_accumulator and len(node.inputs) == 2
    return ir.HALF if is_half else register_type(node.dtype)


def converted(frame: Frame, name: str, tile: Tile, dtype: DType) -> Tile:
    """`tile` in the accumulator's type, converted once however often it is read."""
    if tile.dtype == dtype:
        return tile
    result = frame.w.cast(tile, dtype)
    return result if register_type(tile.dtype) == dtype else frame.w.let(name, result)


def result_of(frame: Frame, acc: Tile, node: Node) -> Tile:
    return as_type(frame.w, acc, register_type(node.dtype))


def operands(
    frame: Frame, node: Node, with_steps: tuple[bool, bool] = (False, False)
) -> tuple[Place, Place]:
    """A as (batch, M, K), and B as (batch, K, N). `with_steps` says which may have some left."""
    a, b = (
        place if may_have else stored(frame.workspace, place)
        for operand, may_have in zip(node.inputs, with_steps, strict=True)
        for place in [source_of(frame.workspace, operand)]
    )
    one = Layout.dense((1,)).axes
    if len(a.layout.axes) == 1:
        a = a.arranged(lambda x: Layout(one + x.axes, x.offset))
    if len(b.layout.axes) == 1:
        b = b.arranged(lambda x: Layout(x.axes + one, x.offset))
    batch = np.broadcast_shapes(a.layout.shape[:-2], b.layout.shape[:-2])
    a, b = (m.arranged(lambda x: x.broadcast(batch + x.shape[-2:])) for m in (a, b))
    rank, outer = len(batch), _batch_axes(node, frame.tiling)
    return (
        a.arranged(lambda x: x.grouped([outer, range(len(outer), rank + 1), [rank + 1]])),
        b.arranged(lambda x: x.grouped([outer, [rank], [rank + 1]])),
    )


class Loader:
    """Loads tiles of an operand from global memory, and applies its steps to them."""

    def __init__(
        self, frame: Frame, place: Place, roles: Sequence[AxisRole], name: str | None = None
    ) -> None:
        self.frame, self.place, self.roles, self.name = frame, place, roles, name
        self.tensor = frame.tensor(place, roles)

    def __call__(
        self, row: Index, col: Index, shape: Pair, tested: bool, *, turned: bool = False
    ) -> Tile:
        """With `turned`, the tile is one of the operand's transpose."""
        order = (0, 2, 1) if turned else (0, 1, 2)
        roles, at = [self.roles[axis] for axis in order], (self.frame.batch, row, col)
        rows, cols = (
            x.strategy.load if isinstance(x, Edge) and tested else "none" for x in roles[1:]
        )
        sampler = internal.with_axes(self.tensor, order).sampler(rows=rows, cols=cols)
        tile = self.frame.w.load(sampler, at, shape, name=self.name)
        place = self.place.arranged(lambda layout: layout.picked(order))
        return after_steps(self.frame, place, tile, roles, at, tested)


def loaders(frame: Frame, a: Place, b: Place, depth: int) -> tuple[Loader, Loader]:
    left = Loader(frame, a, (None, frame.rows, depth))
    return left, Loader(frame, b, (None, depth, frame.columns), right_name(a, b))


def _is_transposed(node: Node) -> bool:
    return isinstance(node, View) and node.inputs[0] is node.base and node.sources == (1, 0)


def spelt(frame: Frame, node: Node) -> str:
    """The product as a comment names it."""
    a, b = (source_of(frame.workspace, operand).tensor for operand in node.inputs)
    if node.name != "matmul":
        return f"{node.name}({a}, {b})"
    if a == b:  # `a @ a` would be another product than `a.T @ a`.
        a, b = (a + ".T" * _is_transposed(operand) for operand in node.inputs)
    return f"{a} @ {b}"


def right_name(a: Place, b: Place) -> str | None:
    """For B's tile, if the usual name would be that of A's too, as in `a.T @ a`."""
    return f"{b.tensor.rstrip('_')}_right_tile" if a.tensor == b.tensor else None


def constant(w: KernelWriter, name: str, value: int) -> int:
    """A named constant; but 1 stays a number, so that index arithmetic can drop it."""
    return w.define(name, value) if value != 1 else 1


def depth_of(frame: Frame, depth: int, name: str = "K") -> tuple[int, int]:
    """K and K0, as named sizes."""
    step = constant(frame.w, "K0", frame.schedule.k0)
    return frame.size(name, depth, step), step


def end_of(frame: Frame, length: int, step: int) -> int:
    """Where the loop over K stops."""
    return length - length % step if frame.schedule.mistake == "k_tail_dropped" else length


def find_part(frame: Frame, terms: int, end: int) -> Part:
    """This item's part of K. Each matrix has a place in the batch for each part."""
    w, parts = frame.w, -(-int(end) // terms)
    size, part = w.define("PART_K", terms), frame.batch
    if frame.tiling.batches > parts:
        part = w.let("part", part % w.define("PARTS", parts))
    first = w.let("k_start", part * size)
    return Part(first, w.let("k_stop", w.min(first + size, end) if end % terms else first + size))


def add_product(frame: Frame, acc: Tile, a: Tile, b: Tile) -> None:
    acc += converted(frame, "a_wide", a, acc.dtype) @ converted(frame, "b_wide", b, acc.dtype)


def add_long(frame: Frame, acc: Tile, count: int, step: int, run: Run) -> None:
    """A second tile of sums takes registers, so only a very long product is summed in blocks."""
    if acc.dtype in (ir.FLOAT, ir.DOUBLE):
        add_in_blocks(frame.w, acc, count, int(step) * _LONG, run)
    else:
        run(acc, 0, count)


def multiply(
    frame: Frame,
    acc: Tile,
    depth: tuple[int, int],
    load: Callable[[Tile, int], tuple[Tile, Tile]],
) -> None:
    """Add the product of `load(k, count)`'s tiles to `acc`, in steps of K0 and then of 1."""
    w, (length, step) = frame.w, depth
    whole = length - length % step if length % step else length

    def loop(into: Tile, start: Index, stop: Index, count: int = step) -> None:
        with w.for_("k", start, stop, count) as k:
            add_product(frame, into, *load(k, count))

    if whole:
        add_long(frame, acc, whole, step, loop)
    if whole < length and frame.schedule.mistake != "k_tail_dropped":
        loop(acc, whole if whole else 0, length, 1)


# Half of the smallest second-level cache that is common.
CORE_CACHE_BYTES = 2**18


def _product_group(tiling: Tiling, target: Target, depth_bytes: int) -> Pair:
    rows, columns = tiling.grid
    if target.kind != "cpu":
        width = group_side(16, columns)
        return group_side(min(128, target.max_work_group) // width, rows), width
    # A core runs a group's items in turn, row by row. The columns of B that they share should
    # stay in its own cache, and there should be enough groups to keep all cores busy.
    in_cache = CORE_CACHE_BYTES // max(depth_bytes * tiling.tile[1], 1)
    if in_cache >= columns or rows == 1:
        return 1, 1
    width = group_side(min(in_cache, 16), columns)
    groups = tiling.batches * rows * -(-columns // width)
    return group_side(min(16, groups // (16 * target.compute_units)), rows), width


def schedule(
    group: Group, domain: Tiling, options: Wanted, target: Target, form: str = "native"
) -> Schedule:
    """For a product whose work-items read their operands from global memory."""
    assert group.root
    size, depth = register_bytes(group), roots.terms(group.root)
    lanes, tile, k0 = target.vector_bytes // size, (4, 4), 4
    is_heavy = math.prod(group.shape) * depth >= HEAVY
    if target.kind == "cpu":
        # Six rows fill the vector registers but for a few: 12 of 16, or with AVX-512 24 of 32.
        vectors = 8 if domain.rows.length == 1 else 4 if target.vector_bytes >= 64 else 2
        tile = (6, vectors * lanes)
        # A's cells are then broadcast straight from memory, with no shuffles.
        k0 = 1 if is_heavy and options.mistake is None else k0
    tiling = retiled(domain, options.tile or fitted(tile, domain))
    return Schedule(
        tiling,
        options.work_group or _product_group(tiling, target, depth * size),
        options.k0 or (16 if form == "split" else k0),
        form,
        options.v0 or 1,
        options.h0 or 1,
        always_tests_idle=is_heavy and target.needs_branch_before_loop,
    )
