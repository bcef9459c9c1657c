"""The memories of one kernel, and which of them an access may be to."""

import numpy as np

from clfuse.ir.record import CURSORS, Cursor, Memory
from clfuse.source.logger import STATE
from clfuse.source.pointers import ANYWHERE, LITERAL, Pointee, buffer, variable
from clfuse.source.tree import AddressSpace, Syntax, Tree


class Memories:
    """Numbers the recorded memories, and after them the `__constant` tables, which have no rows."""

    def __init__(self, tree: Tree, kernel: Syntax) -> None:
        self.arguments = [node for node in kernel.parameters if node.type.kind == "pointer"]
        declared = [node for node in kernel.body.walk() if node.kind == "VAR_DECL"]
        arrays = [node for node in declared if node.type.space == "local"]
        self.earlier_tables = [
            node
            for node in tree.declarations
            if node.kind == "VAR_DECL" and node.start < kernel.start and node.type.size
            if all(node.name != parameter.name for parameter in kernel.parameters)
        ]
        tables = self.earlier_tables + [node for node in declared if node.type.space == "constant"]
        self.recorded = (*map(_argument, self.arguments), *map(_local_array, arrays))
        self._spaces: dict[Pointee, AddressSpace] = {
            **{buffer(node): node.type.inner.space for node in self.arguments},
            **{variable(node): node.type.space for node in arrays + tables},
        }
        self._numbers = {target: number for number, target in enumerate(self._spaces)}
        self._all_tables = {LITERAL} | {
            variable(node) for node in [*tree.declarations, *tables] if node.kind == "VAR_DECL"
        }
        # The sets of memories between which only the address can tell.
        self.choices: list[tuple[int, ...]] = []

    @property
    def count(self) -> int:
        """How many the kernel must know the place and size of."""
        is_needed = any(max(choice) >= len(self.recorded) for choice in self.choices)
        return len(self._spaces) if is_needed else len(self.recorded)

    def are_tables(self, targets: set[Pointee], space: AddressSpace) -> bool:
        if space != "constant":
            return False
        has_arguments = any(node.type.inner.space == space for node in self.arguments)
        return not has_arguments or (bool(targets) and targets <= self._all_tables)

    def code(self, targets: set[Pointee], space: AddressSpace) -> int | None:
        """A memory's number, or -1 less a place in `choices`. None if it can be no known memory."""
        if space == "constant" and (targets & self._all_tables) - self._spaces.keys():
            return None
        possible = {target for target, found in self._spaces.items() if found == space}
        if ANYWHERE not in targets:
            possible = possible & targets or possible
        numbers = tuple(sorted(self._numbers[target] for target in possible))
        if len(numbers) < 2:
            return numbers[0] if numbers else None
        if numbers not in self.choices:
            self.choices.append(numbers)
        return -1 - self.choices.index(numbers)

    def registration(self, node: Syntax) -> str:
        """The statement that tells the log where a parameter or variable lies, or nothing."""
        if node.kind == "PARM_DECL":
            number = self._numbers[buffer(node)]
            address, size = node.name, f"{CURSORS}[{Cursor.SIZES + number}]"
        elif variable(node) in self._numbers:
            number = self._numbers[variable(node)]
            address, size = f"&{node.name}", f"sizeof({node.name})"
        else:
            return ""
        macro = "CL_TRACE_MEMORY" if number < len(self.recorded) else "CL_TRACE_TABLE"
        return f" {macro}({STATE}, {number}, {address}, {size});"


def _argument(node: Syntax) -> Memory:
    return Memory(node.name, "local" if node.type.inner.space == "local" else "global")


def _local_array(node: Syntax) -> Memory:
    ctype, shape = node.type, []
    while ctype.kind == "array":
        shape.append(ctype.count)
        ctype = ctype.inner
    dtype = np.dtype(np.uint8) if ctype.dtype is None else ctype.dtype
    if ctype.kind != "scalar":
        shape.append(ctype.size // dtype.itemsize)
    return Memory(node.name, "local", tuple(shape) or (1,), dtype)
