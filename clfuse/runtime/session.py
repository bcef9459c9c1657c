"""A context and queue on one device, with each kernel built once."""

from __future__ import annotations

import functools
import math
import operator
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import pyopencl as cl

from clfuse.core.errors import BuildError, DeviceError, KernelLimitError
from clfuse.core.layout import Array, Spec, span_of
from clfuse.runtime import devices, quirks
from clfuse.runtime.job import Call

Buffer = cl.Buffer

_HUGE_PAGE = 2**21

# Drivers name the source file as they please, and PoCL puts "error:" before the place.
_ERROR = re.compile(
    r"^(?=.*error)(?:.*?error: )??[^\n]*?:(\d+):(\d+)(?: <[^>]*>)?: (?:fatal )?(?:error: )?(.*)$",
    re.M,
)


def explain_build_log(source: str, log: str) -> str:
    """The first few errors, each with its line and a caret."""
    lines, found = source.splitlines(), []
    for number, column, message in dict.fromkeys(_ERROR.findall(log)):
        if 0 < int(number) <= len(lines):
            text = lines[int(number) - 1]
            indent = re.sub(r"[^\t]", " ", text.encode()[: int(column) - 1].decode(errors="ignore"))
            found.append(f"line {number}: {message}\n    {text}\n    {indent}^")
    return "The kernel does not build.\n" + ("\n".join(found[:5]) or log.strip())


def _local_memory(spec: Spec) -> Any:
    return cl.LocalMemory(span_of(spec) * spec.dtype.itemsize)


class Session:
    def __init__(self, device: cl.Device, context: cl.Context) -> None:
        quirks.find_a_cache()  # The user may have found the device without us.
        self.device, self.context = device, context
        self.queue = cl.CommandQueue(context, device)
        self.shares_memory = devices.target_of(device).kind == "cpu"
        self.on_launch: Callable[[cl.Event], object] = lambda event: None
        # A kernel holds its arguments, so setting them and launching must not be interleaved.
        self._launching = threading.Lock()
        # The bound keeps a long session of distinct kernels within the system's limit on mappings.
        self.kernel = functools.lru_cache(4096)(self._build)
        self._checked = functools.lru_cache(4096)(self._check_limits)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Explain the driver's errors, and let no kernel outlive the host memory that it uses."""
        try:
            try:
                yield
            finally:
                self.finish()
        except cl.Error as error:
            raise DeviceError(
                f"{devices.describe(self.device)} could not run the kernel: {error}. If it is "
                "short of resources, use a smaller tile, work_group or tensor."
            ) from None

    def _build(self, source: str, name: str, options: tuple[str, ...]) -> cl.Kernel:
        try:
            program = devices.build(self.context, self.device, source, options)
        except cl.Error as error:
            failure = BuildError(explain_build_log(source, str(error)))
            places = dict.fromkeys(_ERROR.findall(str(error)))
            failure.places = tuple((int(line), int(column), text) for line, column, text in places)
            raise failure from None
        names = [found for found in program.kernel_names.split(";") if found]
        if name not in names and len(names) != 1:
            raise BuildError(
                f"The source must define the kernel {name}, but has {names or 'none'}."
            )
        return cl.Kernel(program, name if name in names else names[0])

    def _check_limits(self, kernel: cl.Kernel, title: str, sizes: tuple[int, ...]) -> None:
        """What only the compiler knows, such as how many of its work-items the registers hold."""
        info, name = cl.kernel_work_group_info, self.device.name.strip()
        most, local_bytes, required = (
            cast(Any, kernel.get_work_group_info(what, self.device))
            for what in (info.WORK_GROUP_SIZE, info.LOCAL_MEM_SIZE, info.COMPILE_WORK_GROUP_SIZE)
        )
        if any(required) and tuple(required) != (*sizes, 1, 1)[:3]:
            raise BuildError(
                f"{title} has reqd_work_group_size{tuple(required)}, but is launched with local "
                f"size {sizes}. Make the two agree, or remove the attribute."
            )
        is_binding = not quirks.understates_limits(self.device)
        if is_binding and math.prod(sizes) > most:
            raise KernelLimitError(
                f"{title} has {math.prod(sizes)} work-items in a group, but {name} can run only "
                f"{most} of this kernel's. Choose a smaller work_group or tile."
            )
        if any(map(operator.gt, sizes, allowed := self.device.max_work_item_sizes)):
            raise KernelLimitError(
                f"{title} has local size {sizes}, but {name} allows {tuple(allowed)} along "
                "each dimension. Choose a smaller work_group."
            )
        if is_binding and local_bytes > self.device.local_mem_size:
            raise KernelLimitError(
                f"{title} takes {local_bytes:,} bytes of local memory, but {name} has "
                f"{self.device.local_mem_size:,}. Make its local arrays smaller."
            )

    def launch(self, call: Call, arguments: Sequence[Any]) -> None:
        if 0 in call.global_size:
            return
        kernel = self.kernel(call.source, call.name, call.options)
        if call.is_text and kernel.num_args != len(arguments):
            raise BuildError(
                f"The kernel takes {kernel.num_args} arguments, but is launched with "
                f"{len(arguments)}: {', '.join(a.name for a in call.arguments)}. Keep its "
                "parameters."
            )
        self._checked(kernel, call.name, call.local_size)
        with self._launching:
            for place, argument in enumerate(arguments):
                is_local = isinstance(argument, Spec)
                kernel.set_arg(place, _local_memory(argument) if is_local else argument)
            sizes = call.global_size, call.local_size
            self.on_launch(cl.enqueue_nd_range_kernel(self.queue, kernel, *sizes))

    def empty(self, size: int) -> Buffer:
        if self.shares_memory and size >= 2 * _HUGE_PAGE:
            # NumPy asks for huge pages and the driver does not, which costs streaming a tenth.
            memory = np.empty(size + _HUGE_PAGE, np.uint8)
            return self.lend(memory[-memory.ctypes.data % _HUGE_PAGE :][:size], writable=True)
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, max(size, 1))

    def filled(self, size: int, byte: int) -> Buffer:
        buffer = self.empty(size)
        cl.enqueue_fill_buffer(self.queue, buffer, np.array([byte], np.uint8), 0, max(size, 1))
        return buffer

    def upload(self, flat: Array) -> Buffer:
        # Not COPY_HOST_PTR, with which a GPU's driver makes a second copy on the host.
        buffer = self.empty(flat.nbytes)
        if flat.size:
            cl.enqueue_copy(self.queue, buffer, flat)
        return buffer

    def lend(self, flat: Array, writable: bool) -> Buffer:
        """A buffer for a host array: on a CPU, the array's own memory."""
        if not self.shares_memory or not flat.size:
            return self.empty(flat.nbytes) if writable else self.upload(flat)
        access = cl.mem_flags.READ_WRITE if writable else cl.mem_flags.READ_ONLY
        return cl.Buffer(self.context, access | cl.mem_flags.USE_HOST_PTR, hostbuf=flat)

    def download(self, flat: Array, buffer: Buffer) -> Array:
        """Wait for the kernels, and read. From a lent buffer, the driver has nothing to copy."""
        if flat.size:
            cl.enqueue_copy(self.queue, flat, buffer)
        return flat

    def finish(self) -> None:
        self.queue.finish()


@functools.cache
def _own_context(device: cl.Device) -> cl.Context:
    return cl.Context([device])


@functools.lru_cache(16)
def _session(device: cl.Device, context: cl.Context) -> Session:
    return Session(device, context)


def session_on(device: cl.Device, context: cl.Context | None = None) -> Session:
    try:
        return _session(device, context or _own_context(device))
    except cl.Error as error:
        raise DeviceError(f"{devices.describe(device)} cannot be opened: {error}") from None
