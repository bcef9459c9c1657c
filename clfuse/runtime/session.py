"""A context and queue on one device: its kernels, buffers and launches."""

from __future__ import annotations

import functools
import math
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import pyopencl as cl

from clfuse.core.errors import BuildError, CrashError, DeviceError, KernelLimitError
from clfuse.core.layout import Array, Spec, bytes_of
from clfuse.runtime import devices, quirks
from clfuse.runtime.builds import MOST_KEPT, Builds, Built
from clfuse.runtime.job import Call

Buffer = cl.Buffer

_HUGE_PAGE = 2**21


def as_argument(argument: Any) -> Any:
    """What a kernel takes for an argument. A spec stands for that much local memory."""
    return cl.LocalMemory(bytes_of(argument)) if isinstance(argument, Spec) else argument


class Session:
    def __init__(self, device: cl.Device, context: cl.Context) -> None:
        quirks.find_a_cache()  # The user may have found the device without us.
        self.device, self.context = device, context
        self.queue = cl.CommandQueue(context, device)
        self.shares_memory = devices.target_of(device).kind == "cpu"
        self.on_launch: Callable[[cl.Event], object] = lambda event: None
        # A kernel holds its arguments, so setting them and launching must not be interleaved.
        self._launching = threading.Lock()
        self.builds = Builds(device, context)
        self._checked = functools.lru_cache(MOST_KEPT)(self._check_limits)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Explain the driver's errors."""
        try:
            yield
        except cl.Error as error:
            if quirks.tells_of_crash(self.device, error):
                raise CrashError(
                    f"A kernel crashed on {devices.describe(self.device)}. The usual cause is a "
                    "load or store far outside a buffer."
                ) from None
            raise DeviceError(
                f"{devices.describe(self.device)} could not run the kernel: {error}. If it is "
                "short of resources, use a smaller tile, work_group or tensor."
            ) from None

    @contextmanager
    def working(self) -> Iterator[None]:
        """Explain the driver's errors, and let no kernel outlive the host memory that it uses."""
        with self.explaining():
            try:
                yield
            finally:
                self.finish()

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

    def kernel_for(self, call: Call, arguments: int) -> Built:
        """Built, and known to suit this launch. Other calls share it."""
        built = self.builds.kernel(call)
        kernel = built.kernel
        if call.is_text and kernel.num_args != arguments:
            raise BuildError(
                f"The kernel takes {kernel.num_args} arguments, but is launched with "
                f"{arguments}: {', '.join(a.name for a in call.arguments)}. Keep its parameters."
            )
        self._checked(kernel, call.name, call.local_size)
        return built

    def launch(self, call: Call, arguments: Sequence[Any]) -> None:
        if 0 in call.global_size:
            return
        _, kernel, numbers = self.kernel_for(call, len(arguments))
        with self._launching:
            for place, argument in enumerate([*arguments, *numbers]):
                kernel.set_arg(place, as_argument(argument))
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
