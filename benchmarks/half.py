"""Native half sums beside emulated ones and float32 ones: `python -m benchmarks.half`.

It needs a device with cl_khr_fp16.
"""

from dataclasses import replace

import numpy as np

import clfuse as cf
from benchmarks.contenders import launches
from benchmarks.kernels import DEVICE, machine
from benchmarks.race import Stopwatch, race, speedup
from clfuse.lowering.replan import replan
from clfuse.runtime import devices

SIZES = (256, 256, 256), (1024, 1024, 256), (509, 515, 127)


def _stopwatch(program: cf.Program, a: np.ndarray, b: np.ndarray) -> Stopwatch:
    program.check(a, b).raise_if_wrong()
    return launches(program, (a, b))


def main() -> None:
    target, rng = devices.target_of(DEVICE), np.random.default_rng(0)
    if not target.has_float16:
        raise SystemExit(f"{devices.describe(DEVICE)} does not compute in half.")
    print(machine())
    for m, n, k in SIZES:
        a, b = (rng.standard_normal(shape).astype(np.float16) for shape in ((m, k), (k, n)))
        native = cf.fuse(np.matmul, a, b, accumulate="float16")
        plan = replan(native._plan, {}, target=replace(target, has_float16=False))
        programs = {
            "native": native,
            "emulated": native._with(plan, DEVICE),
            "float32 sums": native.replace(accumulate="float32"),
        }
        results = race({name: _stopwatch(p, a, b) for name, p in programs.items()}, rounds=7)
        equal = np.mean(native(a, b) == programs["emulated"](a, b))
        print(f"{m}×{n}×{k}: {equal:.0%} of the native cells equal the emulated ones")
        for name, result in results.items():
            ratio = speedup(results["native"], result)
            print(f"  {name:<14}{result!s:>16}   native is {ratio:.2f}× as fast")


if __name__ == "__main__":
    main()
