"""A chain composed on screen: a root, the steps after it, and the Python that they spell."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

import clfuse
from clfuse.core.errors import LimitError, OptionError
from clfuse.core.layout import Spec

MAX_STEPS = 16
DTYPES = ("float32", "float16", "float64", "int32", "int8", "uint8")


class SizeField(NamedTuple):
    meaning: str
    default: int
    low: int = 1
    high: int = 16384


SIZES = {
    "M": SizeField("rows of the result", 15),
    "N": SizeField("columns of the result", 22),
    "K": SizeField("terms in each sum", 6),
    "keys": SizeField("rows of k and v", 15),
    "H": SizeField("height of the image", 6, high=1024),
    "W": SizeField("width of the image", 7, high=1024),
    "C": SizeField("channels of the image", 3, high=1024),
    "filters": SizeField("channels of the result", 10, high=1024),
    "window": SizeField("height and width of the window", 3, high=11),
    "stride": SizeField("step between windows", 1, high=8),
    "padding": SizeField("zeros around the image", 0, low=0, high=10),
}
_IMAGE, _SLIDING = ("H", "W", "C"), ("window", "stride", "padding")


class RootChoice(NamedTuple):
    title: str
    chip: str
    code: str
    sizes: tuple[str, ...]
    # Each argument's shape, as numbers and names of sizes.
    arguments: Mapping[str, tuple[int | str, ...]]

    @property
    def is_image(self) -> bool:
        return "H" in self.sizes


def _pool(title: str, name: str) -> RootChoice:
    code = f"cf.{name}(x, {{window}}, stride={{stride}}, padding={{padding}})"
    return RootChoice(title, name, code, _IMAGE + _SLIDING, {"x": (1, *_IMAGE)})


def _convolution(title: str, name: str, filters: int | str) -> RootChoice:
    code = f"cf.{name}(x, w, stride={{stride}}, padding={{padding}})"
    sizes = _IMAGE + ("filters",) * (filters == "filters") + _SLIDING
    return RootChoice(
        title, name, code, sizes, {"x": (1, *_IMAGE), "w": ("window", "window", "C", filters)}
    )


ROOTS = {
    "elementwise": RootChoice("elementwise", "x", "x", ("M", "N"), {"x": ("M", "N")}),
    "gemm": RootChoice(
        "GEMM", "a @ b", "a @ b", ("M", "N", "K"), {"a": ("M", "K"), "b": ("K", "N")}
    ),
    "quantised": RootChoice(
        "8-bit GEMM",
        "(a - 3) @ (b + 2)",
        "(cf.cast(a, np.int32) - 3) @ (cf.cast(b, np.int32) + 2)",
        ("M", "N", "K"),
        {"a": ("M", "K"), "b": ("K", "N")},
    ),
    "attention": RootChoice(
        "causal attention",
        "attention",
        "cf.attention(q, k, v, causal=True)",
        ("M", "N", "K", "keys"),
        {"q": ("M", "K"), "k": ("keys", "K"), "v": ("keys", "N")},
    ),
    "conv2d": _convolution("convolution", "conv2d", "filters"),
    "depthwise_conv2d": _convolution("depthwise", "depthwise_conv2d", 1),
    "max_pool2d": _pool("max pooling", "max_pool2d"),
    "avg_pool2d": _pool("mean pooling", "avg_pool2d"),
}


class StepKind(NamedTuple):
    """In `code` and `chip`, {} stands for the number or the tensor that the step takes."""

    code: str
    chip: str = ""
    parameter: str = ""
    default: float = 0
    tensor: str = ""  # "bias" is one row; any other is shaped as the result


KINDS = {
    "+ bias": StepKind("y + {}", "+ {}", tensor="bias"),
    "+ tensor": StepKind("y + {}", "+ {}", tensor="c"),
    "× tensor": StepKind("y * {}", "× {}", tensor="d"),
    "+ number": StepKind("y + {}", "+ {}", "number", 1),
    "× number": StepKind("y * {}", "× {}", "number", 2),
    "/ number": StepKind("y / {}", "/ {}", "number", 3),
    "// number": StepKind("y // {}", "// {}", "number", 256),
    "relu": StepKind("cf.relu(y)"),
    "bounded_relu": StepKind("cf.bounded_relu(y, {})", "bounded_relu {}", "upper", 6),
    "leaky_relu": StepKind("cf.leaky_relu(y, {})", "leaky_relu {}", "slope", 0.1),
    "elu": StepKind("cf.elu(y, {})", "elu {}", "alpha", 1),
    **{n: StepKind(f"cf.{n}(y)") for n in ("soft_relu", "sigmoid", "swish", "hard_swish", "gelu")},
    **{n: StepKind(f"np.{n}(y)") for n in ("floor", "ceil", "rint", "abs", "square", "sqrt")},
    **{n: StepKind(f"np.{n}(y)") for n in ("exp", "tanh")},
    "minimum": StepKind("np.minimum(y, {})", "minimum {}", "limit", 1),
    "maximum": StepKind("np.maximum(y, {})", "maximum {}", "limit", 0),
    "to float16": StepKind("cf.cast(y, np.float16)"),
    "to int8": StepKind("cf.cast(y, np.int8, saturate=True)"),
    "softmax": StepKind("cf.softmax(y)"),
}


@dataclass(frozen=True)
class RecipeStep:
    name: str
    value: float = 0

    @classmethod
    def of(cls, name: str) -> RecipeStep:
        return cls(name, KINDS[name].default)

    @property
    def number(self) -> str:
        if not math.isfinite(self.value):
            parameter = KINDS[self.name].parameter
            raise OptionError(f"In {self.name}, {parameter} is {self.value}, but must be finite.")
        # A whole number is spelt as one, or it would turn a chain of integers into floats.
        is_whole = self.value == int(self.value) and abs(self.value) < 2**31
        return repr(int(self.value) if is_whole else float(self.value))


@dataclass(frozen=True)
class Recipe:
    root: str
    steps: tuple[RecipeStep, ...] = ()
    # Those that the root does not use are kept, for when the user comes back to another root.
    sizes: Mapping[str, int] = field(default_factory=dict)
    dtype: str = "float32"

    def size(self, name: int | str) -> int:
        return name if isinstance(name, int) else self.sizes.get(name, SIZES[name].default)

    def with_steps(self, steps: list[RecipeStep]) -> Recipe:
        if len(steps) > MAX_STEPS:
            raise LimitError(
                f"A chain composed here has at most {MAX_STEPS} operators after its root. Remove "
                "one, or write the function and call cf.explore(fn, *arrays)."
            )
        return replace(self, steps=tuple(steps))

    def _operands(self) -> list[str]:
        """What each step takes: a number, a tensor with a name of its own, or nothing."""
        found: list[str] = []
        for place, step in enumerate(self.steps):
            kind = KINDS[step.name]
            count = sum(earlier.name == step.name for earlier in self.steps[: place + 1])
            name = kind.tensor + str(count) * (count > 1)
            found.append(name if kind.tensor else step.number)
        return found

    def _result_shape(self) -> tuple[int, ...]:
        root = ROOTS[self.root]
        if not root.is_image:
            return self.size("M"), self.size("N")
        window, stride, padding = map(self.size, _SLIDING)
        sides = (max((self.size(n) + 2 * padding - window) // stride + 1, 0) for n in "HW")
        return 1, *sides, self.size("filters" if "filters" in root.sizes else "C")

    @property
    def chips(self) -> list[str]:
        """A few words for the root, and for each step."""
        pairs = zip(self.steps, self._operands(), strict=True)
        steps = (KINDS[step.name].chip.format(operand) or step.name for step, operand in pairs)
        return [ROOTS[self.root].chip, *steps]

    @property
    def arguments(self) -> dict[str, Spec]:
        shapes = {n: tuple(map(self.size, s)) for n, s in ROOTS[self.root].arguments.items()}
        for step, operand in zip(self.steps, self._operands(), strict=True):
            if tensor := KINDS[step.name].tensor:
                shapes[operand] = self._result_shape()[-1 if tensor == "bias" else 0 :]
        return {name: Spec(shape, self.dtype) for name, shape in shapes.items()}

    @property
    def code(self) -> str:
        root = ROOTS[self.root].code.format_map({name: self.size(name) for name in SIZES})
        pairs = zip(self.steps, self._operands(), strict=True)
        values = [root, *(KINDS[step.name].code.format(operand) for step, operand in pairs)]
        body = "".join(f"    y = {value}\n" for value in values)
        return f"def chain({', '.join(self.arguments)}):\n{body}    return y\n"

    def function(self) -> Callable[..., Any]:
        """Made from `code`, so the Python that a user takes away is the Python that ran.

        The text holds only entries of the tables above, and numbers.
        """
        scope: dict[str, Any] = {"np": np, "cf": clfuse, "__name__": __name__}
        exec(self.code, scope)
        function: Callable[..., Any] = scope["chain"]
        return function
