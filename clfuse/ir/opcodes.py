"""The closed set of operations in the IR. Every pass reads what it needs from this one table."""

import math
from collections.abc import Callable
from enum import Enum, auto, unique
from typing import Any

import numpy as np

from clfuse.core.layout import Array
from clfuse.ir.errors import IRError


class Typing(Enum):
    """How the types of an operation's operands and result hang together."""

    SAME = auto()  # operands and result have one type
    TEST = auto()  # operands have one type, and the result is a bool for each lane
    SELECT = auto()  # (condition, if true, if false)
    CONVERT = auto()  # (value), to another dtype of the same width
    SCALE = auto()  # (value, an int for each of its lanes)
    ROW = auto()  # (array, index)
    LANES = auto()  # (vector, first lane)
    HALF = auto()  # (vector), to every other one of its lanes
    BITS = auto()  # (vector), to the same bits in lanes of another size
    PACK = auto()  # the parts of a vector, or one scalar to repeat
    ID = auto()  # (dimension), to an int
    FRAGMENT = auto()  # (8 floats), to 4 uints
    ATOMIC = auto()  # (buffer), to what its first cell held


def _divide(a: Array, b: Array) -> Any:
    """C rounds a quotient of integers towards zero."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _each(function: Callable[[float], float]) -> Callable[[Array], Array]:
    """NumPy lacks this function, so Python's is called on each element."""
    return lambda x: np.fromiter(map(function, x.ravel().tolist()), float, x.size).reshape(x.shape)


def _by_magnitude(beats: np.ufunc, tie: np.ufunc) -> Callable[[Array, Array], Array]:
    return lambda a, b: np.select([beats(abs(a), abs(b)), beats(abs(b), abs(a))], [a, b], tie(a, b))


def _swizzled(row: Array, column: Array, columns: Array) -> Any:
    chunks = np.clip(columns // 8, 1, 8)
    return row * columns + (column ^ (row // (8 // chunks) % chunks * 8))


def _round_away(x: Array) -> Any:
    whole = np.trunc(x)
    return whole + np.copysign(abs(x - whole) >= 0.5, x)


@unique
class Opcode(Enum):
    """Each entry is the arguments of `__init__`."""

    def __init__(
        self,
        spelling: str,
        arity: int | None,
        kinds: str,
        meaning: Callable[..., Any] | None,
        typing: Typing = Typing.SAME,
        precedence: int = 0,
    ) -> None:
        self.spelling = spelling  # in OpenCL C; empty if it depends on the types
        self.arity = arity  # None for one operand or more
        self.kinds = kinds  # the NumPy kinds of dtype that it works on
        self.meaning = meaning  # on NumPy arrays; None if the operands' values do not decide it
        self.typing = typing
        self.precedence = precedence  # how tightly a C operator binds; 0 for anything else
        self.is_call = spelling.isidentifier()

    def __repr__(self) -> str:
        return f"Opcode.{self.name}"

    # C's operators
    OR = "||", 2, "b", np.logical_or, Typing.SAME, 1
    AND = "&&", 2, "b", np.logical_and, Typing.SAME, 2
    BIT_OR = "|", 2, "iu", np.bitwise_or, Typing.SAME, 3
    BIT_XOR = "^", 2, "iu", np.bitwise_xor, Typing.SAME, 4
    BIT_AND = "&", 2, "iu", np.bitwise_and, Typing.SAME, 5
    EQ = "==", 2, "biuf", np.equal, Typing.TEST, 6
    NE = "!=", 2, "biuf", np.not_equal, Typing.TEST, 6
    LT = "<", 2, "iuf", np.less, Typing.TEST, 7
    LE = "<=", 2, "iuf", np.less_equal, Typing.TEST, 7
    GT = ">", 2, "iuf", np.greater, Typing.TEST, 7
    GE = ">=", 2, "iuf", np.greater_equal, Typing.TEST, 7
    SHL = "<<", 2, "iu", np.left_shift, Typing.SAME, 8
    SHR = ">>", 2, "iu", np.right_shift, Typing.SAME, 8
    ADD = "+", 2, "iuf", np.add, Typing.SAME, 9
    SUB = "-", 2, "iuf", np.subtract, Typing.SAME, 9
    MUL = "*", 2, "iuf", np.multiply, Typing.SAME, 10
    DIV = "/", 2, "iuf", _divide, Typing.SAME, 10
    MOD = "%", 2, "iu", np.fmod, Typing.SAME, 10
    NEG = "-", 1, "iuf", np.negative, Typing.SAME, 11
    NOT = "!", 1, "b", np.logical_not, Typing.SAME, 11
    BIT_NOT = "~", 1, "iu", np.invert, Typing.SAME, 11

    # Choices, conversions and the parts of a tile
    SELECT = "", 3, "biuf", np.where, Typing.SELECT
    CONVERT = "", 1, "iuf", np.asarray, Typing.CONVERT
    SATURATE = "", 1, "iu", None, Typing.CONVERT
    ROW = "", 2, "biuf", None, Typing.ROW
    LANES = "", 2, "biuf", None, Typing.LANES
    EVEN = ".even", 1, "biuf", None, Typing.HALF
    ODD = ".odd", 1, "biuf", None, Typing.HALF
    AS_WORDS = "", 1, "u", None, Typing.BITS
    PACK = "", None, "biuf", None, Typing.PACK

    # The work-item's place, and atomics
    GLOBAL_ID = "get_global_id", 1, "i", None, Typing.ID
    LOCAL_ID = "get_local_id", 1, "i", None, Typing.ID
    GROUP_ID = "get_group_id", 1, "i", None, Typing.ID
    GLOBAL_SIZE = "get_global_size", 1, "i", None, Typing.ID
    ATOMIC_INC = "atomic_inc", 1, "iu", None, Typing.ATOMIC

    # Helpers of warps.cl that each lane calls for itself
    SWIZZLED = "swizzled", 3, "i", _swizzled
    TO_FRAGMENT = "to_fragment", 1, "u", None, Typing.FRAGMENT
    EXP2_FLUSHED = "exp2_flushed", 1, "f", np.exp2  # of 8 floats

    # Functions of integers
    MIN = "min", 2, "iu", np.minimum
    MAX = "max", 2, "iu", np.maximum
    POPCOUNT = "popcount", 1, "u", np.bitwise_count

    # (a, b, sum): the sum plus the dot product of the small integers in two words. See dots.py.
    DOT2_S16 = "dot2_s16", 3, "u", None
    DOT4_S8_S8 = "dot4_s8_s8", 3, "u", None
    DOT4_S8_U8 = "dot4_s8_u8", 3, "u", None
    DOT4_U8_S8 = "dot4_u8_s8", 3, "u", None
    DOT4_U8_U8 = "dot4_u8_u8", 3, "u", None

    # A float times a power of two
    LDEXP = "ldexp", 2, "f", np.ldexp, Typing.SCALE

    # Tests of floats
    ISFINITE = "isfinite", 1, "f", np.isfinite, Typing.TEST
    ISINF = "isinf", 1, "f", np.isinf, Typing.TEST
    ISNAN = "isnan", 1, "f", np.isnan, Typing.TEST
    SIGNBIT = "signbit", 1, "f", np.signbit, Typing.TEST

    # Every math function of OpenCL 1.2 that takes only floats and gives one
    ACOS = "acos", 1, "f", np.arccos
    ACOSH = "acosh", 1, "f", np.arccosh
    ACOSPI = "acospi", 1, "f", lambda x: np.arccos(x) / np.pi
    ASIN = "asin", 1, "f", np.arcsin
    ASINH = "asinh", 1, "f", np.arcsinh
    ASINPI = "asinpi", 1, "f", lambda x: np.arcsin(x) / np.pi
    ATAN = "atan", 1, "f", np.arctan
    ATAN2 = "atan2", 2, "f", np.arctan2
    ATAN2PI = "atan2pi", 2, "f", lambda y, x: np.arctan2(y, x) / np.pi
    ATANH = "atanh", 1, "f", np.arctanh
    ATANPI = "atanpi", 1, "f", lambda x: np.arctan(x) / np.pi
    CBRT = "cbrt", 1, "f", np.cbrt
    CEIL = "ceil", 1, "f", np.ceil
    COPYSIGN = "copysign", 2, "f", np.copysign
    COS = "cos", 1, "f", np.cos
    COSH = "cosh", 1, "f", np.cosh
    COSPI = "cospi", 1, "f", lambda x: np.cos(np.pi * x)
    ERF = "erf", 1, "f", _each(math.erf)
    ERFC = "erfc", 1, "f", _each(math.erfc)
    EXP = "exp", 1, "f", np.exp
    EXP10 = "exp10", 1, "f", lambda x: 10.0**x
    EXP2 = "exp2", 1, "f", np.exp2
    EXPM1 = "expm1", 1, "f", np.expm1
    FABS = "fabs", 1, "f", np.fabs
    FDIM = "fdim", 2, "f", lambda a, b: np.where(a <= b, 0, a - b)
    FLOOR = "floor", 1, "f", np.floor
    FMA = "fma", 3, "f", lambda a, b, c: a * b + c
    FMAX = "fmax", 2, "f", np.fmax
    FMIN = "fmin", 2, "f", np.fmin
    FMOD = "fmod", 2, "f", np.fmod
    HYPOT = "hypot", 2, "f", np.hypot
    LGAMMA = "lgamma", 1, "f", _each(math.lgamma)
    LOG = "log", 1, "f", np.log
    LOG10 = "log10", 1, "f", np.log10
    LOG1P = "log1p", 1, "f", np.log1p
    LOG2 = "log2", 1, "f", np.log2
    LOGB = "logb", 1, "f", lambda x: np.floor(np.log2(abs(x)))
    MAD = "mad", 3, "f", lambda a, b, c: a * b + c
    MAXMAG = "maxmag", 2, "f", _by_magnitude(np.greater, np.fmax)
    MINMAG = "minmag", 2, "f", _by_magnitude(np.less, np.fmin)
    NEXTAFTER = "nextafter", 2, "f", np.nextafter
    POW = "pow", 2, "f", np.power
    POWR = "powr", 2, "f", lambda x, y: np.exp(y * np.log(x))
    REMAINDER = "remainder", 2, "f", lambda a, b: a - b * np.rint(a / b)
    RINT = "rint", 1, "f", np.rint
    ROUND = "round", 1, "f", _round_away
    RSQRT = "rsqrt", 1, "f", lambda x: 1 / np.sqrt(x)
    SIN = "sin", 1, "f", np.sin
    SINH = "sinh", 1, "f", np.sinh
    SINPI = "sinpi", 1, "f", lambda x: np.sin(np.pi * x)
    SQRT = "sqrt", 1, "f", np.sqrt
    TAN = "tan", 1, "f", np.tan
    TANH = "tanh", 1, "f", np.tanh
    TANPI = "tanpi", 1, "f", lambda x: np.tan(np.pi * x)
    TGAMMA = "tgamma", 1, "f", _each(math.gamma)
    TRUNC = "trunc", 1, "f", np.trunc


@unique
class AtomicOp(Enum):
    """What an atomic statement does to its cell. Each is (spelling, arity, kinds) as above."""

    def __init__(self, spelling: str, arity: int, kinds: str) -> None:
        self.spelling, self.arity, self.kinds = spelling, arity, kinds

    ADD = "atomic_add", 1, "iuf"
    MIN = "atomic_min", 1, "iu"
    MAX = "atomic_max", 1, "iu"
    EXCHANGE = "atomic_xchg", 1, "iuf"
    COMPARE_EXCHANGE = "atomic_cmpxchg", 2, "iu"  # (expected, new)


@unique
class WarpOp(Enum):
    """The helpers of warps.cl that are statements. Each is the arguments of `__init__`."""

    def __init__(
        self, spelling: str, operands: str, result: str, places: int = 0, turn: str = ""
    ) -> None:
        self.spelling = spelling
        self.operands, self.result = operands.split(), result  # OpenCL's types
        self.places = places  # in memory, of which the first is local
        self.turn = turn  # the last argument of a fragment's load
        self.exchanges = bool(result) and not places  # whether its twin has barriers

    MMA = "mma_16x16", "float8 uint4 uint4", "float8"
    SHUFFLE_XOR = "shuffle_xor", "float int", "float"
    LOAD_FRAGMENT = "load_fragment", "", "uint4", 1, "AS_STORED"
    LOAD_TRANSPOSED = "load_fragment", "", "uint4", 1, "TRANSPOSED"
    COPY = "copy_chunk", "int", "", 2
    START_COPY = "start_copy", "int", "", 2
    COMMIT = "commit_copies", "", ""
    WAIT = "wait_for_copies", "int", ""


FLOAT_FUNCTIONS = {
    op.spelling: op
    for op in Opcode
    if op.is_call and op.kinds == "f" and op.typing is not Typing.SCALE
}


def float_function(name: str) -> Opcode:
    """The built-in function of floats that OpenCL calls `name`."""
    if name not in FLOAT_FUNCTIONS:
        raise IRError(f"{name!r} is not among the functions of floats in clfuse.ir.opcodes.")
    return FLOAT_FUNCTIONS[name]
