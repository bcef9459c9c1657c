"""Every workaround for a driver, once, with its reason.

Those that change generated code reach the layers above only as fields of `Target`.
"""

import atexit
import functools
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum
from typing import Any

import pyopencl as cl


class Driver(Enum):
    """Each value is part of the platform's name."""

    POCL = "portable computing language"
    NVIDIA = "nvidia"
    OCLGRIND = "oclgrind"
    INTEL = "intel"
    RUSTICL = "rusticl"


def driver_of(device: cl.Device) -> Driver | None:
    name = device.platform.name.lower()
    return next((driver for driver in Driver if driver.value in name), None)


def kind_of(device: cl.Device) -> str:
    if driver_of(device) is Driver.OCLGRIND:  # It claims to be every type at once.
        return "simulator"
    return "cpu" if device.type & cl.device_type.CPU else "gpu"


def rank(device: cl.Device) -> int:
    """The lowest is taken by default. An accelerator may be an FPGA, or only an emulator of one."""
    if driver_of(device) is Driver.OCLGRIND:
        return 3
    return 1 if device.type & cl.device_type.CPU else 0 if device.type & cl.device_type.GPU else 2


@dataclass(frozen=True)
class Quirk:
    """A driver's fault that generated code steers round."""

    driver: Driver
    reason: str
    fields: Mapping[str, Any]  # of Target
    # A harmless cure for a wrong result is on for every driver, and in the default Target: source
    # gets exported to other machines, and a class should read the same text on each of its own.
    everywhere: bool = False


_SLOW_IN_POCL = "exp expm1 log log1p tanh erf erfc sin cos pow log_double pow_double"

# Where two set one field, the later wins.
QUIRKS = (
    Quirk(
        Driver.POCL,
        "In sin, cos and tan of a float vector, one huge angle spoils the lanes with small ones.",
        {"separates_huge_angles": True},
        everywhere=True,
    ),
    Quirk(
        Driver.POCL,
        "A vload_half or vstore_half of over 4 lanes takes its address for aligned, and crashes.",
        {"max_half_lanes": 4},
        everywhere=True,
    ),
    Quirk(
        Driver.POCL,
        "A signed integer converted to a wider unsigned one, and on to float, loses its sign bits.",
        {"extends_sign_by_hand": True},
        everywhere=True,
    ),
    Quirk(
        Driver.POCL,
        "Where it can foresee that exp or tanh of a float2 is given NaN, it drops the store.",
        {"hides_nans": True},
    ),
    Quirk(
        Driver.NVIDIA,
        "With 64 bits on either side, a saturating conversion does not turn NaN into 0.",
        {"zeroes_nan_from_bytes": 8},
        everywhere=True,
    ),
    Quirk(
        Driver.INTEL,
        "A saturating conversion to uint turns NaN into 2³¹.",
        {"zeroes_nan_from_bytes": 4},
    ),
    Quirk(
        Driver.RUSTICL,
        "A saturating conversion turns NaN into a signed type's lowest value, or a uint of 2³¹.",
        {"zeroes_nan_from_bytes": 1},
    ),
    Quirk(
        Driver.RUSTICL,
        "An int converted to long is never less than a constant. So a mask, converted to choose "
        "between 64-bit lanes, is never set.",
        {"widens_int32_by_hand": True},
    ),
    Quirk(
        Driver.RUSTICL,
        "With a constant zero, x * 0 is 0 even for NaN and infinity, and -0 + 0 is -0.",
        {"hides_float_zeros": True},
    ),
    Quirk(
        Driver.RUSTICL,
        "The maximum of zero and a char converted to float crashes the launch.",
        {"converts_int8_through_int32": True},
    ),
    Quirk(
        Driver.RUSTICL,
        "It compiles sin and cos afresh for each lane, so PoCL's cure would double a slow build.",
        {"separates_huge_angles": False},
    ),
    Quirk(
        Driver.POCL,
        "Where no branch comes before a loop, a group's items run it in lockstep, and so spill "
        "every accumulator at every step.",
        {"needs_branch_before_loop": True},
    ),
    Quirk(
        Driver.POCL,
        "These take two to ten times as long as a polynomial that is as accurate as OpenCL asks.",
        {"slow_functions": frozenset(_SLOW_IN_POCL.split())},
    ),
    Quirk(
        Driver.POCL,
        "vloadN and vstoreN are split into scalar accesses, which are not always joined again.",
        {"casts_at_any_address": True},
    ),
    Quirk(
        Driver.POCL,
        "A sum of ints in an index is worked out and widened for each load, which can halve the "
        "speed of a loop. Terms added to a pointer are folded into the address.",
        {"adds_to_pointers": True},
    ),
    Quirk(
        Driver.NVIDIA,
        "vloadN and vstoreN are split into scalar accesses; only a pointer cast is really wide.",
        {"casts_for_wide_access": True},
    ),
    Quirk(
        Driver.NVIDIA,
        "Its erfc is fast near zero only. Over a wider range of values, GELU takes nearly twice "
        "as long as with a polynomial that has no branch.",
        {"slow_functions": frozenset(["erfc"])},
    ),
)


def _has_quirks_of(driver: Driver, device: cl.Device) -> bool:
    """PoCL and Intel can drive GPUs too, but their quirks are those of their code for CPUs."""
    is_for_cpus = driver in (Driver.POCL, Driver.INTEL)
    return driver_of(device) is driver and (not is_for_cpus or kind_of(device) == "cpu")


def target_fields(device: cl.Device) -> dict[str, Any]:
    """The fields of `Target` that switch on this device's workarounds."""
    return {
        name: value
        for quirk in QUIRKS
        if quirk.everywhere or _has_quirks_of(quirk.driver, device)
        for name, value in quirk.fields.items()
    }


def group_stack_bytes(device: cl.Device) -> int | None:
    """PoCL runs a whole work-group on one thread's stack, and crashes if that overflows.

    It reports no private memory for any kernel. Its threads have the C library's default stack.
    """
    if sys.platform != "linux" or not _has_quirks_of(Driver.POCL, device):
        return None
    import resource  # Windows has none.

    limit, _ = resource.getrlimit(resource.RLIMIT_STACK)
    return 2**21 if limit == resource.RLIM_INFINITY else limit


def _capability(device: cl.Device) -> tuple[int, int]:
    """NVIDIA's compute capability; zeros under any other driver."""
    if driver_of(device) is not Driver.NVIDIA:
        return 0, 0
    return device.compute_capability_major_nv, device.compute_capability_minor_nv


def has_mma(device: cl.Device) -> bool:
    """mma.m16n8k16 and cp.async came with compute capability 8.0."""
    return _capability(device) >= (8, 0)


def unreported_local_bytes(device: cl.Device) -> int:
    """An H100 reports 48 KiB, and runs a kernel with 200 KB. Other generations are untried."""
    return max(200_000 - device.local_mem_size, 0) if _capability(device) == (9, 0) else 0


def computes_in_half(device: cl.Device) -> bool:
    """Whether `half` is IEEE's. cl_khr_fp16 also allows truncating, and flushing all below 6e-5.

    Intel's CPU driver keeps denormal halves, though it does not say so.
    """
    if "cl_khr_fp16" not in device.extensions.split():
        return False
    flags = cl.device_fp_config
    needed = flags.ROUND_TO_NEAREST | flags.INF_NAN
    needed |= 0 if _has_quirks_of(Driver.INTEL, device) else flags.DENORM
    return bool(device.half_fp_config & needed == needed)


def understates_limits(device: cl.Device) -> bool:
    """NVIDIA runs kernels past the limits that it reports, such as 48 KiB of local memory.

    It refuses a launch that really does not fit, so it is left to judge. On a CPU, rusticl reports
    groups of 32 for every kernel, and runs any that the device allows.
    """
    driver = driver_of(device)
    return driver is Driver.NVIDIA or (driver is Driver.RUSTICL and kind_of(device) == "cpu")


def tells_of_crash(device: cl.Device, error: cl.Error) -> bool:
    """After a kernel's illegal access, NVIDIA's driver only says that the queue is invalid."""
    return driver_of(device) is Driver.NVIDIA and "INVALID_COMMAND_QUEUE" in str(error)


def has_begun(device: cl.Device, launch: cl.Event) -> bool:
    """Whether the first unfinished launch of a queue is running.

    PoCL compiles a kernel again at its first launch, and only then calls it running. Other drivers
    have built it already, and some never use that status.
    """
    is_running = launch.command_execution_status == cl.command_execution_status.RUNNING
    return is_running or not _has_quirks_of(Driver.POCL, device)


def pin_threads() -> None:
    """Unpinned, PoCL's threads often wake on one core. Call this before drivers are loaded.

    It pins them to cores 0, 1, ..., which is only right if the process may use them all.
    """
    if sys.platform == "linux" and len(os.sched_getaffinity(0)) == os.cpu_count():
        os.environ.setdefault("POCL_AFFINITY", "1")


def keep_loaded_values() -> None:
    """To spare its stack, PoCL 7 repeats a load where its value is used, even past a barrier.

    So `t = sums[i - 1]; barrier; sums[i] += t` adds what a neighbour has just stored (pocl#2269).
    """
    os.environ.setdefault("POCL_PREGION_VALUE_REMAT", "0")


def _is_writable(folder: str) -> bool:
    try:
        os.makedirs(folder, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


@functools.cache
def find_a_cache() -> None:
    """With a cache that they cannot write, PoCL lists no device and pyopencl makes no kernel.

    Call this before drivers are loaded.
    """
    if os.name != "posix":
        return
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for variable, folder in (
        ("XDG_CACHE_HOME", os.path.join(caches, "pytools")),
        ("POCL_CACHE_DIR", os.environ.get("POCL_CACHE_DIR") or os.path.join(caches, "pocl")),
    ):
        if not _is_writable(folder):
            with suppress(OSError):
                os.environ[variable] = spare = tempfile.mkdtemp(prefix="clfuse-cache-")
                atexit.register(shutil.rmtree, spare, ignore_errors=True)


@functools.cache
def can_build(device: cl.Device) -> bool:
    """PoCL 3.0's wheel lists a device, and then fails every build on a CPU newer than itself."""
    if "PoCL 3.0" not in device.platform.version:
        return True
    try:
        cl.Program(cl.Context([device]), "__kernel void probe() {}").build()
    except cl.Error:
        return False
    return True


def build_options(device: cl.Device) -> list[str]:
    options = ["-w"]  # Without it, PoCL writes a count of warnings to the terminal.
    if _has_quirks_of(Driver.OCLGRIND, device):
        # Oclgrind misreads the vectors of single bits that its optimiser makes of comparisons.
        options.append("-cl-opt-disable")
    elif device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        # Unasked, some drivers divide approximately, and floor(x / y) then differs from NumPy's.
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    if _has_quirks_of(Driver.POCL, device):
        # Its cache knows a build by its options, and not by what `keep_loaded_values` has set.
        options.append(
            f"-DPOCL_REPEATS_LOADS={os.environ.get('POCL_PREGION_VALUE_REMAT') != '0':d}"
        )
    if driver_of(device) is Driver.NVIDIA and not has_mma(device):
        options.append("-DNO_PTX")  # Its compiler has no macro for the compute capability.
    return options


def prelude(device: cl.Device) -> str:
    """PoCL rounds a vector in pairs of lanes, which splits the whole chain around it likewise."""
    if not _has_quirks_of(Driver.POCL, device):
        return ""
    swaps = (
        f"#if __has_builtin(__builtin_elementwise_{name})\n#undef {name}\n"
        f"#define {name}(x) __builtin_elementwise_{name}(x)\n#endif\n"
        for name in ("floor", "ceil", "trunc", "rint")
    )
    return "".join(swaps) + "#line 1\n"


@contextmanager
def quiet_build() -> Iterator[None]:
    """Intel's driver has something to say about every build, even a good one."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        yield
