"""Runs that nobody waits for, whose results stay on the device."""

import contextlib
import copy
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.tools

from clfuse.core.layout import Array, Spec, bytes_of
from clfuse.runtime.arguments import DeviceArray
from clfuse.runtime.bound import BoundJob, follow
from clfuse.runtime.job import Job, flat_array
from clfuse.runtime.session import Session

# For each result, how many buffers that the user has let go are kept for later runs.
_MOST_SPARE = 4
# Waiting runs hold memory: their copies of host arrays, and commands, which are counted generously.
# So the host stays less than twice this far ahead of the device.
_AHEAD_BYTES, _RUN_BYTES = 2**28, 2**18


def queue_for(session: Session, arrays: Iterable[DeviceArray]) -> cl.CommandQueue:
    """The first of the arrays' queues that can serve: there, the user's own work stays in order."""
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    for queue in (array.queue for array in arrays):
        if queue is session.queue or (
            queue and queue.device == session.device and not queue.properties & unordered
        ):
            return queue
    return session.queue


def uploaded(session: Session, queue: cl.CommandQueue, array: Array) -> DeviceArray:
    with session.explaining():
        return pyopencl.array.to_device(queue, np.require(array, requirements="C"))


class _Results:
    """Makes the results for one queue. A buffer is used again once no array refers to it.

    A GPU's driver takes longer to allocate and free one than most kernels take to run.
    """

    def __init__(self, queue: cl.CommandQueue, specs: Mapping[str, Spec]) -> None:
        self.queue = queue
        self._pool = pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(queue))
        weakref.finalize(self, self._pool.stop_holding)
        self._sizes = {name: max(bytes_of(spec), 1) for name, spec in specs.items()}
        # Copying an array without data takes a tenth of the time that making one does.
        self._blanks = {
            name: DeviceArray(queue, s.shape, s.dtype, data=(), offset=s.offset, strides=s.strides)
            for name, s in specs.items()
        }

    def buffers(self) -> dict[str, Any]:
        found = {name: self._pool.allocate(size) for name, size in self._sizes.items()}
        if self._pool.held_blocks > _MOST_SPARE * len(found):
            self._pool.free_held()
        return found

    def arrays(self, buffers: Mapping[str, Any], stored: cl.Event) -> dict[str, DeviceArray]:
        found = {name: copy.copy(blank) for name, blank in self._blanks.items()}
        for name, array in found.items():
            array.base_data, array.events = buffers[name], [stored]
        return found


def _finish(bound: BoundJob) -> None:
    with contextlib.suppress(cl.Error):
        bound.queue.finish()


class Resident:
    """Like the job that it runs, it is for one thread at a time."""

    def __init__(self, session: Session, job: Job, bound: BoundJob) -> None:
        self._session, self._job, self._bound = session, job, bound
        self._results: _Results | None = None
        self._ahead = 0
        self._milestone: cl.Event | None = None
        # On a CPU the temporaries are NumPy's memory, and no kernel may outlive it, or Python.
        weakref.finalize(self, _finish, bound)

    def _copied(self, flat: Array) -> cl.Buffer:
        """The user may change the array at once, and a copy in the queue would have to wait."""
        if not flat.size:
            return self._session.empty(0)
        self._ahead += flat.nbytes
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self._session.context, flags, hostbuf=flat)

    def _keep_pace(self, event: cl.Event) -> None:
        self._ahead += _RUN_BYTES
        if self._ahead > _AHEAD_BYTES:
            if self._milestone:
                self._milestone.wait()
            self._ahead, self._milestone = 0, event

    def run(self, inputs: Mapping[str, Any], arrays: Iterable[DeviceArray]) -> dict[str, Any]:
        """`arrays` are the arguments that were on the device, and choose the queue."""
        queue, specs = queue_for(self._session, arrays), self._job.tensors
        if self._results is None or self._results.queue != queue:
            self._results = _Results(queue, {name: specs[name] for name in self._job.results})
        given, others, events = self._results.buffers(), set(), []
        for name, value in inputs.items():
            if isinstance(value, DeviceArray):
                given[name] = value.base_data or self._session.empty(0)
                events += [event for event in value.events if event.command_queue != queue]
                if value.queue and value.queue != queue:
                    others.add(value.queue)
            elif name in specs:
                given[name] = self._copied(flat_array(value, specs[name]))
            else:
                given[name] = value
        if events:
            cl.enqueue_barrier(queue, wait_for=events)
        for other in others:
            follow(queue, other)
        stored = self._bound.run(queue, given) or cl.enqueue_marker(queue)
        for other in others:  # What the user does there next may overwrite an argument.
            follow(other, queue)
        queue.flush()
        self._keep_pace(stored)
        return self._results.arrays(given, stored)
