"""One kernel for several groups. What varies among them becomes an argument."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clfuse.core.formatting import abridged
from clfuse.graph.fusion import Group, Output
from clfuse.graph.nodes import Node, base_of
from clfuse.graph.recording import is_ours
from clfuse.ir import nodes as ir
from clfuse.lowering.kernel import lower
from clfuse.lowering.launch import Launch, Role
from clfuse.lowering.outline import Outline
from clfuse.lowering.schedule import Schedule
from clfuse.lowering.workspace import MAX_ARGUMENTS, Start, Workspace, claim

_SPARE_ARGUMENTS = 4  # for the packed operands and partial sums that lowering may add
_NUMBER_NAMES = {
    "add": "addend",
    "subtract": "addend",
    "multiply": "factor",
    "divide": "divisor",
    "power": "exponent",
}


def _common_name(names: Sequence[str], otherwise: str) -> str:
    """One name for all: `w` for w0, w1 and w2, and `y` for y and the temporaries after it."""
    if len(set(names)) == 1:
        return names[0]
    stems = {re.sub(r"_?\d+|_+$", "", name) for name in set(names) if not is_ours(name)}
    return (stems.pop() if len(stems) == 1 else "") or otherwise


class Shared:
    """The kernels of several groups with one outline, written for the first of them."""

    def __init__(self, outlines: Sequence[Outline], workspace: Workspace) -> None:
        self._outlines, self._workspace = outlines, workspace
        self._places = {outline.group: place for place, outline in enumerate(outlines)}
        self._names: set[str] = set()
        # By the kernel's name for each, what every launch gives it.
        self._tensors: dict[str, Sequence[str]] = {}
        self._scalars: dict[str, Sequence[str]] = {}
        self._numbers: dict[str, Sequence[np.generic]] = {}
        # The workspace of the shared kernels, in which things have those names.
        self._own = workspace.part()
        self._made_once: dict[str, str] = {}

    def _claim(self, wanted: str) -> str:
        return claim(wanted, self._names)

    def _name_tensors(self) -> None:
        first, own = self._outlines[0], self._own
        columns = list(zip(*(outline.tensors for outline in self._outlines), strict=True))
        stored = {store.tensor for store in first.group.stores}
        self._names |= {names[0] for names in columns if len(set(names)) == 1}
        for names in columns:
            name = names[0]
            if len(set(names)) > 1:
                label = self._workspace.label_of(name)
                plain = "result" if name in stored else f"{label}_in" if label else "operand"
                name = self._claim(_common_name(names, plain))
            self._tensors[name], own.tensors[name] = names, self._workspace.tensors[names[0]]
            if label := self._workspace.label_of(names[0]):
                own.tensor_labels[name] = label
        called = list(self._tensors)
        own.tensor_of = {
            base_of(each.of.node if isinstance(each.of, Output) else each.of): called[each.tensor]
            for each in sorted(first.accesses, key=lambda each: isinstance(each.of, Node))
        }

    def _name_scalars(self) -> None:
        for nodes in zip(*(outline.scalars for outline in self._outlines), strict=True):
            names = [self._workspace.scalar(node) for node in nodes]
            name = self._claim(_common_name([node.name for node in nodes], "scalar"))
            self._scalars[name], self._own.scalars[name] = names, nodes[0]
            self._own.scalar_of[nodes[0]] = name

    def _name_literals(self) -> None:
        user = {x: node.name for node in self._outlines[0].group.operators for x in node.inputs}
        known: dict[tuple[Any, bytes], str] = {}
        for nodes in zip(*(outline.literals for outline in self._outlines), strict=True):
            values = np.array([node.value for node in nodes], nodes[0].dtype)
            if values.tobytes() == values[:1].tobytes() * len(values):
                continue
            if (key := (values.dtype, values.tobytes())) not in known:
                known[key] = self._claim(_NUMBER_NAMES.get(user.get(nodes[0], ""), "number"))
                # A half travels as a float.
                passed = values.astype(ir.FLOAT if values.dtype == ir.HALF else values.dtype)
                self._numbers[known[key]] = list(passed)
            self._own.scalar_of[nodes[0]] = known[key]

    def _name_offsets(self) -> dict[Node | Output, Start]:
        """Accesses that move together, as those of a stencil do, have one argument."""
        table = np.array([[each.offset for each in o.accesses] for o in self._outlines], np.int64)
        together: dict[tuple[int, bytes], list[int]] = {}
        starts: dict[Node | Output, Start] = {}
        accesses, called = self._outlines[0].accesses, list(self._tensors)
        for place, moves in enumerate((table - table[0]).T):
            if moves.any():
                together.setdefault((accesses[place].tensor, moves.tobytes()), []).append(place)
        for (tensor, _), places in together.items():
            lowest = table[:, places].min(axis=1)
            name = self._claim(f"{called[tensor]}_offset")
            self._numbers[name] = list(lowest.astype(ir.INT))
            start = Start(name, int(lowest[0]), math.gcd(*lowest.tolist()))
            starts |= {accesses[place].of: start for place in places}
        return starts

    def write(self, schedule: Schedule) -> bool:
        """Lower the shared kernels, and say whether they can serve every group."""
        self._name_tensors()
        self._name_scalars()
        self._name_literals()
        starts, own, first = self._name_offsets(), self._own, self._outlines[0]
        if len(self._names) > MAX_ARGUMENTS - _SPARE_ARGUMENTS:
            return False
        called = dict(zip(first.tensors, self._tensors, strict=True))
        stores = {each: replace(each, tensor=called[each.tensor]) for each in first.group.stores}
        own.starts = {stores[of] if isinstance(of, Output) else of: x for of, x in starts.items()}
        own.reserved, own.repeats = self._names, len(self._outlines)
        given: dict[str, Sequence[Any]] = {**self._tensors, **self._scalars, **self._numbers}
        own.varying = {n: abridged(values) for n, values in given.items() if set(values) != {n}}
        lower(replace(first.group, stores=list(stores.values())), schedule, own)
        taken = {argument.buffer for launch in own.launches for argument in launch.arguments}
        return self._numbers.keys() <= taken

    def _is_invariant(self, launch: Launch, stored: Collection[str]) -> bool:
        """Whether it prepares the same operand for every group, as the packing of a weight may."""
        return launch.role is not Role.COMPUTE and all(
            a.buffer not in self._own.varying
            and a.buffer not in stored
            and (a.kind == "out" or a.buffer in self._tensors or a.buffer in self._made_once)
            for a in launch.arguments
        )

    def launch(self, group: Group, stored: Collection[str]) -> None:
        """Add the group's launches to the program. `stored` has every tensor that groups store."""
        workspace, own, place = self._workspace, self._own, self._places[group]
        names = {name: given[place] for name, given in (self._tensors | self._scalars).items()}
        numbers = {name: given[place] for name, given in self._numbers.items()}
        for name, number in numbers.items():
            names[name] = f"{name}@{len(workspace.launches)}"
            workspace.numbers[names[name]] = number
        for name in self._tensors:
            if label := own.label_of(name):
                workspace.tensor_labels.setdefault(names[name], label)
        names |= self._made_once
        for launch in own.launches:
            results = [a.buffer for a in launch.arguments if a.kind == "out"]
            if results and all(name in self._made_once for name in results):
                continue
            for name in (name for name in results if name not in names):
                spec = own.tensors[name]
                names[name] = workspace.temporary(name, spec.shape, spec.dtype)
                if self._is_invariant(launch, stored):
                    self._made_once[name] = names[name]
            arguments = tuple(
                ir.Argument(a.name, names[a.tensor], names[a.buffer], a.dtype, a.kind)
                for a in launch.arguments
            )
            if packing := launch.packing:
                packing = packing._replace(
                    source=names[packing.source], packed=names[packing.packed]
                )
            workspace.launches.append(
                replace(
                    launch,
                    arguments=arguments,
                    group=launch.group and group,
                    packing=packing,
                    numbers=numbers,
                )
            )
