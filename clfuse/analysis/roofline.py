"""A device's two ceilings, measured: arithmetic with no memory, and memory with no arithmetic."""

import functools
from typing import Any, NamedTuple

import numpy as np

from clfuse.analysis.harness import Harness
from clfuse.analysis.timing import measure
from clfuse.core.layout import Spec
from clfuse.core.options import Options
from clfuse.graph.capture import capture
from clfuse.lowering.generated import plan_generated
from clfuse.lowering.handwritten import plan_by_hand
from clfuse.lowering.plan import Generated, HandWritten
from clfuse.runtime.devices import Device, target_of
from clfuse.writer.sampler import Tensor
from clfuse.writer.writer import KernelWriter

# For each kind of device: the elements to copy, and the work-items and rounds of arithmetic.
_WORK = {"gpu": (2**27, 2**18, 2048), "cpu": (2**24, 2**9, 4096), "simulator": (2**12, 2**2, 16)}
_CHAINS = 12  # enough independent sums to hide an fma's latency


class Roof(NamedTuple):
    gflops: float
    gbps: float


def _same(x: Any) -> Any:
    return x


@functools.cache
def roof(device: Device) -> Roof:
    target = target_of(device)
    elements, items, rounds = _WORK[target.kind]
    width = min(target.vector_bytes // 4, 16)

    def multiply_add(w: KernelWriter, x: Tensor, out: Tensor) -> None:
        at = (0, w.coordinate("col", 0, width))
        tile = w.load(x, at, (_CHAINS, width))
        factor = w.let("factor", tile[0] * 0.5)
        with w.for_("round", 0, rounds):
            tile[:] = w.fma(tile, factor, factor)
        w.store(out, at, tile)

    elements = min(elements, target.max_buffer_bytes // 8)
    copy = plan_generated(
        Generated(capture(_same, {"x": Spec(elements)})), _same, Options(), target
    )
    spec = Spec((_CHAINS, items * width))
    group = (1, min(256, target.max_work_group) if target.kind == "gpu" else 1)
    options = Options(tile=(_CHAINS, width), work_group=group)
    arithmetic = plan_by_hand(HandWritten(multiply_add), _same, {"x": spec}, options, target)
    rng = np.random.default_rng(0)
    with Harness(device) as harness:
        seconds = min(
            measure(harness, arithmetic, {"x": rng.random(spec.shape, np.float32)}, 9).samples
        )
        gbps = measure(harness, copy, {"x": rng.random(elements, np.float32)}, 9).gbps
    return Roof(2 * rounds * _CHAINS * items * width / seconds / 1e9, gbps)
