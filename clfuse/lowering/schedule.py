"""A kernel's schedule: the options that were set, and defaults from the device and the shape."""

import math
from dataclasses import dataclass, replace

import numpy as np

from clfuse.core.errors import OptionError
from clfuse.core.options import Options
from clfuse.core.target import Target
from clfuse.core.tiling import MAX_TILE, Tiling
from clfuse.graph import roots
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import Matmul, Node, Reduce, memory_layout

Pair = tuple[int, int]

# Under this size a tensor keeps its rows and columns, which make a better picture.
_FLATTEN_FROM = 2**16
# Half of the smallest second-level cache that is common.
_CORE_CACHE_BYTES = 2**18
# Staged rows are this much longer than their block, which spreads them over the memory banks.
LOCAL_PADDING = 4


@dataclass(frozen=True)
class Schedule:
    tiling: Tiling
    work_group: Pair
    k0: int = 1
    gemm: str = "native"
    v0: int = 1
    h0: int = 1
    half_accumulator: bool = False
    mistake: str | None = None
    # Test for idle work-items even if there are none. Where no branch comes before a loop, PoCL
    # runs a group's items in lockstep, and so spills every accumulator at every step.
    always_tests_idle: bool = False


def reduces_last_axis(node: Node | None) -> bool:
    return isinstance(node, Reduce) and len(node.inputs[0].shape) - 1 in node.axes


def _register_bytes(group: Group) -> int:
    sizes = (n.dtype.itemsize for node in group.operators for n in (node, *node.inputs))
    return max(4, *sizes)


def _fitted(tile: Pair, tiling: Tiling) -> Pair:
    lengths = (tiling.rows.length, tiling.columns.length)
    rows, columns = (max(min(*sizes), 1) for sizes in zip(tile, lengths, MAX_TILE, strict=True))
    return rows, columns


def _group_side(wanted: int, items: int) -> int:
    """Near `wanted`, and if possible with no idle work-items."""
    wanted = max(min(wanted, items), 1)
    return next((n for n in range(wanted, wanted * 3 // 4, -1) if items % n == 0), wanted)


def streaming_group(tiling: Tiling, target: Target) -> Pair:
    """A work-group that runs along the rows, as memory does."""
    size = min(256, target.max_work_group)
    rows, columns = tiling.grid
    width = _group_side(size, columns)
    return _group_side(size // width, rows), width


def _product_group(tiling: Tiling, target: Target, depth_bytes: int) -> Pair:
    rows, columns = tiling.grid
    if target.kind != "cpu":
        width = _group_side(16, columns)
        return _group_side(min(128, target.max_work_group) // width, rows), width
    # A core runs a group's items in turn, row by row. The columns of B that they share should
    # stay in its own cache, and there should be enough groups to keep all cores busy.
    in_cache = _CORE_CACHE_BYTES // max(depth_bytes * tiling.tile[1], 1)
    if in_cache >= columns or rows == 1:
        return 1, 1
    width = _group_side(min(in_cache, 16), columns)
    groups = tiling.batches * rows * -(-columns // width)
    return _group_side(min(16, groups // (16 * target.compute_units)), rows), width


def local_bytes(tile: Pair, work_group: Pair, k0: int, register_bytes: int) -> int:
    """Two buffers for each of A and B."""
    sides = sum(t * g + LOCAL_PADDING for t, g in zip(tile, work_group, strict=True))
    return 2 * k0 * sides * register_bytes


def _domain(group: Group, options: Options) -> Tiling:
    """Which of the result's axes are batch, rows and columns."""
    root, rank = group.root, len(group.shape)
    collapse, column_axes = options.collapse or 1, 1
    if isinstance(root, Matmul):
        a, b = root.inputs
        column_axes = int(len(b.shape) > 1)
        collapse = collapse if len(a.shape) > 1 else 0
        if collapse > 1 and math.prod(b.shape[:-2][1 - collapse :]) > 1:
            raise OptionError(
                f"collapse={collapse} lets a tile span planes of {a.shape}, but each plane has its "
                f"own B in {b.shape}. Use a smaller collapse, or one B for all planes."
            )
    elif isinstance(root, Reduce):
        column_axes = int(root.keepdims or not reduces_last_axis(root))
    elif root is None and not (options.tile or options.collapse or options.mistake):
        layouts = [memory_layout(n).broadcast(group.shape) for n in group.reads]
        layouts += [store.layout for store in group.stores]
        is_flat = all(m.is_dense or not any(step for _, step in m.runs) for m in layouts)
        if is_flat and math.prod(group.shape) >= _FLATTEN_FROM:
            column_axes = rank
    boundary = options.boundary or "partial_first"
    return Tiling(group.shape, (1, 1), boundary, collapse=collapse, column_axes=column_axes)


def retiled(tiling: Tiling, tile: Pair) -> Tiling:
    return Tiling(
        tiling.shape,
        tile,
        tiling.boundary,
        collapse=tiling.collapse,
        column_axes=tiling.column_axes,
    )


def _default_form(root: Node, domain: Tiling, options: Options, target: Target) -> str:
    rows, columns, depth = domain.rows.length, domain.columns.length, roots.terms(root)
    if options.v0 not in (None, 1) or options.h0 not in (None, 1):
        return "reshaped"
    is_across = memory_layout(root.inputs[1]).runs[-1][1] != 1
    if rows == 1 and depth >= 256 and depth * columns >= 2**19 and not is_across:
        return "split"
    if target.kind == "cpu":
        # Packing B pays when B is read often, and is large or read across its rows.
        pays = rows >= 12 if is_across else rows >= 48 and depth * columns >= 2**17
        return "packed" if pays and depth * columns >= 2**12 else "native"
    is_large = min(rows, columns) >= 64 and depth >= 16 and target.max_work_group >= 256
    is_free = not options.work_group and math.prod(options.tile or (1, 1)) <= 64
    return "local" if target.kind == "gpu" and is_large and is_free else "native"


def _local(domain: Tiling, options: Options, target: Target, size: int) -> Schedule:
    # Small groups and short blocks leave a GPU the registers to run several groups on each unit.
    side = min(16, math.isqrt(target.max_work_group))
    work_group = options.work_group or (max(side // 2, 1), side)
    blocks = retiled(domain, (16, 16))
    fills_device = blocks.batches * math.prod(blocks.grid) >= 64 * target.compute_units
    tile = options.tile or (
        (8, 8) if size == 4 and fills_device and target.kind == "gpu" else (4, 4)
    )
    depths = [options.k0] if options.k0 else [8, 4, 2, 1]
    fitting = [k0 for k0 in depths if local_bytes(tile, work_group, k0, size) <= target.local_bytes]
    if not fitting:
        raise OptionError(
            f'gemm="local" with tile={tile}, work_group={work_group} and k0={depths[-1]} needs '
            f"{local_bytes(tile, work_group, depths[-1], size):,} bytes of local memory, but "
            f"{target.name} has {target.local_bytes:,}. Make one of the three smaller."
        )
    return Schedule(retiled(domain, tile), work_group, fitting[0], "local")


def _product(group: Group, domain: Tiling, options: Options, target: Target) -> Schedule:
    assert group.root
    size, depth = _register_bytes(group), roots.terms(group.root)
    form = "native"
    if isinstance(group.root, Matmul):
        form = options.gemm or _default_form(group.root, domain, options, target)
    if form == "local":
        return _local(domain, options, target, size)
    lanes, tile, k0 = target.vector_bytes // size, (4, 4), 4
    is_heavy_on_cpu = target.kind == "cpu" and math.prod(group.shape) * depth >= 2**18
    if target.kind == "cpu":
        # Six rows fill the vector registers but for a few: 12 of 16, or with AVX-512 24 of 32.
        vectors = 8 if domain.rows.length == 1 else 4 if target.vector_bytes >= 64 else 2
        tile = (6, vectors * lanes)
        # A's cells are then broadcast straight from memory, with no shuffles.
        k0 = 1 if is_heavy_on_cpu and options.mistake is None else k0
    tiling = retiled(domain, options.tile or _fitted(tile, domain))
    return Schedule(
        tiling,
        options.work_group or _product_group(tiling, target, depth * size),
        options.k0 or (16 if form == "split" else k0),
        form,
        options.v0 or 1,
        options.h0 or 1,
        always_tests_idle=is_heavy_on_cpu,
    )


def _streaming(group: Group, domain: Tiling, options: Options, target: Target) -> Schedule:
    width = (max(target.vector_bytes, 64) if target.kind == "cpu" else 16) // _register_bytes(group)
    # Where rows need not be aligned, a second one keeps enough of a GPU's loads in flight.
    is_large = target.kind == "gpu" and not group.root and math.prod(group.shape) >= _FLATTEN_FROM
    tile = options.tile or _fitted((1 + is_large, width), domain)
    if reduces_last_axis(group.root):
        tile = (tile[0], 1)  # The vectors run along the reduced axis, K0 wide.
    tiling = retiled(domain, tile)
    work_group = options.work_group or streaming_group(tiling, target)
    if group.root and not options.work_group and target.kind == "cpu":
        work_group = (1, 1)  # Each item has a loop of its own, so small groups share work best.
    return Schedule(tiling, work_group, options.k0 or (16 if isinstance(group.root, Reduce) else 1))


def is_product(node: Node | None) -> bool:
    return node is not None and node.name in ("matmul", "conv2d")


def check_work_group(work_group: Pair, target: Target) -> None:
    if math.prod(work_group) > target.max_work_group:
        raise OptionError(
            f"work_group={work_group} has {math.prod(work_group)} work-items, but {target.name} "
            f"allows {target.max_work_group}. Choose a smaller one."
        )


def schedule(group: Group, options: Options, target: Target) -> Schedule:
    choose = _product if is_product(group.root) else _streaming
    found = choose(group, _domain(group, options), options, target)
    check_work_group(found.work_group, target)
    is_half = group.root is not None and group.root.dtype == np.float16
    return replace(found, half_accumulator=is_half and options.accumulate == "float16")
