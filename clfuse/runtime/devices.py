"""Finding and choosing devices, and building source for them."""

import copyreg
import functools
import os
import sys
from typing import Any

import pyopencl as cl

from clfuse.core.errors import DeviceError
from clfuse.core.target import Target
from clfuse.runtime import quirks

Device = cl.Device

INSTALL_HINT = (
    "Install your GPU's OpenCL driver, or PoCL to run on the CPU: `conda install -c conda-forge "
    "pyopencl pocl`, or `apt install pocl-opencl-icd` on Debian and Ubuntu. `clfuse doctor` "
    "shows what works."
)


def _devices_of(platform: cl.Platform) -> list[Device]:
    try:
        return list(platform.get_devices())
    except cl.Error:
        return []


@functools.cache
def _listed() -> tuple[tuple[cl.Platform, tuple[Device, ...]], ...]:
    quirks.pin_threads()
    quirks.keep_loaded_values()
    quirks.find_a_cache()
    try:
        return tuple((platform, tuple(_devices_of(platform))) for platform in cl.get_platforms())
    except cl.Error:  # With no driver, OpenCL raises rather than list nothing.
        return ()


def devices() -> list[Device]:
    """Every OpenCL device, in order of preference: GPUs, CPUs, accelerators, simulators."""
    found = [device for _, own in _listed() for device in own]
    return sorted(found, key=quirks.rank)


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
    return next(filter(quirks.can_build, devices()), None)


def twin_number(device: Device) -> int:
    """Its place among the devices with the same description, as in a machine with several GPUs."""
    twins = [each for each in devices() if describe(each) == describe(device)]
    return twins.index(device) if device in twins else 0


def named(name: str, twin: int) -> Device:
    """The device that another process knows by this name and `twin_number`."""
    found = [device for device in devices() if name.lower() in describe(device).lower()]
    if twin >= len(found):
        raise _no_such(f"device is {name!r}")
    return found[twin]


def _by_name(device: Device) -> tuple[Any, ...]:
    return named, (describe(device), twin_number(device))


copyreg.pickle(Device, _by_name)  # Options and results hold their device.


def require(device: Device | None, was_chosen: bool) -> Device:
    """The device to run on, now that something must run."""
    if device is None:
        raise DeviceError(f"There is no working OpenCL device to run on. {INSTALL_HINT}")
    if quirks.kind_of(device) == "simulator" and not was_chosen:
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
    kind = quirks.kind_of(device)
    return Target(
        name=device.name.strip(),
        kind=kind,
        compute_units=device.max_compute_units,
        vector_bytes=4 * max(device.native_vector_width_float, 4) if kind == "cpu" else 16,
        max_work_group=min(device.max_work_group_size, *device.max_work_item_sizes[:2]),
        local_bytes=device.local_mem_size,
        max_buffer_bytes=device.max_mem_alloc_size,
        keeps_denormals=bool(device.single_fp_config & cl.device_fp_config.DENORM),
        has_float64="cl_khr_fp64" in device.extensions,
        has_float16=quirks.computes_in_half(device),
        has_int64=device.profile == "FULL_PROFILE" or "cles_khr_int64" in device.extensions,
        has_fma=kind == "simulator" or bool(device.single_fp_config & cl.device_fp_config.FMA),
        has_mma=quirks.has_mma(device),
        unreported_local_bytes=quirks.unreported_local_bytes(device),
        group_stack_bytes=quirks.group_stack_bytes(device),
        **quirks.target_fields(device),
    )


def build(context: cl.Context, device: Device, source: str, options: tuple[str, ...]) -> cl.Program:
    with quirks.quiet_build():
        flags = [*quirks.build_options(device), *options]
        program = cl.Program(context, quirks.prelude(device) + source)
        # Drivers keep caches of their own; pyopencl's would only add locks and files.
        program.build(flags, [device], cache_dir=False)  # type: ignore[arg-type]
        return program
