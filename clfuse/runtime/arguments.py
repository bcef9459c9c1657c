"""The arguments of a call, as users really hold them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

import numpy as np
import pyopencl as cl
import pyopencl.array

from clfuse.core.errors import DeviceError, DTypeError, ShapeError
from clfuse.core.layout import Array, Spec, is_dense, span_of, view_of
from clfuse.graph.capture import Argument
from clfuse.graph.foreign import values_of
from clfuse.graph.nodes import ScalarSpec

DeviceArray = pyopencl.array.Array


def is_python_scalar(value: Any) -> TypeGuard[bool | int | float]:
    return isinstance(value, int | float) and not isinstance(value, np.generic)


def device_spec(array: DeviceArray, name: str) -> Spec:
    spec = Spec(array.shape, array.dtype, array.strides, array.offset)
    if spec.dtype != array.dtype:
        raise DTypeError(
            f"{name} is on the device in a foreign byte order. Upload it as {spec.dtype}."
        )
    return spec


def describe_argument(value: Any, name: str) -> Argument:
    """What `fuse` keeps of an argument."""
    if isinstance(value, Spec) or is_python_scalar(value):
        return value
    if isinstance(value, DeviceArray):
        return device_spec(value, name)
    array = values_of(value, name)
    return (ScalarSpec if isinstance(value, np.generic) else Spec)(array.shape, array.dtype)


def _scalar(value: Any, name: str, example: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray) and not value.ndim and value.dtype.kind in "biuf":
        value = value.item()
    order = [bool, int, float]
    kind = next(kind for kind in order if isinstance(example, kind))
    if not isinstance(value, tuple(order[: order.index(kind) + 1])):
        got = repr(value) if np.isscalar(value) else f"of type {type(value).__name__}"
        raise DTypeError(
            f"{name} was fused as a Python {kind.__name__}, but is now {got}. Call cf.fuse again "
            "with an argument of this kind."
        )
    return kind(value)


def _tensor(value: Any, name: str, spec: Spec) -> Any:
    is_plain = type(value) is np.ndarray and value.ndim  # The usual case, which is kept quick.
    if is_plain and value.shape == spec.shape and value.dtype == spec.dtype:
        return value
    if isinstance(value, Spec):
        raise DTypeError(f"{name} is a cf.Spec, which has no values to run on. Pass an array.")
    array = value if isinstance(value, DeviceArray) else values_of(value, name)
    if array.shape != spec.shape:
        raise ShapeError(
            f"{name} has shape {array.shape}, but the program was fused for {spec.shape}. Sizes "
            "are built into the kernel, so call cf.fuse again with this array."
        )
    if array.dtype != spec.dtype:
        raise DTypeError(
            f"{name} is {array.dtype}, but the program was fused for {spec.dtype}. Pass "
            f"np.asarray({name}, np.{spec.dtype}), or call cf.fuse again with this array."
        )
    return array[()] if isinstance(spec, ScalarSpec) and isinstance(array, np.ndarray) else array


def by_name(
    parameters: Mapping[str, Argument], args: Sequence[Any], named: Mapping[str, Any]
) -> dict[str, Any]:
    if not named and len(args) == len(parameters):
        return dict(zip(parameters, args, strict=True))
    rest = list(parameters)[len(args) :]
    # A parameter with a name of ours, such as `out`, has had underscores added.
    given = {name.rstrip("_"): name for name in rest if name not in named}
    named = {n if n in parameters else given.get(n, n): value for n, value in named.items()}
    if len(args) > len(parameters) or named.keys() != set(rest):
        raise DTypeError(
            f"The program takes ({', '.join(parameters)}), but got {len(args)} by position and "
            f"{', '.join(named) or 'none'} by name."
        )
    return dict(zip(parameters, [*args, *(named[name] for name in rest)], strict=True))


def bind(parameters: Mapping[str, Argument], given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments, checked against those that the program was fused for."""
    return {
        name: _tensor(value, name, fused)
        if isinstance(fused, Spec)
        else _scalar(value, name, fused)
        for (name, fused), value in zip(parameters.items(), given.values(), strict=True)
    }


def device_arrays(arguments: Mapping[str, Any]) -> dict[str, DeviceArray]:
    found = {name: x for name, x in arguments.items() if isinstance(x, DeviceArray)}
    if len({array.context for array in found.values()}) > 1:
        raise DeviceError(f"{', '.join(found)} are in different OpenCL contexts. Make them in one.")
    return found


def _queue(array: Any) -> cl.CommandQueue:
    queue: cl.CommandQueue = array.queue or cl.CommandQueue(array.context)
    return queue


def device_of(array: DeviceArray) -> cl.Device:
    return _queue(array).device


def wait_for(array: DeviceArray) -> None:
    """Our queue knows nothing of the work on the array's own."""
    array.finish()
    if array.queue:
        array.queue.finish()


def _fetched(array: DeviceArray, name: str) -> Array:
    spec = device_spec(array, name)
    flat = np.empty(span_of(spec), spec.dtype)
    if flat.size:
        wait_for(array)
        source: Any = array.base_data
        # Shared virtual memory is copied whole, unless it is told how much.
        amount = {"byte_count": flat.nbytes} if isinstance(source, cl.SVMPointer) else {}
        cl.enqueue_copy(_queue(array), flat, source, **amount)  # type: ignore[call-overload]
    return view_of(flat, spec)


def in_fused_layout(
    arguments: Mapping[str, Any], parameters: Mapping[str, Argument]
) -> dict[str, Any]:
    """Strides are built into a kernel, so an array on the device with others takes a copy."""

    def fits(name: str, array: DeviceArray) -> bool:
        fused = parameters[name]
        assert isinstance(fused, Spec)
        if array.strides == fused.strides and array.offset == fused.offset:
            return True
        return is_dense(device_spec(array, name)) and is_dense(fused)

    return {
        name: _fetched(x, name) if isinstance(x, DeviceArray) and not fits(name, x) else x
        for name, x in arguments.items()
    }


def fetched(value: Any) -> Any:
    """The value itself, unless it is an array on the device."""
    return _fetched(value, "An argument") if isinstance(value, DeviceArray) else value


def on_host(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {n: _fetched(x, n) if isinstance(x, DeviceArray) else x for n, x in arguments.items()}
