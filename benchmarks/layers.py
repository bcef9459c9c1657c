"""Everyday layers beside PyTorch: `python -m benchmarks.layers [layer ...]`."""

import argparse
import statistics
from collections.abc import Iterator, Sequence

import torch

import clfuse as cf
from benchmarks import workloads as load
from benchmarks.contenders import on_device, verify
from benchmarks.kernels import KIND, machine
from benchmarks.layer_cases import LAYERS, Layer, Sizes
from benchmarks.race import Stopwatch, race, speedup, stopwatch


def contenders(layer: Layer, sizes: Sizes) -> dict[str, Stopwatch]:
    """Each is verified against PyTorch in float64."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    arrays = load.random_arrays(layer.shapes(*sizes))
    place, wait = ("cuda", torch.cuda.synchronize) if KIND == "gpu" else ("cpu", lambda: None)
    tensors = layer.arrange(*(torch.from_numpy(array).to(place) for array in arrays))
    expected = layer.peer(*(tensor.double() for tensor in tensors)).cpu().numpy()
    found = {"clfuse": on_device(cf.fuse(layer.ours, *arrays), arrays, expected)}
    peers = {"eager": layer.peer}
    if KIND == "gpu":
        torch.compiler.reset()  # Or it would give up on a function after a few shapes.
        peers["compiled"] = torch.compile(layer.peer, dynamic=False)
    for name, peer in peers.items():
        verify(f"PyTorch, {name},", peer(*tensors).cpu().numpy(), expected)
        found[name] = stopwatch(lambda peer=peer: peer(*tensors), wait)
    return found


def layers(names: Sequence[str] = tuple(LAYERS), rounds: int = 9) -> Iterator[str]:
    ratios = {}
    for name in names:
        for sizes in getattr(LAYERS[name], KIND):
            # OpenMP's threads spin for a while after each operator.
            results = race(contenders(LAYERS[name], sizes), rounds, rest=0.02 * (KIND == "cpu"))
            ours, case = results.pop("clfuse"), f"{name} {'×'.join(map(str, sizes))}"
            ratios[case] = min(speedup(ours, peer) for peer in results.values())
            peers = "".join(f"  {peer} {result!s:>14}" for peer, result in results.items())
            yield f"{case:<36}{ratios[case]:5.2f}×  clfuse {ours!s:>14}{peers}"
    worst = min(ratios, key=ratios.__getitem__)
    mean = statistics.geometric_mean(ratios.values())
    yield f"Geometric mean: {mean:.2f}×. The worst: {ratios[worst]:.2f}×, {worst}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layers", nargs="*", help=f"of {', '.join(LAYERS)}; by default all")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    if unknown := set(arguments.layers) - LAYERS.keys():
        parser.error(f"there is no layer {', '.join(sorted(unknown))}")
    print(f"{machine()}\nPyTorch {torch.__version__}")
    for line in layers(arguments.layers or tuple(LAYERS), arguments.rounds):
        print(line, flush=True)


if __name__ == "__main__":
    main()
