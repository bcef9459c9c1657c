"""The root of a matrix product: which of its forms to take."""

import math

from clfuse.core.errors import OptionError
from clfuse.core.options import GEMM_FORMS
from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph import roots
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import Node, memory_layout
from clfuse.lowering.chain import Chain
from clfuse.lowering.roots import product
from clfuse.lowering.roots.entry import STEPS, Root
from clfuse.lowering.roots.gemm_global import gemm
from clfuse.lowering.roots.gemm_local import gemm_local, local_schedule
from clfuse.lowering.roots.gemm_split import gemm_split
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


def _default_form(root: Node, domain: Tiling, options: Wanted, target: Target) -> str:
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


def _schedule(group: Group, options: Wanted, target: Target) -> Schedule:
    assert group.root
    domain = _domain(group, group.root, options)
    form = options.gemm or _default_form(group.root, domain, options, target)
    if form == "local":
        return local_schedule(domain, options, target, register_bytes(group))
    return product.schedule(group, domain, options, target, form)


def _lower(chain: Chain, group: Group, node: Node) -> Tile:
    form = {"local": gemm_local, "split": gemm_split}.get(chain.frame.schedule.gemm, gemm)
    return form(chain.frame, node)


ROOT = Root(
    ("matmul",),
    _schedule,
    _lower,
    rank=3,
    depth_axis=lambda node: len(node.inputs[0].shape) - 1,
    is_product=True,
    choices={"gemm": GEMM_FORMS, "k0": STEPS},
    label=lambda schedule: "gemm" if schedule.gemm == "native" else f"gemm_{schedule.gemm}",
    operands="factors",
)
