"""Finding and choosing devices, and what is peculiar to each driver."""

import functools
import os
import sys
import warnings
from typing import Any

import pyopencl as cl

from clfuse.core.errors import DeviceError
from clfuse.core.target import Target

Device = cl.Device

INSTALL_HINT = (
    "Install your GPU's OpenCL driver, or PoCL to run on the CPU: `conda install -c conda-forge "
    "pyopencl pocl`, or `apt install pocl-opencl-icd` on Debian and Ubuntu. `clfuse doctor` "
    "shows what works."
)


def _kind(device: Device) -> str:
    if "oclgrind" in device.platform.name.lower():  # It claims to be every type at once.
        return "simulator"
    return "cpu" if device.type & cl.device_type.CPU else "gpu"


def _is_nvidia(device: Device) -> bool:
    return "nvidia" in device.platform.name.lower()


@functools.cache
def _can_build(device: Device) -> bool:
    """PoCL 3.0's wheel lists a device, and then fails every build on a CPU newer than itself."""
    if "PoCL 3.0" not in device.platform.version:
        return True
    try:
        cl.Program(cl.Context([device]), "__kernel void probe() {}").build()
    except cl.Error:
        return False
    return True


def _devices_of(platform: cl.Platform) -> list[Device]:
    try:
        return list(platform.get_devices())
    except cl.Error:
        return []


@functools.cache
def _listed() -> tuple[tuple[cl.Platform, tuple[Device, ...]], ...]:
    # Unpinned, PoCL's threads often wake on one core. It pins them to cores 0, 1, ..., which is
    # only right if the process may use them all.
    if sys.platform == "linux" and len(os.sched_getaffinity(0)) == os.cpu_count():
        os.environ.setdefault("POCL_AFFINITY", "1")
    try:
        return tuple((platform, tuple(_devices_of(platform))) for platform in cl.get_platforms())
    except cl.Error:  # With no driver, OpenCL raises rather than list nothing.
        return ()


def devices() -> list[Device]:
    """Every OpenCL device, in order of preference: GPUs, then CPUs, then simulators."""
    found = [device for _, own in _listed() for device in own]
    return sorted(found, key=lambda device: ("gpu", "cpu", "simulator").index(_kind(device)))


def describe(device: Device) -> str:
    return f"{device.name.strip()} ({device.platform.name.strip()})"


def _no_such(what: str) -> DeviceError:
    if not devices():
        return DeviceError(f"{what}, but there is no OpenCL device at all. {INSTALL_HINT}")
    names = "; ".join(map(describe, devices()))
    return DeviceError(f"{what}, which matches no device. Use part of one of these names: {names}.")


def choose(wanted: Any) -> Device | None:
    """The device that the `device` option means; None if it is unset and there is no driver."""
    if isinstance(wanted, cl.Device):
        return wanted
    if wanted is not None:
        for device in devices():
            names = f"{describe(device)} {device.platform.version}".lower()
            if isinstance(wanted, str) and wanted.lower() in names:
                return device
        raise _no_such(f"device is {wanted!r}")
    if (setting := os.environ.get("PYOPENCL_CTX")) and devices():
        try:
            return cl.choose_devices(interactive=False, answers=setting.split(":"))[0]
        except (cl.Error, RuntimeError, IndexError):
            raise _no_such(f"PYOPENCL_CTX is {setting!r}") from None
    return next(filter(_can_build, devices()), None)


def require(device: Device | None, was_chosen: bool) -> Device:
    """The device to run on, now that something must run."""
    if device is None:
        raise DeviceError(f"There is no working OpenCL device to run on. {INSTALL_HINT}")
    if _kind(device) == "simulator" and not was_chosen:
        _say_simulated()
    return device


@functools.cache
def _say_simulated() -> None:
    print(
        "clfuse is using Oclgrind, a simulator: results are right, but thousands of times slower "
        f"than on a real device. {INSTALL_HINT}",
        file=sys.stderr,
    )


@functools.cache
def target_of(device: Device | None) -> Target:
    if device is None:
        return Target()
    kind = _kind(device)
    return Target(
        name=device.name.strip(),
        kind=kind,
        compute_units=device.max_compute_units,
        vector_bytes=4 * max(device.native_vector_width_float, 4) if kind == "cpu" else 16,
        max_work_group=min(device.max_work_group_size, *device.max_work_item_sizes[:2]),
        local_bytes=device.local_mem_size,
        max_buffer_bytes=device.max_mem_alloc_size,
        has_float64="cl_khr_fp64" in device.extensions,
        casts_for_wide_access=_is_nvidia(device),
        needs_branch_before_loop=kind == "cpu",
    )


def build_options(device: Device | None) -> list[str]:
    if device and _kind(device) == "simulator":
        # Oclgrind misreads the vectors of single bits that its optimiser makes of comparisons.
        return ["-cl-opt-disable"]
    if device and device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        # Unasked, some drivers divide approximately, and floor(x / y) then differs from NumPy's.
        return ["-cl-fp32-correctly-rounded-divide-sqrt"]
    return []


def _prelude(device: Device) -> str:
    """PoCL rounds a vector in pairs of lanes, which splits the whole chain around it likewise."""
    if "Portable Computing Language" not in device.platform.name or _kind(device) != "cpu":
        return ""
    swaps = (
        f"#if __has_builtin(__builtin_elementwise_{name})\n#undef {name}\n"
        f"#define {name}(x) __builtin_elementwise_{name}(x)\n#endif\n"
        for name in ("floor", "ceil", "trunc", "rint")
    )
    return "".join(swaps) + "#line 1\n"


def build(context: cl.Context, device: Device, source: str, options: tuple[str, ...]) -> cl.Program:
    with warnings.catch_warnings():
        # Intel's driver has something to say about every build.
        warnings.simplefilter("ignore", cl.CompilerWarning)
        # Without -w, PoCL writes a count of warnings to the terminal.
        flags = [*build_options(device), "-w", *options]
        program = cl.Program(context, _prelude(device) + source)
        # Drivers keep caches of their own; pyopencl's would only add locks and files.
        program.build(flags, [device], cache_dir=False)  # type: ignore[arg-type]
        return program
