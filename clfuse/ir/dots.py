"""Dot products of the small integers in 32-bit words: one instruction, or plain OpenCL."""

from clfuse.core.layout import DType
from clfuse.ir.opcodes import Opcode

_OF_BYTES = {
    "ii": Opcode.DOT4_S8_S8,
    "iu": Opcode.DOT4_S8_U8,
    "ui": Opcode.DOT4_U8_S8,
    "uu": Opcode.DOT4_U8_U8,
}
OPCODES = frozenset([Opcode.DOT2_S16, *_OF_BYTES.values()])

# By the words in a vector: the feature of x86 that has pmaddwd, and clang's name for it.
_X86 = {16: ("__AVX512BW__", "pmaddwd512"), 8: ("__AVX2__", "pmaddwd256")}


def opcode(a: DType, b: DType) -> Opcode:
    """For words that hold terms of these types."""
    return Opcode.DOT2_S16 if a.itemsize == 2 else _OF_BYTES[a.kind + b.kind]


def name_of(op: Opcode, width: int) -> str:
    return op.spelling + f"_x{width}" * (width > 1)


def _function(op: Opcode, width: int, body: list[str]) -> list[str]:
    kind = "uint" + str(width) * (width > 1)
    return [f"{kind} {name_of(op, width)}({kind} a, {kind} b, {kind} sum)", "{", *body, "}"]


def _of_pairs(width: int) -> dict[str, list[str]]:
    op, n = Opcode.DOT2_S16, str(width) * (width > 1)
    found: dict[str, list[str]] = {}
    body = [
        f"    const int{n} low = (as_int{n}(a << 16) >> 16) * (as_int{n}(b << 16) >> 16);",
        f"    const int{n} high = (as_int{n}(a) >> 16) * (as_int{n}(b) >> 16);",
        f"    return sum + as_uint{n}(low) + as_uint{n}(high);",
    ]
    if width == 16:
        found, half = _of_pairs(8), name_of(op, 8)
        body = [f"    return (uint16)({half}(a.lo, b.lo, sum.lo), {half}(a.hi, b.hi, sum.hi));"]
    if width in _X86:
        feature, builtin = _X86[width]
        body = [
            f"#ifdef {feature}",
            f"    typedef short pairs __attribute__((vector_size({4 * width})));",
            f"    return sum + as_uint{n}(__builtin_ia32_{builtin}((pairs)a, (pairs)b));",
            "#else",
            *body,
            "#endif",
        ]
    comment = "// Each word holds two shorts. Multiply a's by b's, and add both products to sum."
    return found | {name_of(op, width): [comment, *_function(op, width, body)]}


def _of_bytes(op: Opcode, width: int) -> dict[str, list[str]]:
    kinds = next(kinds for kinds, each in _OF_BYTES.items() if each == op)
    a, b = ("as_char4" if kind == "i" else "as_uchar4" for kind in kinds)
    types = ".".join("s32" if kind == "i" else "u32" for kind in kinds)
    body = [
        "#if defined(__NV_CL_C_VERSION) && !defined(NO_PTX)",
        f'    asm("dp4a.{types} %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));',
        "    return sum;",
        "#else",
        f"    const int4 products = convert_int4({a}(a)) * convert_int4({b}(b));",
        "    return sum + (uint)(products.s0 + products.s1 + products.s2 + products.s3);",
        "#endif",
    ]
    comment = "// Each word holds four bytes. Multiply a's by b's, and add the products to sum."
    found = {op.spelling: [comment, *_function(op, 1, body)]}
    if width > 1:
        lanes = [
            f"    sum.s{n:x} = {op.spelling}(a.s{n:x}, b.s{n:x}, sum.s{n:x});" for n in range(width)
        ]
        found[name_of(op, width)] = _function(op, width, [*lanes, "    return sum;"])
    return found


def definitions(op: Opcode, width: int) -> dict[str, list[str]]:
    """The helper for vectors of this width, after those that it calls."""
    return _of_pairs(width) if op == Opcode.DOT2_S16 else _of_bytes(op, width)
