"""The root of a convolution, which is an implicit GEMM: which of its forms to take.

A has a row for each pixel of the result, which holds that pixel's window, and B is the weights.
A is never stored. Each form finds its cells in the image.
"""

import math

from clfuse.core.errors import OptionError
from clfuse.core.options import LONG_STEPS, MMA_FORMS
from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph import roots
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import Node, Window
from clfuse.lowering.chain import Chain
from clfuse.lowering.frame import Frame
from clfuse.lowering.roots import product
from clfuse.lowering.roots.conv.local import conv_local, conv_local_split, staged_schedule
from clfuse.lowering.roots.conv.mma import conv_mma
from clfuse.lowering.roots.conv.packed import conv_packed, packed_schedule
from clfuse.lowering.roots.entry import STEPS, Root
from clfuse.lowering.roots.gemm.blocks import blocks_for
from clfuse.lowering.roots.gemm.mma_schedule import mma_schedule, suits_mma
from clfuse.lowering.roots.window import Image
from clfuse.lowering.schedule import Schedule, Wanted, domain_of
from clfuse.writer.tile import Tile

# With fewer multiplications than this, further launches cost more than they save.
_HEAVY = 2**22


def _conv_native(frame: Frame, node: Window) -> Tile:
    w, image = frame.w, Image(frame, node)
    image.locate()
    with image.section(
        "conv2d: slide over the KH x KW window, and sum over the K input channels.\n"
        "The input's axes are (image, y, x, k), and the weights' are (ky, kx, k, col)."
    ):
        depth = product.depth_of(frame, node.inputs[0].shape[3])
        pixels = image.sampler(depth[0])
        weights = frame.tensor(
            frame.workspace.place(node.inputs[1]), (*image.window, depth[0], frame.columns)
        )
        acc = w.tile("acc", w.tile_shape, product.accumulator_type(frame, node))

        def write(tested: bool) -> None:
            sampler = weights.sampler(cols=frame.columns.strategy.load if tested else "none")
            with image.taps() as tap:

                def load(k: Tile, count: int) -> tuple[Tile, Tile]:
                    a = image.load(pixels, tap, k, count)
                    at = (tap.ky, tap.kx, k, frame.col)
                    return a, w.load(sampler, at, (count, w.tile_shape[1]))

                product.multiply(frame, acc, depth, load)

        frame.inside_or_at_edge([frame.columns], write)
        return product.result_of(frame, acc, node)


_FORMS = {
    "native": _conv_native,
    "packed": conv_packed,
    "local": conv_local,
    "local_split": conv_local_split,
    **dict.fromkeys(MMA_FORMS, conv_mma),
}


def _default_form(node: Node, domain: Tiling, options: Wanted, target: Target) -> str:
    # A tile or a group that was chosen is there to be looked at, in the simplest kernel.
    is_open = not (options.tile or options.work_group or options.mistake)
    if not is_open or math.prod(node.shape) * roots.terms(node) < _HEAVY:
        return "native"
    if target.kind == "cpu":
        return "native" if options.k0 else "packed"  # which takes its terms singly
    if target.kind != "gpu" or target.max_work_group < 256:
        return "native"
    sizes = product.sizes_of(node, domain)
    if domain.collapse >= 3 and suits_mma(node, sizes, options, target):
        return "mma"
    is_split = blocks_for(sizes, target, range(1, max(sizes.depth, 2))).parts > 1
    return "local_split" if is_split else "local"


def _can_take(form: str, node: Node, domain: Tiling, options: Wanted) -> bool:
    # The planted mistake drops the last channels, which only the native form takes on their own.
    if 0 in node.inputs[0].shape or options.mistake == "k_tail_dropped":
        return False
    return form == "packed" or (form in _FORMS and domain.collapse >= 3)


def _schedule(group: Group, options: Wanted, target: Target) -> Schedule:
    assert group.root
    # Tiles run on from one row of pixels to the next, so that a small image fills them too.
    domain = domain_of(group, options, collapse=options.collapse or 3)
    form = options.gemm or _default_form(group.root, domain, options, target)
    if form in MMA_FORMS and domain.collapse < 3:
        raise OptionError(
            f'With gemm="{form}", the rows of a convolution are the pixels of all its images. '
            f"Use collapse=3, not {domain.collapse}."
        )
    if form == "native" or not _can_take(form, group.root, domain, options):
        return product.schedule(group, domain_of(group, options), options, target)
    if form == "packed":
        return packed_schedule(group, domain, options, target)
    if form in MMA_FORMS:
        sizes = product.sizes_of(group.root, domain)
        return mma_schedule(group.root, domain, sizes, options, target, form)
    return staged_schedule(group, domain, options, target, form)


def _lower(chain: Chain, group: Group, node: Node) -> Tile:
    assert isinstance(node, Window)
    return _FORMS[chain.frame.schedule.gemm](chain.frame, node)


ROOT = Root(
    ("conv2d",),
    _schedule,
    _lower,
    rank=3,
    depth_axis=lambda node: 3,
    is_product=True,
    choices={"gemm": tuple(_FORMS), "k0": (*STEPS, *LONG_STEPS)},
    operands="images",
)
