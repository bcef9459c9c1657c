"""The helpers of `ir/warps.cl` in a text. Their twins are recorded as what the PTX would do."""

from dataclasses import replace

from clfuse.ir import warps
from clfuse.ir.opcodes import WarpOp
from clfuse.ir.record import MARKS, Site
from clfuse.source.tree import Syntax
from clfuse.source.unit import Unit


class WarpHelpers:
    """Each is known by the guard that was printed around it, so a namesake is not taken for it."""

    def __init__(self, unit: Unit, functions: list[Syntax]) -> None:
        self.functions = [
            each
            for each in functions
            if each.name in warps.helper_names()
            if f"#define HAS_{each.name.upper()}" in unit.self_contained
        ]

    def _around(self, node: Syntax) -> WarpOp | None:
        names = [each.name for each in self.functions if each.start <= node.start < each.end]
        return next((op for op in WarpOp if op.spelling in names), None)

    def is_exchange(self, node: Syntax) -> bool:
        """Whether it is part of how a twin passes values between lanes, which orders nothing."""
        op = self._around(node)
        return bool(op and op.exchanges)

    def site(self, node: Syntax, plain: Site) -> Site:
        is_store = (plain.kind, plain.space) == ("store", "local")
        return replace(plain, is_staged=is_store and self._around(node) is WarpOp.START_COPY)

    def mark(self, callee: Syntax | None) -> WarpOp | None:
        """The commit or wait that a call of this function is."""
        is_ours = callee is not None and callee in self.functions
        return next((op for op in MARKS if callee and is_ours and op.spelling == callee.name), None)
