"""A job's launches with its constants and temporaries bound, so that a run sets only the rest."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pyopencl as cl

from clfuse.core.layout import Array, bytes_of
from clfuse.runtime.job import Call, Job, flat_array
from clfuse.runtime.session import Session


class _Launch(NamedTuple):
    kernel: cl.Kernel
    # The place and name of each argument that a run gives.
    buffers: tuple[tuple[int, str], ...]
    scalars: tuple[tuple[int, str], ...]
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]


def follow(queue: cl.CommandQueue, earlier: cl.CommandQueue) -> None:
    """What `queue` gets from now on waits for all that `earlier` has. The host does not wait."""
    marker = cl.enqueue_marker(earlier)
    earlier.flush()
    cl.enqueue_barrier(queue, wait_for=[marker])


class BoundJob:
    """Its kernels hold their arguments, and its runs share temporaries: use it in one thread."""

    def __init__(self, session: Session, job: Job, constants: Mapping[str, Array]) -> None:
        self._session, self.queue = session, session.queue
        storage = job.storage
        once = [call for place, call in enumerate(job.calls) if place in storage.once]
        always = [call for place, call in enumerate(job.calls) if place not in storage.once]
        session.builds.together(job.calls)
        with session.working():
            shared = [session.filled(size, 0) for size in storage.sizes]
            held: dict[str, Any] = dict(job.numbers)
            held |= {name: shared[number] for name, number in storage.buffer_of.items()}
            for name in {a.buffer for call in once for a in call.arguments if a.kind == "out"}:
                held[name] = session.filled(bytes_of(job.tensors[name]), 0)
            for name, value in constants.items():
                held[name] = session.upload(flat_array(value, job.tensors[name]))
            for call in once:
                session.launch(call, [held[a.buffer] for a in call.arguments])
        # A constant that only its packing read is let go.
        used = {a.buffer for call in always for a in call.arguments}
        self._held = {name: held[name] for name in used & held.keys()}
        self._unrun = [call for call in always if 0 not in call.global_size]
        self._launches = list(map(self._bind, self._unrun))
        self._scalars = {name for launch in self._launches for _, name in launch.scalars}
        self._scalar_bits: list[bytes] = []

    def _bind(self, call: Call) -> _Launch:
        program, shared, numbers = self._session.kernel_for(call, len(call.arguments))
        kernel, buffers, scalars = cl.Kernel(program, shared.function_name), [], []
        for place, argument in enumerate(call.arguments):
            if argument.buffer in self._held:
                kernel.set_arg(place, self._held[argument.buffer])
            elif argument.kind == "scalar":
                scalars.append((place, argument.buffer))
            else:
                buffers.append((place, argument.buffer))
        for place, number in enumerate(numbers, start=len(call.arguments)):
            kernel.set_arg(place, number)
        return _Launch(kernel, tuple(buffers), tuple(scalars), call.global_size, call.local_size)

    def _set_scalars(self, given: Mapping[str, Any]) -> None:
        """Only if they have changed: pyopencl sets one a hundred times slower than a buffer."""
        bits = [given[name].tobytes() for name in self._scalars]
        if bits != self._scalar_bits:
            self._scalar_bits = []  # An interrupt may leave only some of them set.
            for launch in self._launches:
                for place, name in launch.scalars:
                    launch.kernel.set_arg(place, given[name])
            self._scalar_bits = bits

    def run(self, queue: cl.CommandQueue, given: Mapping[str, Any]) -> cl.Event | None:
        """Enqueue every launch, and give the last one's event."""
        if queue is not self.queue and queue != self.queue:
            follow(queue, self.queue)  # The last run may still be using the temporaries.
        self.queue, event = queue, None
        self._set_scalars(given)
        if not self._unrun:
            return self._enqueue(self._launches, given)
        with self._session.builds.starting(queue, self._unrun) as launched:
            for call, launch in zip(self._unrun, self._launches, strict=True):
                event = self._enqueue([launch], given)
                launched(call)
        self._unrun = []
        return event

    def _enqueue(self, launches: list[_Launch], given: Mapping[str, Any]) -> cl.Event | None:
        queue, event = self.queue, None
        enqueue, on_launch = cl.enqueue_nd_range_kernel, self._session.on_launch
        for kernel, buffers, _, global_size, local_size in launches:
            for place, name in buffers:
                kernel.set_arg(place, given[name])
            on_launch(event := enqueue(queue, kernel, global_size, local_size))
        return event
