"""Changed cells go back into the user's arrays only after a run. That copy is made cheap."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from clfuse.core.layout import Array, Spec, bytes_of
from clfuse.graph.changes import Key

LARGE = 2**22  # bytes, which take far longer to copy than a thread takes to start
_MAX_THREADS = 8  # enough to saturate the memory


def copy_into(array: Array, key: Key, values: Array) -> None:
    if values.nbytes < LARGE or not all(isinstance(part, slice) for part in key):
        array[(*key, ...)] = values
        return
    target = array[(*key, ...)]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = min(cores or 1, _MAX_THREADS)
    axis = next((n for n, size in enumerate(target.shape) if size >= 4 * count), 0)
    parts = (np.array_split(x, count, axis) for x in (target, values))
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(np.copyto, *parts))


class Staging:
    """Memory for the large results that only go back. New pages would cost as much as a copy."""

    def __init__(self, results: Mapping[str, Spec]) -> None:
        self.specs = {name: spec for name, spec in results.items() if bytes_of(spec) >= LARGE}
        self._spare: dict[str, Array] = {}

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[dict[str, Array]]:
        """Flat arrays by name. Another thread gets new ones meanwhile, and so does a retry."""
        own = {}
        for name, spec in self.specs.items():
            spare = self._spare.pop(name, None)
            own[name] = np.empty(spec.shape, spec.dtype).ravel() if spare is None else spare
        yield own
        self._spare = own
