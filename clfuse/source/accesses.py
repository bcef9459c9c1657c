"""Turn each use of a global, constant or local lvalue into a call that logs it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from clfuse.core.errors import LimitError
from clfuse.ir.record import Kind, Site, Space
from clfuse.source import places
from clfuse.source.control import ControlRewriter
from clfuse.source.logger import CALLERS, QUIET, STATE
from clfuse.source.places import Piece
from clfuse.source.pointers import Pointee, PointsTo
from clfuse.source.subscripts import subscripts
from clfuse.source.tree import AddressSpace, CType, Syntax
from clfuse.source.unit import Unit
from clfuse.source.warps import WarpHelpers

MAX_SITES = 2**16


@dataclass(frozen=True)
class _Cells:
    """What one access in the text moves, and where."""

    node: Syntax
    space: AddressSpace
    memory: int  # its code
    type: CType
    pieces: tuple[Piece, ...]


class AccessRewriter(ControlRewriter):
    """An lvalue is a load unless its parent says otherwise, so that none can be passed over."""

    def __init__(self, unit: Unit, name: str, barriers: int | None) -> None:
        super().__init__(unit, name, barriers)
        self.points_to = PointsTo(unit.tree, self.functions)
        self.helpers = WarpHelpers(unit, self.functions)
        self.sites: list[Site] = []
        self._helper_sites = 0  # The first so many sites have all of the helpers' among them.
        self._subscripts = {n: s for each in self.functions for n, s in subscripts(each).items()}

    def rewrite(self, node: Syntax) -> str | None:
        if node.kind == "CXX_UNARY_EXPR":  # sizeof and its kin, which evaluate nothing
            calls = [n for child in node.children for n in child.walk() if self.unit.tree.callee(n)]
            return self._unevaluated(node, calls)
        if places.space_of(node) != "private":
            if node.type.kind in ("array", "void") or self._is_table(node):
                return self._place(node)
            cells, address = self._locate(node)
            return self.load(cells, address)
        if node.children and places.space_of(node.children[0]) != "private":
            if node.is_address:
                return f"(&{self._place(node.children[0])})"
            if node.is_write:
                return self._write(node)
        if node in self._subscripts:
            return self._tested(node)
        if self.helpers.moves_cells(self.unit.tree.callee(node)):
            return self._as_callers(node)
        return super().rewrite(node)

    def context(
        self,
        node: Syntax,
        kind: Kind,
        space: AddressSpace = "global",
        sizes: Sequence[int] = (0,),
        is_copy: bool = False,
    ) -> str:
        """Add a site for each size, and return the arguments with which every accessor begins."""
        first, line = len(self.sites), self.line(node)
        own: Space = "local" if space == "local" else "global"
        is_staged = (kind, own) == ("store", "local") and self.helpers.is_staging(node)
        self._add(Site(line, kind, own, size, is_copy, is_staged=is_staged) for size in sizes)
        flag = 0
        if kind in ("load", "store") and not is_copy and self.helpers.around(node):
            flag = QUIET if self.helpers.is_exchange(node) else CALLERS
            self._helper_sites = len(self.sites)
        return f"{STATE}, {first + flag}, {self.path(node)}"

    def _add(self, sites: Iterable[Site]) -> None:
        self.sites += sites
        if len(self.sites) > MAX_SITES:
            raise LimitError(f"A recorded kernel may have {MAX_SITES} accesses in its text.")

    def _as_callers(self, call: Syntax) -> str:
        """A call of a warp's helper, whose accesses are then told of on the line of the call."""
        shift = len(self.sites)
        self._add(replace(s, line=self.line(call)) for s in self.sites[: self._helper_sites])
        return sequence(f"{STATE}->site_shift = {shift}", str(super().rewrite(call)))

    def memory(self, node: Syntax, targets: set[Pointee], space: AddressSpace) -> int:
        code = self.memories.code(targets, space)
        if code is None:
            raise self.refusal(
                node, f"a __{space} pointer that may point outside all its arguments"
            )
        return code

    def cells(
        self, node: Syntax, pointer: Syntax, ctype: CType, pieces: tuple[Piece, ...] | None = None
    ) -> _Cells:
        """What the call `node` reaches through its argument `pointer`."""
        space = pointer.type.inner.space
        memory = self.memory(node, self.points_to.of_value(pointer), space)
        return _Cells(node, space, memory, ctype, pieces or places.pieces(ctype))

    def call(self, function: str, kind: Kind, cells: _Cells, *arguments: str) -> str:
        context = self.context(cells.node, kind, cells.space, [p.size for p in cells.pieces])
        return f"{function}({', '.join([context, str(cells.memory), *arguments])})"

    def load(self, cells: _Cells, address: str) -> str:
        function = self.accessors.load(cells.space, cells.type, cells.pieces)
        return self.call(function, "load", cells, address)

    def store(self, cells: _Cells, address: str, value: str) -> str:
        function = self.accessors.store(cells.space, cells.type, cells.pieces)
        return self.call(function, "store", cells, address, value)

    def _is_table(self, node: Syntax) -> bool:
        return self.memories.are_tables(self.points_to.of_place(node), places.space_of(node))

    def _unevaluated(self, node: Syntax, calls: list[Syntax]) -> str:
        if any(not call.type.name for call in calls):
            raise self.refusal(node, "this call inside sizeof")
        # The function may be gone, or have more parameters.
        outermost = [c for c in calls if not any(o.start < c.start < o.end for o in calls)]
        edits = [(call.start, call.end, f"(*({call.type.name} *)0)") for call in outermost]
        return self.edited(node.start, node.end, edits)

    def _tested(self, node: Syntax) -> str:
        """An element of a private array or a table, which is logged only if there is none such."""
        array, position, kind = self._subscripts[node]
        context = f"{STATE}, {len(self.sites)}, {self.path(node)}"
        self.context(node, kind, sizes=[node.type.size])
        name = "".join(self.edited(array.start, array.end).split())
        self.sites[-1] = replace(self.sites[-1], array=name)
        index = f"cl_trace_index({context}, ({self.text(position)}), {array.type.count})"
        return self.inside(node, {position: index})

    def _place(self, node: Syntax) -> str:
        """The lvalue itself, with only the accesses that find it logged."""
        if node in self._subscripts and self._is_table(node):
            return self._tested(node)
        if node.kind != "PAREN_EXPR" and not places.has_base(node):
            return self.inside(node)
        base = node.children[0]
        if node.kind != "ARRAY_SUBSCRIPT_EXPR" or self._is_table(node):
            return self.inside(node, {base: self._place(base)})
        if base.bare.kind == "SWIZZLE":
            raise self.refusal(node, "a subscript on a swizzle")
        lanes = f"(__{places.space_of(node)} {node.type.name} *)&{self._place(base)}"
        return f"({lanes})[{self.text(node.children[1])}]"

    def _locate(self, node: Syntax) -> tuple[_Cells, str]:
        if not node.type.name:
            raise self.refusal(node, "a whole copy of a type that has no name outside its function")
        swizzles, base = [], node.bare
        while base.kind == "SWIZZLE":
            swizzles.append(base)
            base = base.children[0] if base.operator == "->" else base.children[0].bare
            if swizzles[-1].operator == "->":
                break
        is_pointer = bool(swizzles) and swizzles[-1].operator == "->"
        address = self.text(base) if is_pointer else f"&{self._place(base)}"
        pieces = places.pieces(node.type)
        if swizzles:
            vector = base.type.inner if is_pointer else base.type
            lanes: list[int | None] = list(range(vector.count))
            for swizzle in reversed(swizzles):
                lanes = places.swizzled(swizzle.name, lanes)
            pieces = places.lane_pieces(lanes, vector.inner.size)
        space = places.space_of(node)
        memory = self.memory(node, self.points_to.of_place(node), space)
        return _Cells(node, space, memory, node.type, pieces), address

    def _write(self, node: Syntax) -> str:
        cells, address = self._locate(node.children[0])
        if node.operator == "=":
            return self.store(cells, address, self.text(node.children[1]))
        # The operator stays beside its operand, so that `+= a * b` is contracted as it was.
        pointer = self.temporary(f"const volatile __{cells.space} void *")
        value = result = self.temporary(cells.type.name)
        steps = [f"{pointer} = {address}", f"{value} = {self.load(cells, pointer)}"]
        if node.is_postfix:
            result = self.temporary(cells.type.name)
            steps.append(f"{result} = {value}{node.operator}")
        elif node.kind == "UNARY_OPERATOR":
            steps.append(f"{node.operator}{value}")
        else:
            steps.append(f"{value} {node.operator} {self.text(node.children[1])}")
        return sequence(*steps, self.store(cells, pointer, value), result)


def sequence(*steps: str) -> str:
    # Twice, or after a cast to a vector it would be a list of lanes.
    return f"(({', '.join(steps)}))"
