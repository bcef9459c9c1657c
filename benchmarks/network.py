"""Many kernels in a row, beside eager PyTorch: `python -m benchmarks.network [--weights FILE]`."""

import argparse
import itertools
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import pyopencl.array

import clfuse as cf
from benchmarks import workloads as load
from benchmarks.contenders import on_device, verify
from benchmarks.kernels import KIND, machine
from benchmarks.race import Result, Stopwatch, race, speedup, stopwatch
from clfuse.analysis.cost import storage_of
from clfuse.core.layout import bytes_of
from examples import resnet18

BATCHES = {"cpu": (1,), "gpu": (1, 32)}
CALLS, CHAIN_CELLS = 100, 2**22
_PLACE = {"cpu": "cpu", "gpu": "cuda"}[KIND]


def _weights(path: str | None) -> resnet18.Weights:
    return resnet18.load_weights(path) if path else resnet18.random_weights()


def _images(batch: int) -> np.ndarray:
    return load.random_arrays([(batch, 224, 224, 3)])[0]


def torch_network(weights: resnet18.Weights, folds: bool) -> Callable[[Any], Any]:
    """As timm writes it; or with `folds`, given the same folded weights as clfuse."""
    import torch
    from torch.nn import functional

    def placed(array):
        tensor = torch.from_numpy(np.array(array)).to(_PLACE)
        return tensor.contiguous(memory_format=torch.channels_last) if array.ndim == 4 else tensor

    held, layers = {name: placed(array) for name, array in weights.items()}, {}

    def convolve(x, conv, norm, stride=1):
        padding = held[f"{conv}.weight"].shape[-1] // 2
        if not folds:
            x = functional.conv2d(x, held[f"{conv}.weight"], None, stride, padding)
            parts = ("running_mean", "running_var", "weight", "bias")
            return functional.batch_norm(x, *(held[f"{norm}.{part}"] for part in parts))
        if conv not in layers:
            filters, bias = resnet18.folded(weights, conv, norm)
            layers[conv] = placed(filters.transpose(3, 2, 0, 1)), placed(bias)
        return functional.conv2d(x, *layers[conv], stride, padding)

    def forward(images):
        x = convolve(images.permute(0, 3, 1, 2), "conv1", "bn1", stride=2).relu_()
        x = functional.max_pool2d(x, 3, stride=2, padding=1)
        for name, stride in resnet18.blocks():
            y = convolve(x, f"{name}.conv1", f"{name}.bn1", stride).relu_()
            if stride > 1:
                x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
            x = convolve(y, f"{name}.conv2", f"{name}.bn2").add_(x).relu_()
        return functional.linear(x.mean((2, 3)), held["fc.weight"], held["fc.bias"])

    return forward


def _eager(fn: Callable[..., Any], arrays: Sequence[np.ndarray]) -> tuple[Stopwatch, np.ndarray]:
    """Its stopwatch and its result."""
    import torch

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    tensors, fn = [torch.from_numpy(x).to(_PLACE) for x in arrays], torch.inference_mode()(fn)
    wait = torch.cuda.synchronize if KIND == "gpu" else lambda: None
    return stopwatch(lambda: fn(*tensors), wait), fn(*tensors).cpu().numpy()


def _lines(contenders: Mapping[str, Stopwatch], rounds: int) -> Iterator[str]:
    # OpenMP's threads spin for a while after each operator.
    results: dict[str, Result] = race(contenders, rounds, rest=0.02 * (KIND == "cpu"))
    for name, result in results.items():
        line, ratio = f"  {name:<22}{result!s:>16}", speedup(results["clfuse"], result)
        yield line if "clfuse" in name else f"{line}   clfuse is {ratio:.2f}× as fast"


def live_bytes(program: cf.Program) -> int:
    """The most that the temporaries hold at once, which no sharing of buffers can go below.

    As in `cost()`, packed weights are not counted: they are those that no argument reaches.
    """
    plan, places = program._plan, {}
    varying = set(plan.parameters)
    for place, launch in enumerate(plan.launches):
        if names := {a.buffer for a in launch.arguments} & varying:
            names |= {a.buffer for a in launch.arguments if a.kind == "out"}
            varying |= names
        for name in names.intersection(plan.temporaries):
            places.setdefault(name, []).append(place)
    return max(
        sum(bytes_of(plan.tensors[name]) for name, at in places.items() if at[0] <= now <= at[-1])
        for now in range(len(plan.launches))
    )


def _first_result(path: str | None) -> float:
    fn, images = resnet18.network(_weights(path)), _images(1)
    start = time.perf_counter()
    cf.fuse(fn, images)(images)
    return time.perf_counter() - start


def first_result(path: str | None = None) -> float:
    """The seconds from `fuse` to the first logits, in a new process whose caches are empty."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(POCL_CACHE_DIR=folder, CUDA_CACHE_PATH=folder, XDG_CACHE_HOME=folder)
        try:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                return pool.submit(_first_result, path).result()
        finally:
            os.environ.clear()
            os.environ.update(before)


def resnet(path: str | None = None, rounds: int = 15, cold: bool = True) -> Iterator[str]:
    """With seeded random weights, unless `path` names a file of them."""
    weights = _weights(path)
    for batch in BATCHES[KIND]:
        images = _images(batch)
        program = cf.fuse(resnet18.network(weights), images)
        plain, expected = _eager(torch_network(weights, folds=False), [images])
        folded, logits = _eager(torch_network(weights, folds=True), [images])
        verify("PyTorch, folded,", logits, expected)
        ours, error = on_device(program, [images], expected), abs(program(images) - expected).max()
        yield (
            f"ResNet-18, batch {batch}: {len(program.kernels)} kernels. Logits of up to "
            f"{abs(expected).max():.3g} are within {error:.2g} of PyTorch's"
        )
        held, live = sum(storage_of(program._plan).sizes), live_bytes(program)
        yield (
            f"  Temporaries take {held / 1e6:.1f} MB, {held / live:.2f}× the {live / 1e6:.1f} MB "
            "that are live at once"
        )
        yield from _lines({"clfuse": ours, "PyTorch": plain, "PyTorch, folded": folded}, rounds)
    if cold:
        yield f"From an empty cache, the first result takes {first_result(path):.1f} s"


def _repeated(step: Callable[..., Any]) -> Callable[..., Any]:
    def loop(x, y, z):
        for _ in range(CALLS):
            x = step(x, y, z)
        return x

    return loop


def dependent_calls(rounds: int = 15) -> Iterator[str]:
    """Each call of the elementwise chain takes the last one's result."""
    x, y, z = load.random_arrays([(CHAIN_CELLS,)] * 3)
    arrays = x, y / 16, z  # With a larger factor, the results would grow without end.
    program = cf.fuse(load.chain, *arrays)
    queue, loop = program.on_device(*arrays).queue, _repeated(program.on_device)
    there = [pyopencl.array.to_device(queue, array) for array in arrays]
    eager, expected = _eager(_repeated(load.torch_chain), arrays)
    verify("clfuse", loop(*there).get(), expected)
    yield f"{CALLS} dependent calls of the elementwise chain on {x.nbytes >> 20} MB, by on_device"
    ours = stopwatch(lambda: loop(*there), queue.finish)
    yield from _lines({"clfuse": ours, "PyTorch": eager}, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", help="a .safetensors or .npz file; by default, random ones")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--warm", action="store_true", help="leave out the first result's time")
    arguments = parser.parse_args()
    print(machine())
    network = resnet(arguments.weights, arguments.rounds, not arguments.warm)
    for line in itertools.chain(network, dependent_calls(arguments.rounds)):
        print(line, flush=True)


if __name__ == "__main__":
    main()
