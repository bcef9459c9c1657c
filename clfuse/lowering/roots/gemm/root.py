"""The root of a matrix product: which of its forms to take."""

import math
from dataclasses import replace

from clfuse.core.errors import OptionError
from clfuse.core.options import GEMM_FORMS, LONG_STEPS, MMA_FORMS
from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph.fusion import Group, is_8_bit
from clfuse.graph.nodes import Node, memory_layout
from clfuse.lowering.chain import Chain
from clfuse.lowering.roots import product
from clfuse.lowering.roots.entry import STEPS, Root
from clfuse.lowering.roots.gemm.blocks import blocks_for
from clfuse.lowering.roots.gemm.dot import dot_schedule, gemm_dot
from clfuse.lowering.roots.gemm.global_memory import gemm
from clfuse.lowering.roots.gemm.local import gemm_local, local_schedule
from clfuse.lowering.roots.gemm.mma import gemm_mma
from clfuse.lowering.roots.gemm.mma_schedule import mma_schedule, suits_mma
from clfuse.lowering.roots.gemm.split import gemm_split, split_schedule
from clfuse.lowering.roots.gemm.words import gemm_words, words_schedule
from clfuse.lowering.roots.gemm.zero_points import zero_points
from clfuse.lowering.roots.product import Sizes
from clfuse.lowering.schedule import (
    Schedule,
    Wanted,
    domain_of,
    register_bytes,
)
from clfuse.writer.tile import Tile


def _domain(group: Group, root: Node, options: Wanted) -> Tiling:
    a, b = root.inputs
    collapse = (options.collapse or 1) if len(a.shape) > 1 else 0
    if collapse > 1 and math.prod(b.shape[:-2][1 - collapse :]) > 1:
        raise OptionError(
            f"collapse={collapse} lets a tile span planes of {a.shape}, but each plane has its "
            f"own B in {b.shape}. Use a smaller collapse, or one B for all planes."
        )
    return domain_of(group, options, collapse=collapse, column_axes=int(len(b.shape) > 1))


def _is_open(sizes: Sizes, options: Wanted) -> bool:
    """Whether the product is large enough to be worth a special form, and nothing forbids one."""
    work = sizes.batches * sizes.rows * sizes.columns * sizes.depth
    return work >= product.HEAVY and not (options.tile or options.work_group or options.mistake)


def _cpu_form(sizes: Sizes, target: Target) -> str | None:
    batches, rows, columns, depth, size, along_k = sizes
    short, long = sorted((rows, columns))
    # Folding the lanes pays after some vectors, and sooner where packing B would not.
    fills_lanes = depth * size >= target.vector_bytes * (2 if short < 4 else 16)
    if all(along_k) and fills_lanes and (rows <= 128 or columns <= 32):
        is_idle = batches * rows * columns < 16 * target.compute_units
        return "split" if is_idle and rows * columns * depth >= 2**19 else "dot"
    is_deep = depth >= max(2048, 16 * long) and depth * (rows + columns) >= 2**18
    return "split" if is_deep and not along_k[1] else None


def _cpu_packing(sizes: Sizes, is_across: bool) -> str:
    _, rows, columns, depth, _, along_k = sizes
    # Down a column of A, each term is a cache line of its own, soon in another page.
    if not along_k[0] and min(rows, columns, depth) >= 64 and depth * rows >= 2**18:
        return "reshaped"
    # Packing B pays when B is read often, and sooner if it is large or read across its rows.
    if is_across or depth * columns >= 2**20:
        return "packed" if rows >= 12 and depth * columns >= 2**12 else "native"
    return "packed" if rows >= 48 and depth * columns >= 2**17 else "native"


def _gpu_form(sizes: Sizes, target: Target) -> str | None:
    batches, rows, columns, depth, _, along_k = sizes
    short, long = sorted((rows, columns))
    if target.max_work_group < 256 or depth < 16:
        return None
    if long <= product.FEW or (short <= product.FEW and along_k[rows < columns]):
        is_idle = batches * (long if long > product.FEW else 1) < 2 * target.compute_units
        return "split" if is_idle and depth >= 2**15 else "dot"
    if short == 1:
        is_idle = batches * long < product.ITEMS_PER_UNIT * target.compute_units
        return "split" if is_idle and depth >= 128 else "native"
    is_split = blocks_for(sizes, target, range(1, depth)).parts > 1
    return "local_split" if is_split else "local"


def _default_form(root: Node, sizes: Sizes, options: Wanted, target: Target) -> str:
    rows, columns, depth = sizes.rows, sizes.columns, sizes.depth
    if options.v0 not in (None, 1) or options.h0 not in (None, 1):
        return "reshaped"
    if _is_open(sizes, options) and suits_mma(root, sizes, options, target):
        return "mma"
    special = {"cpu": _cpu_form, "gpu": _gpu_form}.get(target.kind)
    if special and _is_open(sizes, options) and (form := special(sizes, target)):
        return form
    is_across = memory_layout(root.inputs[1]).runs[-1][1] != 1
    # As in x @ B, or in A.T @ x: a whole sum would walk down a column of the matrix.
    is_turned = columns == 1 and not sizes.along_k[0] and target.kind == "cpu"
    walks_down = (rows == 1 and not is_across) or is_turned
    if walks_down and depth >= 256 and depth * rows * columns >= 2**19:
        return "split"
    if target.kind == "cpu":
        return _cpu_packing(sizes, is_across)
    is_large = min(rows, columns) >= 64 and depth >= 16 and target.max_work_group >= 256
    is_free = not options.work_group and math.prod(options.tile or (1, 1)) <= 64
    return "local" if target.kind == "gpu" and is_large and is_free else "native"


def _8_bit_form(group: Group, sizes: Sizes, options: Wanted, is_words: bool) -> str | None:
    """An 8-bit product keeps to the forms that are one kernel, and copy nothing."""
    assert group.root
    sources = (group.factors[x].source if x in group.factors else x for x in group.root.inputs)
    if group.root.dtype.kind not in "iu" or not all(map(is_8_bit, sources)):
        return None
    if max(options.v0 or 1, options.h0 or 1) > 1:
        return None
    if not _is_open(sizes, options):
        return "native"
    if all(sizes.along_k) and (min(sizes.rows, sizes.columns) <= product.FEW or not is_words):
        return "dot"
    return "local" if is_words else "native"


def _schedule(group: Group, options: Wanted, target: Target) -> Schedule:
    assert group.root
    domain = _domain(group, group.root, options)
    sizes = product.sizes_of(group.root, domain, group.factors)
    is_words = zero_points(group.root, group.factors) is not None
    options = replace(options, gemm=options.gemm or _8_bit_form(group, sizes, options, is_words))
    if is_words and options.gemm == "local":
        return words_schedule(domain, sizes, options, target)
    form = options.gemm or _default_form(group.root, sizes, options, target)
    if form in MMA_FORMS:
        return mma_schedule(group.root, domain, sizes, options, target, form)
    if form == "dot":
        return dot_schedule(domain, sizes, options, target)
    if form in ("split", "local_split"):
        return split_schedule(group, domain, sizes, options, target, form)
    if form != "local":
        return product.schedule(group, domain, options, target, form)
    size = register_bytes(group)
    if target.kind != "gpu" or not _is_open(sizes, options):
        return local_schedule(domain, options, target, size)
    blocks = blocks_for(sizes._replace(itemsize=size), target, range(1, 2))
    options = replace(options, tile=blocks.tile, work_group=blocks.work_group)
    return local_schedule(domain, options, target, size, blocks.k0)


def _lower(chain: Chain, group: Group, node: Node) -> Tile:
    if chain.frame.schedule.gemm == "local" and (zeros := zero_points(node, group.factors)):
        return gemm_words(chain.frame, node, zeros)
    forms = {"local": gemm_local, "dot": gemm_dot, "split": gemm_split, "local_split": gemm_split}
    forms |= dict.fromkeys(MMA_FORMS, gemm_mma)
    return forms.get(chain.frame.schedule.gemm, gemm)(chain.frame, node)


ROOT = Root(
    ("matmul",),
    _schedule,
    _lower,
    rank=3,
    depth_axis=lambda node: len(node.inputs[0].shape) - 1,
    is_product=True,
    choices={"gemm": GEMM_FORMS, "k0": (*STEPS, *LONG_STEPS)},
    label=lambda schedule: "gemm" if schedule.gemm == "native" else f"gemm_{schedule.gemm}",
    operands="factors",
)
