"""The generated kernels beside NumPy on a CPU, and beside PyTorch on a GPU."""

import statistics
from collections.abc import Iterator, Mapping

import numpy as np
import threadpoolctl

import clfuse as cf
from benchmarks import workloads as load
from benchmarks.contenders import clblast, on_device, on_host, pytorch
from benchmarks.race import Result, Stopwatch, race, speedup
from clfuse.runtime import devices

DEVICE = devices.require(devices.choose(None), was_chosen=False)
KIND = "gpu" if devices.target_of(DEVICE).kind == "gpu" else "cpu"
PEER = {"cpu": "NumPy", "gpu": "PyTorch"}[KIND]


def machine() -> str:
    pools = (pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas")
    blas = [
        f"{p['internal_api']} {p.get('architecture')}, {p['num_threads']} threads" for p in pools
    ]
    return (
        f"{devices.describe(DEVICE)}, {DEVICE.max_compute_units} compute units, driver "
        f"{DEVICE.driver_version}\nNumPy {np.__version__} on {'; '.join(blas)}"
    )


def race_of(contenders: Mapping[str, Stopwatch | None]) -> dict[str, Result]:
    present = {name: run for name, run in contenders.items() if run}
    # OpenBLAS's threads spin for a tenth of a second after each product.
    return race(present, rounds=25, rest=0.15 if KIND == "cpu" else 0)


def result_lines(results: Mapping[str, Result], work: float, unit: str) -> Iterator[str]:
    for name, result in results.items():
        line = f"  {name:<22}{result!s:>16}{work / result.median / 1e9:>10,.0f} {unit}"
        ratio = speedup(results["clfuse"], result)
        yield line if "clfuse" in name else f"{line}   clfuse is {ratio:.2f}× as fast"


def schedule_of(program: cf.Program) -> str:
    return ", ".join(f"{n}={program.options[n]}" for n in ("gemm", "tile", "work_group", "k0"))


def _product_peer(arrays: list[np.ndarray], expected: np.ndarray) -> Stopwatch:
    if KIND == "gpu":
        return pytorch(load.torch_layer, arrays, expected)
    return on_host(load.numpy_layer, arrays, expected)


def products() -> Iterator[str]:
    ratios, cubes, terms = [], {}, {}
    for number, sizes in enumerate(load.PRODUCTS[KIND]):
        arrays = load.product_arrays(sizes)
        program, expected = cf.fuse(load.layer, *arrays), load.in_float64(load.layer, arrays)
        contenders = {
            "clfuse": on_device(program, arrays, expected),
            PEER: _product_peer(arrays, expected),
            "clfuse, host to host": on_host(program, arrays, expected),
            "CLBlast, a @ b alone": None if number else clblast(DEVICE, *arrays[:2]),
        }
        results, terms[number] = race_of(contenders), expected.size * sizes[3]
        ratios.append(speedup(results["clfuse"], results[PEER]))
        if number < 2:
            cubes[str(number)] = contenders["clfuse"]
        yield f"{load.label(sizes)}: {schedule_of(program)}"
        yield from result_lines(results, 2 * terms[number], "GFLOP/s")
    yield f"Geometric mean against {PEER}: {statistics.geometric_mean(ratios):.2f}×"
    aligned, ragged = race_of(cubes).values()
    yield f"Ragged cube against aligned: {speedup(ragged, aligned) * terms[1] / terms[0]:.2f}×"


def _copy(elements: int) -> Stopwatch:
    """A kernel that moves as many bytes as this many elements hold, half in and half out."""
    (x,) = load.random_arrays([(elements // 2,)])
    return on_device(cf.fuse(np.copy, x), [x], x)


def chains() -> Iterator[str]:
    for shapes in load.CHAINS[KIND]:
        arrays = load.random_arrays(shapes)
        program, expected = cf.fuse(load.chain, *arrays), load.chain(*arrays)
        elements = expected.size + sum(array.size for array in arrays)
        contenders = {"clfuse": on_device(program, arrays, expected), "copy": _copy(elements)}
        if KIND == "gpu":
            import torch

            compiled = torch.compile(load.torch_chain, dynamic=False)
            contenders["torch.compile"] = pytorch(compiled, arrays, expected)
            contenders["PyTorch"] = pytorch(load.torch_chain, arrays, expected)
        else:
            contenders["NumPy"] = on_host(load.chain, arrays, expected)
        contenders["clfuse, host to host"] = on_host(program, arrays, expected)
        results = race_of(contenders)
        yield f"{'×'.join(map(str, shapes[0]))}: {schedule_of(program)}"
        yield from result_lines(results, 4 * elements, "GB/s")
        if KIND == "cpu":
            ratio = speedup(results["clfuse, host to host"], results["NumPy"])
            yield f"  Host to host, clfuse is {ratio:.2f}× as fast as NumPy"


def others() -> Iterator[str]:
    """A convolution, beside PyTorch."""
    if KIND != "gpu":
        yield "These need a GPU."
        return
    import torch

    def convolve(x, w, bias):
        images, weights = x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1)
        return torch.conv2d(images, weights, bias, padding=1).relu().permute(0, 2, 3, 1)

    arrays = load.random_arrays([(32, 56, 56, 64), (3, 3, 64, 64), (64,)])
    program = cf.fuse(load.convolution, *arrays)
    expected = load.in_float64(load.convolution, arrays)
    ours = on_device(program, arrays, expected)
    yield f"conv2d 3×3 on {arrays[0].shape}: {schedule_of(program)}"
    results = race_of({"clfuse": ours, PEER: pytorch(convolve, arrays, expected)})
    yield from result_lines(results, 2 * expected.size * 9 * 64, "GFLOP/s")


def tuning() -> Iterator[str]:
    """The default schedule against the best that `tune` finds, timed again side by side."""
    cases = [(load.layer, load.product_arrays, sizes) for sizes in load.PRODUCTS[KIND]]
    cases += [(load.chain, load.random_arrays, shapes) for shapes in load.CHAINS[KIND]]
    for fn, make, sizes in cases:
        arrays = make(sizes)
        program, expected = cf.fuse(fn, *arrays), fn(*arrays)
        found = program.tune(*arrays, budget=20, progress=False)
        both = {"default": program, "best": found.best}
        default, best = race_of(
            {n: on_device(p, arrays, expected) for n, p in both.items()}
        ).values()
        yield (
            f"{fn.__name__} {expected.shape}: the default has {speedup(default, best):.2f}× the "
            f"speed of the best of {len(found.trials)}, {schedule_of(found.best)}"
        )
