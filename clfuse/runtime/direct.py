"""Run generated kernels at full speed, in this process."""

import functools
import threading
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from clfuse.core.layout import Array, is_dense, span_of, view_of
from clfuse.runtime.arguments import DeviceArray, wait_for
from clfuse.runtime.bound import BoundJob
from clfuse.runtime.job import Job, flat_array
from clfuse.runtime.resident import Resident
from clfuse.runtime.session import Buffer, Session, as_argument


def _lender(session: Session) -> Callable[[Array], Buffer]:
    """Lends inputs to one call. OpenCL leaves two buffers over the same host memory undefined."""
    lent: list[tuple[Array, Buffer]] = []

    def lend(flat: Array) -> Buffer:
        for other, buffer in lent:
            if np.may_share_memory(flat, other):
                is_same = (flat.ctypes.data, flat.nbytes) == (other.ctypes.data, other.nbytes)
                return buffer if is_same else session.upload(flat)
        lent.append((flat, session.lend(flat, writable=False)))
        return lent[-1][1]

    return lend


class Runner:
    """Keeps a job's constants and temporaries on the device from call to call."""

    def __init__(self, session: Session, job: Job, constants: Mapping[str, Array]) -> None:
        self.session, self.job = session, job
        self._constants = constants
        self._lock = threading.Lock()  # Two calls at once would share the temporaries.
        self._spans = {name: span_of(spec) for name, spec in job.tensors.items()}

    @functools.cached_property
    def _bound(self) -> BoundJob:
        return BoundJob(self.session, self.job, self._constants)

    @functools.cached_property
    def _resident(self) -> Resident:
        return Resident(self.session, self.job, self._bound)

    def _given(
        self, inputs: Mapping[str, Any], upload: Callable[[Array], Buffer]
    ) -> dict[str, Any]:
        given = {}
        for name, value in inputs.items():
            if isinstance(value, DeviceArray):
                wait_for(value)
                given[name] = value.base_data or self.session.empty(0)
            elif name not in self.job.tensors or isinstance(value, Buffer):
                given[name] = as_argument(value)
            elif name not in self._constants:
                given[name] = upload(flat_array(value, self.job.tensors[name]))
        return given

    def _results(self, given: Mapping[str, Any], flats: Mapping[str, Array]) -> dict[str, Array]:
        self._bound.run(self.session.queue, given)
        return {
            name: view_of(self.session.download(flat, given[name]), self.job.tensors[name])
            for name, flat in flats.items()
        }

    def __call__(
        self, inputs: Mapping[str, Any], into: Mapping[str, Array] = {}
    ) -> dict[str, Array]:
        """`into` has flat arrays for some dense results, in place of new ones."""
        session, specs = self.session, self.job.tensors
        with self._lock, session.working():
            given = self._given(inputs, _lender(session))
            flats = {}
            for name in self.job.results:
                if is_dense(spec := specs[name]):
                    flats[name] = (
                        into[name] if name in into else np.empty(self._spans[name], spec.dtype)
                    )
                    given[name] = session.lend(flats[name], writable=True)
                else:
                    flats[name] = np.zeros(self._spans[name], spec.dtype)
                    given[name] = session.upload(flats[name])
            return self._results(given, flats)

    def on_device(
        self, inputs: Mapping[str, Any], arrays: Collection[DeviceArray]
    ) -> dict[str, DeviceArray]:
        with self._lock, self.session.explaining():
            return self._resident.run(inputs, arrays)

    def over_poison(self, inputs: Mapping[str, Any], poison: int) -> dict[str, Array]:
        """The results of a run on buffers that began with this byte in every place."""
        session, specs = self.session, self.job.tensors
        with self._lock, session.working():
            flats = {n: np.empty(self._spans[n], specs[n].dtype) for n in self.job.results}
            given = self._given(inputs, session.upload)
            given |= {name: session.filled(flat.nbytes, poison) for name, flat in flats.items()}
            return self._results(given, flats)

    def stopwatch(self, inputs: Mapping[str, Any]) -> Callable[[int], float]:
        """A function that runs the job n times, with its data on the device, for seconds a run."""
        session, specs = self.session, self.job.tensors
        with session.working():
            given = self._given(inputs, session.upload)
            given |= {
                n: session.empty(self._spans[n] * specs[n].dtype.itemsize)
                for n in self.job.results
                if n not in given
            }

        def run(times: int) -> float:
            with self._lock, session.working():
                bound = self._bound
                session.finish()
                start = time.perf_counter()
                for _ in range(times):
                    bound.run(session.queue, given)
                session.finish()
                return (time.perf_counter() - start) / times

        return run


def time_job(session: Session, job: Job, inputs: Mapping[str, Any], repeats: int) -> list[float]:
    """Wall-clock seconds, since some drivers' event times are zero. A slow job has fewer runs."""
    run = Runner(session, job, {name: inputs[name] for name in job.constants}).stopwatch(inputs)
    run(1)  # The build and the first touch of each page are not timed.
    once = max(run(1), 1e-6)
    # Short kernels run in batches, so that waiting for the queue is a small part of the time.
    batch = min(max(int(0.003 / once), 1), 100)
    return [run(batch) for _ in range(min(repeats, max(int(2 / once), 3)))]
