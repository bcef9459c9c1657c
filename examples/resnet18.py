"""ResNet-18 in plain NumPy, fused into one program: `python examples/resnet18.py [photo]`.

The weights are `timm/resnet18.a1_in1k`, which takes `pip install huggingface_hub safetensors`.
Or name a .safetensors or .npz file that has timm's or torchvision's names, with --weights.
"""

import argparse
import math
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import clfuse as cf

Weights = Mapping[str, np.ndarray]

WIDTHS = (64, 128, 256, 512)
EPSILON = 1e-5  # of the batch normalisations


def blocks() -> Iterator[tuple[str, int]]:
    """The name and stride of each residual block. Each stage after the first halves the image."""
    for stage in range(1, len(WIDTHS) + 1):
        yield f"layer{stage}.0", 1 if stage == 1 else 2
        yield f"layer{stage}.1", 1


def folded(weights: Weights, conv: str, norm: str) -> tuple[np.ndarray, np.ndarray]:
    """A convolution and the batch normalisation after it, as (kh, kw, in, out) and a bias."""
    scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + EPSILON)
    bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
    return weights[f"{conv}.weight"].transpose(2, 3, 1, 0) * scale, bias


def network(weights: Weights) -> Callable[[np.ndarray], np.ndarray]:
    """The function from (batch, height, width, 3) images to logits. NumPy can run it as it is."""

    def convolve(x, conv, norm, stride=1):
        # These are plain arrays, so the folding is done once, when the function is fused.
        filters, bias = folded(weights, conv, norm)
        return cf.conv2d(x, filters, stride, padding=len(filters) // 2) + bias

    def resnet18(images):
        x = cf.relu(convolve(images, "conv1", "bn1", stride=2))
        x = cf.max_pool2d(x, 3, stride=2, padding=1)
        for name, stride in blocks():
            y = cf.relu(convolve(x, f"{name}.conv1", f"{name}.bn1", stride))
            if stride > 1:
                x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
            x = cf.relu(convolve(y, f"{name}.conv2", f"{name}.bn2") + x)
        return x.mean(axis=(1, 2)) @ weights["fc.weight"].T + weights["fc.bias"]

    return resnet18


def load_weights(path: str | Path | None = None) -> Weights:
    """From a file, or else from the Hugging Face Hub."""
    if path and Path(path).suffix == ".npz":
        with np.load(path) as found:
            return dict(found)
    from safetensors.numpy import load_file

    if not path:
        from huggingface_hub import hf_hub_download

        path = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    return load_file(path)


def random_weights(widths: tuple[int, ...] = WIDTHS, classes: int = 1000) -> Weights:
    """Seeded weights with the same names, scaled so that the activations stay near 1."""
    rng, weights = np.random.default_rng(0), {}

    def draw(*shape):
        return rng.standard_normal(shape, np.float32) / math.sqrt(math.prod(shape[1:]))

    def add(conv, norm, before, width, size):
        weights[f"{conv}.weight"] = draw(width, before, size, size)
        for part, centre in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            weights[f"{norm}.{part}"] = centre + 0.1 * draw(width)

    add("conv1", "bn1", 3, before := widths[0], 7)
    for number, (name, stride) in enumerate(blocks()):
        width = widths[number // 2]
        add(f"{name}.conv1", f"{name}.bn1", before, width, 3)
        add(f"{name}.conv2", f"{name}.bn2", width, width, 3)
        if stride > 1:
            add(f"{name}.downsample.0", f"{name}.downsample.1", before, width, 1)
        before = width
    return weights | {"fc.weight": draw(classes, before), "fc.bias": draw(classes)}


def load_image(path: str | Path) -> np.ndarray:
    """A batch of one: the middle of the picture at 224×224, scaled as the weights expect."""
    with Image.open(path) as photo:
        square = ImageOps.fit(photo.convert("RGB"), (224, 224), bleed=0.025)
    pixels = (np.asarray(square) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return pixels[None].astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", help="by default, noise")
    parser.add_argument("--weights", help="a .safetensors or .npz file")
    arguments = parser.parse_args()
    noise = np.random.default_rng(0).standard_normal((1, 224, 224, 3), np.float32)
    images = load_image(arguments.photo) if arguments.photo else noise
    resnet18 = network(load_weights(arguments.weights))

    start = time.perf_counter()
    prog = cf.fuse(resnet18, images)
    logits = prog(images)
    print(f"{len(prog.kernels)} kernels, first result after {time.perf_counter() - start:.1f} s")
    print(f"Then {prog.time(images)}")
    print(f"The logits are within {abs(logits - resnet18(images)).max():.1g} of NumPy's.")
    shares = cf.softmax(logits[0])
    for label in np.argsort(-shares)[:5]:
        print(f"ImageNet class {label:>3}: {shares[label]:.1%}")


if __name__ == "__main__":
    main()
