"""Run plain and recorded text with pyopencl alone."""

import functools
import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyopencl as cl

from clfuse.ir.record import Cursor, Field, Recorded
from clfuse.source.recording import record
from clfuse.source.unit import parse


@functools.cache
def queue():
    devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    device = min(devices, key=lambda device: "Oclgrind" in device.name)
    return cl.CommandQueue(cl.Context([device]))


@functools.cache
def built(source, name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        return cl.Kernel(cl.Program(queue().context, source).build("-cl-std=CL1.2"), name)


def launch(source, name, arguments, global_size, local_size):
    """Return the arguments as the kernel left them."""
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    results = [a.copy() if isinstance(a, np.ndarray) else a for a in arguments]
    passed = [
        cl.Buffer(queue().context, flags, hostbuf=a) if isinstance(a, np.ndarray) else a
        for a in results
    ]
    built(source, name)(queue(), global_size, local_size, *passed)
    for result, buffer in zip(results, passed, strict=True):
        if isinstance(result, np.ndarray):
            cl.enqueue_copy(queue(), result, buffer)
    return results


@dataclass
class Run:
    recorded: Recorded
    results: list
    rows: np.ndarray
    values: np.ndarray
    cursors: np.ndarray

    def described(self, item=None):
        """Each row, with its site and the name of its memory."""
        for row in self.rows:
            site = self.recorded.sites[row[Field.SITE] & 0xFFFF]
            is_access = site.kind != "barrier"
            name = self.recorded.memories[row[Field.SITE] >> 16].name if is_access else ""
            if item in (None, row[Field.ITEM]):
                yield row, site, name

    def accesses(self, item):
        """One work-item's (kind, memory, byte offset, bytes), in order."""
        return [
            (site.kind, name, int(row[Field.OFFSET]), site.size)
            for row, site, name in self.described(item)
        ]

    def counts(self):
        return Counter(f"{site.kind} {name}".strip() for _, site, name in self.described())


def run(text, arguments, global_size, local_size, *, barriers=None, room=2**14, strays_only=0):
    """Record the last kernel of `text`."""
    unit = parse(text)
    recorded = record(unit, list(unit.kernels)[-1], barriers)
    sizes = [
        a.nbytes if isinstance(a, np.ndarray) else a.size
        for a in arguments
        if isinstance(a, np.ndarray | cl.LocalMemory)
    ]
    cursors = np.array([0, 0, room, 16 * room, strays_only, *sizes], np.uint32)
    log = [np.zeros((room, len(Field)), np.int32), np.zeros(16 * room, np.uint8), cursors]
    *results, rows, values, cursors = launch(
        recorded.source, recorded.name, [*arguments, *log], global_size, local_size
    )
    return Run(recorded, results, rows[: cursors[Cursor.ROWS]], values, cursors)


def run_both(text, arguments, global_size, local_size):
    """Record, and check that the plain text leaves the same bits."""
    found = run(text, arguments, global_size, local_size)
    plain = launch(text, found.recorded.name, arguments, global_size, local_size)
    for ours, theirs in zip(found.results, plain, strict=True):
        if isinstance(ours, np.ndarray):
            np.testing.assert_array_equal(ours, theirs)
    return found
