from dataclasses import dataclass, replace

import pytest

import clfuse as cf
from clfuse.core.layout import Layout
from clfuse.core.target import Target
from clfuse.ir import dryrun
from clfuse.ir import nodes as ir
from clfuse.ir.errors import IRError
from clfuse.ir.instrument import instrument
from clfuse.ir.opcodes import AtomicOp, Opcode
from clfuse.ir.printer import listing
from clfuse.ir.verify import verify
from clfuse.writer import internal

F, F4 = ir.Type(ir.FLOAT), ir.Type(ir.FLOAT, 4)
SOURCE, OUT = (ir.BufferView(name, ir.FLOAT, Layout.dense((8,))) for name in ("source", "out"))
X, V, ROWS, N = ir.Name(F, "x"), ir.Name(F4, "v"), ir.Name(F, "rows"), ir.Name(ir.INDEX, "N")
Y, K, TRUE = ir.Name(F, "y"), ir.Name(ir.INDEX, "k"), ir.Const(ir.FLAG, True)
AT = (ir.ZERO,)
LOAD = ir.Load(F, SOURCE, AT)


def kernel(*body):
    arguments = (
        ir.Argument("source", "source", "source", ir.FLOAT, "in"),
        ir.Argument("out", "out", "out", ir.FLOAT, "out"),
    )
    declarations = ir.Declare(X), ir.Declare(V), ir.Declare(ROWS, rows=N)
    return ir.Function("probe", "", arguments, (ir.Define("N", 8),), (), declarations + body, (1,))


def computing(op, *args, into=X):
    return ir.Assign(into, ir.Op(into.type, op, args))


def when(condition, *body):
    return ir.If((ir.Branch(condition, body),))


def loop(*body):
    return ir.For(K, ir.ZERO, N, ir.ONE, body)


BROKEN = [
    ("not an opcode", [computing("+", X, X)]),
    ("takes 2 operands, not 1", [computing(Opcode.ADD, X)]),
    ("1 or more operands, not 0", [computing(Opcode.PACK, into=V)]),
    ("ADD cannot make float32 of float32, int32", [computing(Opcode.ADD, X, N)]),
    ("ADD cannot make float32×4", [computing(Opcode.ADD, V, X, into=V)]),
    ("SHL cannot", [computing(Opcode.SHL, X, X)]),
    ("LT cannot", [computing(Opcode.LT, X, X)]),
    ("SELECT cannot", [computing(Opcode.SELECT, X, X, X)]),
    ("CONVERT cannot", [computing(Opcode.CONVERT, N, into=V)]),
    ("PACK cannot", [computing(Opcode.PACK, X, X, into=V)]),
    ("LANES cannot", [computing(Opcode.LANES, V, ir.as_expr(4))]),
    ("ROW cannot", [computing(Opcode.ROW, ROWS, X)]),
    ("GLOBAL_ID cannot", [ir.Declare(K), computing(Opcode.GLOBAL_ID, ir.as_expr(3), into=K)]),
    ("no vector of 5 lanes", [ir.Declare(ir.Name(ir.Type(ir.FLOAT, 5), "five"))]),
    ("an assigned value is float32×4", [ir.Assign(X, V)]),
    ("a first value is int32", [ir.Declare(Y, value=N)]),
    ("a condition is int32", [when(N, ir.Return())]),
    ("a loop's bound is float32", [replace(loop(), stop=X)]),
    ("a printed value", [ir.Print((V,))]),
    ("y is not declared", [ir.Assign(X, Y), ir.Declare(Y)]),
    ("y is not declared", [ir.Declare(Y, value=Y)]),
    ("y is not declared", [when(TRUE, ir.Declare(Y)), ir.Assign(X, Y)]),
    ("k is not declared", [loop(), ir.Store(OUT, (K,), X)]),
    ("v is float32, but must be float32×4", [ir.Assign(X, ir.Name(F, "v"))]),
    ("x is declared twice", [ir.Declare(X)]),
    ("rows is an array", [ir.Assign(X, ROWS)]),
    ("x is not an array", [computing(Opcode.ROW, X, ir.ZERO)]),
    ("only a variable", [ir.Assign(N, ir.ONE)]),
    ("only a variable", [loop(ir.Assign(K, ir.ONE))]),
    ("only a variable", [ir.Assign(ir.Op(F, Opcode.NEG, (X,)), X)]),
    ("source is not a buffer that the kernel may store to", [ir.Store(SOURCE, AT, X)]),
    ("no global float32 buffer other", [ir.Store(replace(OUT, buffer="other"), AT, X)]),
    ("no local float32 buffer out", [ir.Store(replace(OUT, local=True), AT, X)]),
    ("takes 1 coordinates, not 2", [ir.Store(OUT, AT * 2, X)]),
    ("a coordinate is float32", [ir.Assign(X, ir.Load(F, SOURCE, (X,)))]),
    ("holds float32, but is accessed as int32", [ir.Store(OUT, AT, N)]),
    ("2 loads", [computing(Opcode.ADD, LOAD, LOAD)]),
    ("only in the value of an assignment", [ir.Store(OUT, AT, LOAD)]),
    ("only in the value of an assignment", [when(ir.compare(Opcode.LT, LOAD, X))]),
    ("branch of a select", [computing(Opcode.SELECT, TRUE, LOAD, X)]),
    ("all but its last", [ir.If((ir.Branch(None, ()), ir.Branch(TRUE, ())))]),
]


def test_a_sound_kernel_passes_and_so_does_its_traced_form():
    function = kernel(
        loop(ir.Assign(V, ir.Load(F4, SOURCE, (K,))), ir.Declare(Y, value=ir.lanes(V, 3, 1))),
        when(TRUE, ir.Declare(Y, value=X), ir.Store(OUT, AT, Y)),
    )
    assert verify(function) is function
    assert len(instrument(function).statements) == 2


@pytest.mark.parametrize(("complaint", "body"), BROKEN, ids=[entry[0] for entry in BROKEN])
def test_broken_ir_is_rejected(complaint, body):
    with pytest.raises(IRError, match=f"kernel probe is malformed: .*{complaint}"):
        verify(kernel(*body))


def test_a_finished_kernel_is_verified():
    w = internal.new_writer((1, 1), (1, 1), Target())
    w._builder.emit(ir.Assign(X, X))
    with pytest.raises(IRError, match="x is not declared"):
        internal.finish(w, "probe", "", 1)


def test_a_traced_kernel_is_verified():
    with pytest.raises(IRError, match="y is not declared"):
        instrument(kernel(ir.Assign(X, Y)))


class Jump(ir.Statement):
    pass


@dataclass(frozen=True)
class Guess:
    type: ir.Type


PASSES = {
    "verify": verify,
    "print": lambda function: listing(function, Target()),
    "dry run": lambda function: list(dryrun.visits(function, [range(1)])),
    "trace": lambda function: instrument(function),
}


@pytest.mark.parametrize("name", PASSES)
@pytest.mark.parametrize("statement", [Jump(), ir.Declare(K, value=Guess(ir.INDEX))])
def test_an_unknown_node_is_an_error_in_every_pass(name, statement):
    with pytest.raises(cf.ClfuseError, match=r"(Jump|Guess) is not a kind of IR node"):
        PASSES[name](kernel(when(TRUE, statement)))


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        (ir.Atomic(AtomicOp.MIN, OUT, AT, (X,)), "cannot change a cell of float32"),
        (ir.Atomic(AtomicOp.ADD, OUT, AT, (X, X)), "takes 1 operands"),
        (ir.Atomic(AtomicOp.ADD, SOURCE, AT, (X,)), "may store to"),
        (ir.Atomic(AtomicOp.ADD, OUT, AT, (N,)), "operand is int32"),
        (ir.Atomic(AtomicOp.ADD, OUT, AT, (X,), V), "target is float32×4"),
        (replace(loop(), advance=Opcode.SUB), "cannot advance"),
    ],
)
def test_a_malformed_atomic_or_loop_is_refused(statement, words):
    with pytest.raises(IRError, match=words):
        verify(kernel(statement))
