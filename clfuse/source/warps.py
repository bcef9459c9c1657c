"""The helpers of `ir/warps.cl` in a text. Their twins are recorded as what the PTX would do."""

from clfuse.ir import warps
from clfuse.ir.opcodes import WarpOp
from clfuse.source.tree import Syntax
from clfuse.source.unit import Unit

_OPS = {op.spelling: op for op in WarpOp}


class WarpHelpers:
    """Each is known by the guard that was printed around it, so a namesake is not taken for it."""

    def __init__(self, unit: Unit, functions: list[Syntax]) -> None:
        self.functions = [
            each
            for each in functions
            if each.name in warps.helper_names()
            if f"#define HAS_{each.name.upper()}" in unit.self_contained
        ]

    def around(self, node: Syntax) -> Syntax | None:
        return next((each for each in self.functions if each.start <= node.start < each.end), None)

    def op_of(self, function: Syntax | None) -> WarpOp | None:
        return _OPS.get(function.name) if function and function in self.functions else None

    def is_exchange(self, node: Syntax) -> bool:
        """Whether it is part of how a twin passes values between lanes, which orders nothing."""
        op = self.op_of(self.around(node))
        return bool(op and op.exchanges)

    def is_staging(self, node: Syntax) -> bool:
        return self.op_of(self.around(node)) is WarpOp.START_COPY

    def moves_cells(self, function: Syntax | None) -> bool:
        op = self.op_of(function)
        return bool(op and op.places)
