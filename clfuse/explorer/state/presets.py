"""States that open on something worth seeing."""

from dataclasses import replace
from typing import Any, NamedTuple

from clfuse.core.options import Options
from clfuse.explorer.state.choices import State
from clfuse.explorer.state.recipe import Recipe, RecipeStep

# Every option that shows is set, so that a class sees one picture whatever its devices.
_OPTIONS = Options(
    tile=(4, 8),
    boundary="partial_first",
    work_group=(1, 1),
    k0=4,
    gemm="native",
    v0=1,
    h0=1,
    accumulate="float32",
    collapse=1,
    fusion=True,
)


class Preset(NamedTuple):
    title: str
    state: State


def _recipe(root: str, *steps: str, **sizes: int) -> Recipe:
    return Recipe(root, tuple(map(RecipeStep.of, steps)), sizes)


def _preset(
    title: str, recipe: Recipe, view: str, work_item: tuple[int, int], **options: Any
) -> Preset:
    return Preset(title, State(recipe, _OPTIONS.updated(options), view, work_item=work_item))


_LAYER = _recipe("gemm", "+ bias", "relu", "floor")
_CHAIN = _recipe("elementwise", "× number", "+ bias", "relu", M=11, N=19)

PRESETS = {
    "ragged_gemm": _preset("Ragged GEMM", _LAYER, "work_items", (0, 0), work_group=(2, 2)),
    "elementwise": _preset("Partial stores", _CHAIN, "regions", (2, 2), boundary="partial_last"),
    "overlap": _preset("Overlapping tiles", _CHAIN, "compute_counts", (2, 2), boundary="overlap"),
    "guard": _preset("Guarded stores", _CHAIN, "regions", (2, 2), boundary="guard", tile=(4, 7)),
    "pad": _preset("Padded buffers", _LAYER, "regions", (3, 2), boundary="pad"),
    "large": _preset(
        "Large: 4093 × 4091",
        _recipe("gemm", "+ bias", "relu", M=4093, N=4091),
        "regions",
        (0, 0),
    ),
    "reshaped": _preset("Reshaped GEMM", _LAYER, "work_items", (1, 1), gemm="reshaped", v0=2, h0=2),
    "local_memory": _preset(
        "Local memory",
        _recipe("gemm", "relu", M=14, N=22, K=12),
        "owners",
        (1, 2),
        gemm="local",
        tile=(2, 4),
        work_group=(4, 3),
        boundary="partial_last",
    ),
    "matrix_units": _preset(
        "Matrix units",
        replace(_recipe("gemm", "relu", M=16, N=22, K=16), dtype="float16"),
        "fragments",
        (1, 2),
        gemm="mma",
        tile=(2, 4),
        work_group=(8, 4),
        k0=16,
        boundary="partial_last",
    ),
    "attention": _preset(
        "Causal attention",
        _recipe("attention", M=12, N=8, K=8, keys=12),
        "accesses",
        (2, 0),
        tile=(2, 8),
    ),
    "quantised": _preset(
        "8-bit GEMM",
        replace(_recipe("quantised", "// number", "to int8", K=8), dtype="int8"),
        "work_items",
        (1, 1),
    ),
    "convolution": _preset(
        "Convolution",
        _recipe("conv2d", "+ bias", "relu", H=5, W=8),
        "work_items",
        (2, 1),
        tile=(4, 4),
        collapse=2,
    ),
    "pooling": _preset(
        "Pooling",
        _recipe("max_pool2d", H=6, W=8, C=5, window=2, stride=2),
        "work_items",
        (2, 1),
        tile=(2, 4),
        collapse=2,
    ),
    "softmax": _preset(
        "Where fusion stops", _recipe("gemm", "+ bias", "softmax"), "work_items", (1, 1)
    ),
    "mistake": _preset(
        "A planted mistake", _LAYER, "regions", (3, 2), boundary="partial_last", mistake="no_edge"
    ),
}
DEFAULT = "ragged_gemm"
