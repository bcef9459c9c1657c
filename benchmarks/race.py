"""Time several contenders in turn, so that whatever disturbs the machine disturbs them all."""

import random
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

# Does its work this many times, and returns the seconds that one took.
Stopwatch = Callable[[int], float]

_BATCH_SECONDS = 0.04


@dataclass(frozen=True)
class Result:
    samples: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def __str__(self) -> str:
        low, _, high = statistics.quantiles(self.samples, n=4)
        return f"{self.median * 1e3:.3g} ms ±{(high - low) / 2 / self.median:.0%}"


def stopwatch(work: Callable[[], object], wait: Callable[[], object] = lambda: None) -> Stopwatch:
    def run(times: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(times):
            work()
        wait()
        return (time.perf_counter() - start) / times

    return run


def race(contenders: Mapping[str, Stopwatch], rounds: int, rest: float = 0) -> dict[str, Result]:
    """Each rests `rest` seconds before its turn, for the last one's threads to stop spinning."""
    batches = {}
    for name, run in contenders.items():
        run(1)
        batches[name] = max(int(_BATCH_SECONDS / run(1)), 1)
    results = {name: Result([]) for name in contenders}
    order = random.Random(0)  # None always follows the same other.
    for _ in range(rounds):
        for name, run in order.sample(list(contenders.items()), len(contenders)):
            time.sleep(rest)
            run(1)
            results[name].samples.append(run(batches[name]))
    return results


def speedup(ours: Result, peer: Result) -> float:
    """The median, over the rounds, of the peer's time over ours."""
    return statistics.median(b / a for a, b in zip(ours.samples, peer.samples, strict=True))
