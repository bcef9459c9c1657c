"""What a warp does together: the helpers of `warps.cl`, and their accesses as plain IR."""

import math
import re
from collections.abc import Collection
from functools import cache
from importlib.resources import files

from clfuse.ir import nodes as ir
from clfuse.ir.opcodes import Opcode, WarpOp

LANES = 32
PIECE = 16  # the rows and columns of the matrix that a warp's fragments make up
CHUNK = 8  # the halves in 16 bytes, which a copy moves and a swizzle keeps together
FRAGMENT, SUMS = ir.Type(ir.UINT, 4), ir.Type(ir.FLOAT, 8)
# The local array through which twins pass values between lanes, and its size for each work-item.
EXCHANGE, EXCHANGE_BYTES = "lane_exchange", 32

_DEFINED = re.compile(r"^INLINED \w+ (\w+)\(", re.M)
_CELLS = ir.Name(ir.Type(ir.HALF, CHUNK), "cl_cells")  # No user's name can start with cl_.


@cache
def _texts() -> dict[str, str]:
    _, switch, *helpers = (files("clfuse.ir") / "warps.cl").read_text("utf-8").split("\n\n")
    return {"ptx_switch": switch} | {_DEFINED.findall(text)[0]: text for text in helpers}


def helper_names() -> Collection[str]:
    return _texts().keys()


def definitions(name: str) -> dict[str, list[str]]:
    """The lines of a helper, after those of all that it needs."""
    found = {} if name == "ptx_switch" else definitions("ptx_switch")
    for other in _texts():
        if other != name and f"{other}(" in _texts()[name]:
            found |= definitions(other)
    return found | {name: _texts()[name].splitlines()}


def swizzled_width(width: int) -> int:
    """The next length of a row that can be swizzled."""
    return next((n for n in (16, 32) if width <= n), -(-width // 64) * 64)


def exchange_bytes(function: ir.Function) -> int:
    """The local memory that the kernel's twins take."""
    is_used = any(ir.exchanges(each) for each in ir.statements(function.body))
    return is_used * EXCHANGE_BYTES * math.prod(function.local_size)


def variable_of(expr: ir.Expr | None) -> str | None:
    """The variable, if the expression is one or a row of one."""
    while isinstance(expr, ir.Op) and expr.op is Opcode.ROW:
        expr = expr.args[0]
    return expr.name if isinstance(expr, ir.Name) else None


def right_factors(function: ir.Function) -> set[str | None]:
    """The variables that are some mma's B, or are copied to one."""
    statements = list(ir.statements(function.body))
    calls = (each for each in statements if isinstance(each, ir.WarpCall))
    direct = {variable_of(call.operands[2]) for call in calls if call.op is WarpOp.MMA}
    copies = (each for each in statements if isinstance(each, ir.Assign))
    return direct | {variable_of(c.value) for c in copies if variable_of(c.target) in direct}


def multiplied_out(position: ir.Expr) -> ir.Expr:
    """(a + b) * c as a * c + b * c. Only then does NVIDIA's compiler see which terms stay the same.

    Where a step of a product has 64 multiplications, that saves it 28 other instructions.
    """
    match position:
        case ir.Op(op=Opcode.ADD, args=terms):
            return ir.index_op(Opcode.ADD, *map(multiplied_out, terms))
        case ir.Op(op=Opcode.MUL, args=(ir.Op(op=Opcode.ADD, args=terms), factor)):
            products = (multiplied_out(ir.index_op(Opcode.MUL, term, factor)) for term in terms)
            return ir.index_op(Opcode.ADD, *products)
    return position


def pair_start(lane: ir.Expr | int, pair: int) -> tuple[ir.Expr, ir.Expr]:
    """The row and column, in a piece, of the first cell of one of a lane's four pairs."""
    row = ir.index_op(Opcode.DIV, lane, 4)
    column = ir.index_op(Opcode.MUL, ir.index_op(Opcode.MOD, lane, 4), 2)
    return ir.index_op(Opcode.ADD, row, pair % 2 * 8), ir.index_op(
        Opcode.ADD, column, pair // 2 * 8
    )


def moved(place: ir.FirstCell, *steps: ir.Expr | int) -> tuple[ir.Expr, ...]:
    """Its coordinates, with these added to the last ones."""
    kept = len(place.at) - len(steps)
    added = zip(place.at[kept:], steps, strict=True)
    return (*place.at[:kept], *(ir.index_op(Opcode.ADD, at, step) for at, step in added))


def fragment_load(
    target: ir.Expr, piece: ir.FirstCell, transposed: bool, lane: ir.Expr
) -> ir.WarpCall:
    def load(cells: ir.Expr, *steps: ir.Expr) -> ir.Statement:
        return ir.Assign(cells, ir.Load(cells.type, piece.view, moved(piece, *steps)))

    loads: list[ir.Statement] = []
    for pair in range(4):
        row, column = pair_start(lane, pair)
        if not transposed:
            loads.append(load(ir.lanes(_CELLS, 2 * pair, 2), row, column))
            continue
        # The lanes of odd rows take their second cell first. Each of the two loads then asks the
        # banks for the very words that ldmatrix asks for at once.
        is_odd = ir.index_op(Opcode.MOD, row, 2)
        cells = [ir.lanes(_CELLS, 2 * pair + n, 1) for n in (0, 1)]
        for cell, step in zip(cells, (is_odd, ir.index_op(Opcode.SUB, 1, is_odd)), strict=True):
            loads.append(load(cell, ir.index_op(Opcode.ADD, column, step), row))
        swap = ir.Assign(ir.lanes(_CELLS, 2 * pair, 2), ir.pack(cells[::-1], 2))
        loads.append(ir.If((ir.Branch(ir.compare(Opcode.EQ, is_odd, 1), (swap,)),)))
    packed = ir.Op(FRAGMENT, Opcode.TO_FRAGMENT, (ir.Op(SUMS, Opcode.CONVERT, (_CELLS,)),))
    twin = ir.Declare(_CELLS), *loads, ir.Assign(target, packed)
    op = WarpOp.LOAD_TRANSPOSED if transposed else WarpOp.LOAD_FRAGMENT
    return ir.WarpCall(op, (), target, (piece,), twin)


def is_aligned(place: ir.FirstCell) -> bool:
    """Whether its address is sure to be a multiple of 16 bytes."""
    return ir.multiple_of(ir.address(place.view.layout, place.at)) % CHUNK == 0


def chunk_copy(to: ir.FirstCell, source: ir.FirstCell, count: ir.Expr) -> ir.WarpCall:
    """Staged if the source is aligned, and else made at once."""
    half, n = ir.Type(ir.HALF), ir.Name(ir.INDEX, "cl_cell")
    cells = ir.Name(half, "cl_halves")

    def cell(number: ir.Expr | int) -> ir.Expr:
        return ir.Op(half, Opcode.ROW, (cells, ir.as_expr(number)))

    def for_cells(stop: ir.Expr, value: ir.Expr) -> ir.Statement:
        return ir.For(n, ir.ZERO, stop, ir.ONE, (ir.Assign(cell(n), value),))

    read: ir.Body = (
        ir.Declare(cells, rows=ir.as_expr(CHUNK)),
        *(ir.Assign(cell(number), ir.Const(half, 0.0)) for number in range(CHUNK)),
        for_cells(
            ir.Op(ir.INDEX, Opcode.MIN, (count, ir.as_expr(CHUNK))),
            ir.Load(half, source.view, moved(source, n)),
        ),
        ir.Assign(_CELLS, ir.pack([cell(number) for number in range(CHUNK)], CHUNK)),
    )
    if is_aligned(source):
        whole: ir.Body = (ir.Assign(_CELLS, ir.Load(_CELLS.type, *source)),)
        branches = ir.Branch(ir.compare(Opcode.EQ, count, CHUNK), whole), ir.Branch(None, read)
        read = whole if count == ir.as_expr(CHUNK) else (ir.If(branches),)
    twin = ir.Declare(_CELLS), *read, ir.Store(*to, _CELLS, is_aligned(source))
    op = WarpOp.START_COPY if is_aligned(source) else WarpOp.COPY
    return ir.WarpCall(op, (count,), None, (to, source), twin)
