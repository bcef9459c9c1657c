"""The functions that `KernelWriter` offers on tiles."""

from collections.abc import Callable

from numpy.typing import DTypeLike

from clfuse.core.layout import element_type
from clfuse.ir import nodes as ir
from clfuse.ir.opcodes import Opcode, float_function
from clfuse.writer import arithmetic
from clfuse.writer.builder import Builder, misuse
from clfuse.writer.tile import Tile, values_of

Operand = Tile | float


def _builtin(name: str) -> Callable[..., Tile]:
    def function(self: "Functions", *operands: Operand) -> Tile:
        return self._call(name, *operands)

    function.__doc__ = f"OpenCL's `{name}`, on each cell of a float tile."
    return function


class Functions:
    _builder: Builder

    def _call(self, name: str, *operands: Operand) -> Tile:
        op = float_function(name)
        if len(operands) != op.arity:
            raise misuse(f"{name} got {len(operands)} operands, but takes {op.arity}.")
        values = values_of(self._builder, *operands, dtype=ir.FLOAT)
        arithmetic.require(name, "f", *values)
        return Tile(arithmetic.apply(op, *values))

    ceil = _builtin("ceil")
    cos = _builtin("cos")
    erf = _builtin("erf")
    exp = _builtin("exp")
    floor = _builtin("floor")
    fma = _builtin("fma")
    log = _builtin("log")
    round = _builtin("rint")  # Halves go to the even neighbour, as in NumPy.
    sin = _builtin("sin")
    sqrt = _builtin("sqrt")
    tanh = _builtin("tanh")

    def abs(self, x: Operand) -> Tile:
        """The absolute value of each cell."""
        return Tile(arithmetic.absolute(*values_of(self._builder, x)))

    def min(self, a: Operand, b: Operand) -> Tile:
        """The smaller of each pair of cells. A NaN is passed on, as in `np.minimum`."""
        return Tile(arithmetic.extreme(Opcode.MIN, *values_of(self._builder, a, b)))

    def max(self, a: Operand, b: Operand) -> Tile:
        """The larger of each pair of cells. A NaN is passed on, as in `np.maximum`."""
        return Tile(arithmetic.extreme(Opcode.MAX, *values_of(self._builder, a, b)))

    def clamp(self, x: Operand, low: Operand, high: Operand) -> Tile:
        """Each cell, limited to the range from `low` to `high`."""
        return self.min(self.max(x, low), high)

    def select(self, condition: Tile, if_true: Operand, if_false: Operand) -> Tile:
        """Choose cell by cell, in the order of `np.where`."""
        (test,) = values_of(self._builder, condition)
        arithmetic.require("The condition of select", "b", test)
        choices = values_of(self._builder, if_true, if_false)
        arithmetic.require("select", "biuf", *choices)
        return Tile(arithmetic.apply(Opcode.SELECT, test, *choices))

    def cast(self, x: Operand, dtype: DTypeLike, saturate: bool = False) -> Tile:
        """Convert each cell. An integer out of range wraps, or with `saturate` is clamped."""
        (value,) = values_of(self._builder, x)
        return Tile(arithmetic.cast(value, element_type(dtype), saturate))
