"""Turn the log that a kernel kept into a record."""

from collections.abc import Iterator, Sequence

import numpy as np

from clfuse.analysis.trace.record import Accesses, Barriers, Overruns, Record
from clfuse.analysis.trace.staged import with_landings
from clfuse.core.layout import Array, Spec
from clfuse.ir import nodes as ir
from clfuse.ir.record import MARKS, Field, Recorded, Space
from clfuse.lowering.launch import Launch
from clfuse.lowering.plan import Plan
from clfuse.runtime.guarded import Log
from clfuse.runtime.job import memory_specs

_BLOCK = 2**13  # rows at a time, to stay in the cache


def _by_site(rows: Array) -> Iterator[tuple[int, int, Array]]:
    """Each site, a memory that it reached, and the places of those rows, in rising order."""
    halves = np.ascontiguousarray(rows[:, Field.SITE]).view(np.uint32)
    sites, memories = halves.astype(np.uint16), (halves >> 16).astype(np.uint16)
    order = np.argsort(sites, kind="stable").astype(np.int32)  # For 16 bits, a radix sort.
    counts = np.bincount(sites)
    for site, stop in zip(np.flatnonzero(counts), np.cumsum(counts[counts > 0]), strict=True):
        places = order[stop - counts[site] : stop]
        own = memories[places]
        if own.min() == own.max():
            yield int(site), int(own[0]), places
        else:
            yield from ((int(site), int(n), places[own == n]) for n in np.unique(own))


def _columns(rows: Array, places: Array, fields: Sequence[Field]) -> Array:
    """These fields of these rows, each field in a row of its own."""
    columns = np.empty((len(fields), len(places)), rows.dtype)
    for start in range(0, len(places), _BLOCK):
        block = rows.take(places[start : start + _BLOCK], axis=0)
        for column, field in zip(columns, fields, strict=True):
            column[start : start + _BLOCK] = block[:, field]
    return columns


def _names(launch: Launch, recorded: Recorded) -> list[str]:
    """What the user calls each memory. A local array gives way to a tensor of its name."""
    tensors = {a.name: a.tensor for a in launch.arguments}
    names: list[str] = []
    for memory in recorded.memories:
        name = tensors[memory.name] if memory.shape is None else memory.name
        while memory.shape is not None and name in (*names, *tensors.values()):
            name += "_"
        names.append(name)
    return names


def read_log(plan: Plan, launch: Launch, recorded: Recorded, log: Log) -> Record:
    names, accesses, barriers, overruns = _names(launch, recorded), [], [], []
    for number, memory, order in _by_site(log.rows):
        site = recorded.sites[number]
        fence = Field.LOCAL_INTERVAL if site.space == "local" else Field.GLOBAL_INTERVAL
        fields = Field.ITEM, Field.OFFSET, fence, Field.PATH
        items, offsets, intervals, paths = _columns(log.rows, order, fields)
        if site.kind == "barrier":
            barriers.append(Barriers(site, items, paths, order))
            continue
        if site.kind in MARKS.values():
            continue
        if site.array:
            overruns.append(Overruns(site, items, offsets))
            continue
        values = statement = coordinates = None
        if site.kind == "store" and len(log.values):
            windows = np.lib.stride_tricks.sliding_window_view(log.values, site.size)
            values = windows[log.rows[order, Field.VALUE]]
        if recorded.statements and (access := ir.access_in(recorded.statements[number])):
            statement = recorded.statements[number]
            coordinates = log.rows[order, len(Field) : len(Field) + len(access.index)]
        columns = items, offsets, intervals, paths, order
        accesses.append(Accesses(site, names[memory], *columns, values, statement, coordinates))
    specs: dict[str, Spec] = dict(zip(names, memory_specs(plan, launch, recorded), strict=True))
    spaces: dict[str, Space] = {n: m.space for n, m in zip(names, recorded.memories, strict=True)}
    loaded = {each.tensor for each in accesses if each.site.kind != "store"}
    before = {
        a.tensor: log.before[a.buffer]
        for a in launch.arguments
        if a.tensor in loaded and a.buffer in log.before
    }
    sizes = launch.global_size, launch.local_size
    events = tuple(with_landings(accesses, recorded.sites, log.rows)), tuple(barriers)
    return Record(launch.source, *sizes, specs, spaces, *events, before, tuple(overruns))
