"""How long a plan takes, with its data already on the device."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from clfuse.analysis.cost import flops, least_bytes
from clfuse.analysis.harness import Harness
from clfuse.analysis.trace.recorder import refuse_divergence
from clfuse.analysis.trace.touches import all_violations
from clfuse.core.errors import UnsupportedError
from clfuse.core.formatting import in_seconds
from clfuse.lowering.plan import Plan
from clfuse.runtime.direct import time_job
from clfuse.runtime.job import job_inputs, plain_job
from clfuse.runtime.session import session_on


@dataclass(frozen=True, repr=False)
class Timing:
    """Seconds for all of a program's launches. GB/s counts each input and result once."""

    samples: tuple[float, ...]
    device: str
    _bytes: int
    _flops: int

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        """The interquartile range, in seconds."""
        low, _, high = statistics.quantiles(self.samples * 2, n=4)
        return high - low

    @property
    def gbps(self) -> float:
        return self._bytes / self.median / 1e9

    @property
    def gflops(self) -> float:
        return self._flops / self.median / 1e9

    def __repr__(self) -> str:
        rates = f"{self.gbps:,.2f} GB/s" + f", {self.gflops:,.2f} GFLOP/s" * bool(self._flops)
        return (
            f"{in_seconds(self.median)} ± {in_seconds(self.spread / 2)} ({rates}) on {self.device}"
        )


def _timing(plan: Plan, samples: list[float]) -> Timing:
    return Timing(tuple(samples), plan.target.name, least_bytes(plan), flops(plan))


def measure(harness: Harness, plan: Plan, arguments: Mapping[str, Any], repeats: int) -> Timing:
    """In this process, where the arguments may be buffers. The plan must be known to be safe."""
    session = session_on(harness.device)
    return _timing(plan, time_job(session, plain_job(plan), job_inputs(plan, arguments), repeats))


def time(harness: Harness, plan: Plan, arguments: Mapping[str, Any], repeats: int) -> Timing:
    refuse_divergence(harness, plan, arguments)
    if (plan.may_stray or plan.has_text) and (strays := harness.rehearse(plan, arguments).strays):
        raise UnsupportedError(
            "Timing runs a kernel without guards, and this one is not safe to: "
            f"{all_violations(strays)[0]}. Mend that first; trace() shows the others."
        )
    job, inputs = plain_job(plan), job_inputs(plan, arguments)
    with harness.quietly():
        return _timing(plan, harness.call(plan, time_job, job, inputs, repeats))
