"""A plan as a manifest and the files that it names. The format is in docs/export.md."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from clfuse.analysis.check import cells as status
from clfuse.analysis.check.reference import reference
from clfuse.core.layout import Array, span_of
from clfuse.graph.interval import Interval
from clfuse.ir.names import identifier
from clfuse.ir.nodes import Argument
from clfuse.lowering.launch import Launch
from clfuse.lowering.plan import Plan
from clfuse.runtime import devices
from clfuse.runtime.guarded import POISONS
from clfuse.runtime.job import flat_array, scalar_values

MAY_BE_NAN, MUST_BE_WHOLE, INCONCLUSIVE = 1, 2, 4

# Each holds every value of its kind exactly, so a reader needs only three comparisons.
_BOUND_TYPES = {"f": np.float64, "i": np.int64, "u": np.uint64, "b": np.uint64}

Json = dict[str, Any]


def _little_endian(values: Any) -> bytes:
    array = np.asarray(values)
    return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


class _Files:
    def __init__(self) -> None:
        self.contents: dict[str, bytes] = {}
        self.sources: dict[tuple[str, str], str] = {}  # the file of each kernel, by name and text

    def add(self, pattern: str, name: str, content: bytes) -> str:
        """Keep `content` under a file name that reads like the user's `name`, and return that."""
        stem = identifier(name)
        # Tensors called a and A would share a file on macOS and Windows.
        while pattern.format(stem).lower() in map(str.lower, self.contents):
            stem += "_"
        self.contents[pattern.format(stem)] = content
        return pattern.format(stem)


def _image(plan: Plan, name: str, values: Array) -> bytes:
    """The whole buffer. Its gaps hold NaN, so that a kernel that reads one is found out."""
    return _little_endian(flat_array(values, plan.tensors[name], POISONS[0]))


def _buffer(plan: Plan, name: str, files: _Files) -> Json:
    spec = plan.tensors[name]
    roles = {"input": plan.parameters, "constant": plan.constants, "output": plan.results}
    entry = {
        "name": name,
        "role": next((role for role, names in roles.items() if name in names), "temporary"),
        "dtype": spec.dtype.name,
        "shape": list(spec.shape),
        "strides": list(spec.strides),
        "offset": spec.offset,
        "size": span_of(spec) * spec.dtype.itemsize,
    }
    for pattern, arrays in (("constant.{}.bin", plan.constants), ("start.{}.bin", plan.starts)):
        if name in arrays:
            entry["file"] = files.add(pattern, name, _image(plan, name, arrays[name]))
    return entry


def _scalar(name: str, value: Any) -> Json:
    # JSON has no NaN or infinity, and many of its readers round 64-bit integers.
    digits = _little_endian(value).hex()
    if isinstance(value, np.void):
        return {"name": name, "dtype": "bytes", "hex": digits, "text": f"{value.nbytes} bytes"}
    return {"name": name, "dtype": np.asarray(value).dtype.name, "hex": digits, "text": str(value)}


def _argument(plan: Plan, argument: Argument) -> Json:
    entry: Json = {"name": argument.name, "kind": argument.kind}
    if argument.kind == "local":
        spec = plan.locals[argument.buffer]
        return entry | {"size": span_of(spec) * spec.dtype.itemsize}
    return entry | {"binds": argument.buffer}


def _launch(plan: Plan, place: int, launch: Launch, files: _Files) -> Json:
    if (key := (launch.name, launch.built)) not in files.sources:
        source = launch.built.encode(errors="replace")
        files.sources[key] = files.add(f"{place}_{{}}.cl", launch.name, source)
    return {
        "kernel": launch.name,
        "file": files.sources[key],
        "build_options": list(launch.build_options),
        "global_size": list(map(int, launch.global_size)),
        "local_size": list(map(int, launch.local_size)),
        "arguments": [_argument(plan, argument) for argument in launch.arguments],
    }


def _answer(expected: Array, allowed: Interval) -> dict[str, Array]:
    """All that `Interval.holds` and the verdict of `check` look at, for each cell."""
    flags = np.zeros(expected.shape, np.uint8)
    flags[status.codes_for(expected, allowed) == status.INCONCLUSIVE] |= INCONCLUSIVE
    if expected.dtype.kind == "f":
        may_be_nan = allowed.may_be_nan | np.isnan(allowed.low)
        flags[np.broadcast_to(may_be_nan, flags.shape)] |= MAY_BE_NAN
        flags |= MUST_BE_WHOLE if allowed.is_whole else 0
    low, high = (
        np.broadcast_to(end, flags.shape).astype(_BOUND_TYPES[expected.dtype.kind])
        for end in (allowed.low, allowed.high)
    )
    return {"expected": expected, "low": low, "high": high, "flags": flags}


def _test(plan: Plan, test: str, arguments: Mapping[str, Any], files: _Files) -> Json:
    inputs = {
        name: files.add(f"{test}.{{}}.bin", name, _image(plan, name, value))
        for name, value in arguments.items()
        if name in plan.tensors
    }
    known, outputs = reference(plan, arguments), {}
    for name in known.expected:
        expected = known.expected[name].astype(plan.tensors[name].dtype)
        outputs[name] = {
            part: files.add(f"{test}.{{}}.{part}.bin", name, _little_endian(values))
            for part, values in _answer(expected, known.allowed[name]).items()
        }
    return {"name": test, "inputs": inputs, "outputs": outputs, "notes": known.notes}


def _version(plan: Plan, scalars: Mapping[str, Any]) -> int:
    """The oldest whose readers would not misread this program."""
    has_aggregate = any(isinstance(value, np.void) for value in scalars.values())
    is_unjudged = plan.fn is None and plan.results
    return 2 if plan.locals or plan.starts or has_aggregate or is_unjudged else 1


def describe(
    plan: Plan, device: devices.Device | None, tests: Mapping[str, Mapping[str, Any]]
) -> tuple[Json, dict[str, bytes]]:
    """The manifest and its files. All the `tests` must have the same scalars."""
    files = _Files()
    scalars = scalar_values(plan, next(iter(tests.values()))) | dict(plan.numbers)
    manifest = {
        "format": "clfuse-export",
        "format_version": _version(plan, scalars),
        "function": plan.name,
        "made_for": devices.describe(device) if device else None,
        "buffers": [_buffer(plan, name, files) for name in plan.tensors],
        "scalars": [_scalar(name, value) for name, value in scalars.items()],
        "launches": [_launch(plan, place, each, files) for place, each in enumerate(plan.launches)],
        "tests": [_test(plan, name, arguments, files) for name, arguments in tests.items()],
    }
    return manifest, files.contents
