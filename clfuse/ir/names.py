"""Users' names and text, made safe for OpenCL source."""

import re
import unicodedata

from clfuse.ir.opcodes import Opcode, WarpOp

_FUNCTIONS = frozenset(op.spelling for op in Opcode if op.is_call) | {op.spelling for op in WarpOp}
_RESERVED = re.compile(
    r"""
    (loose_)?(u?(char|short|int|long)|half|float|double|bool|quad)(\d+(x\d+)?)?
    | (as|convert|get|atomic|atom|native|cl|cles|clk|memory|round_to)_\w* | v(load|store)\w* | \w+_t
    | auto|break|case|const|continue|default|do|else|enum|extern|for|goto|if|inline|register
    | restrict|return|signed|sizeof|static|struct|switch|typedef|union|unsigned|void|volatile|while
    | kernel|global|local|constant|private|generic|uniform|pipe|read_only|write_only|read_write
    | complex|imaginary|true|false|main|defined|typeof|asm|linux|unix|vec_step|kernel_exec
    | barrier|printf|clamp|select|abs|i | item_in_group|first_halves|lane_exchange
    | (sin|cos|tan|wave)_float\d* | (exp|expm1|log|log1p|tanh|erf|erfc|pow)_float\d*
    | (to|from)_half\d+_bits
    | (split|atanh_rest|log|long_log|long_exp|pow)_double\d*
    """,
    re.VERBOSE,
)
# Drivers define macros of their own, and these families cover them.
_MACRO = re.compile(
    r"(M|FLT|DBL|HALF|FP|CL|CLK|POCL|LLVM|CLANG|IMG|ATOMIC|MAX|HUGE|HAS)_\w+|\w+_(MAX|MIN|BIT)"
    r"|NAN|NULL|INFINITY|MAXFLOAT|INTTYPE|UNROLL|MAXIMUM|MINIMUM"
    r"|(USE|NO)_PTX|PTX_UNROLL|INLINED|(UN)?SWIZZLED|AS_STORED|TRANSPOSED|FOR_[AB]|CELL_AT|MMA_16X8"
)


def _ascii(char: str) -> str:
    if char.isascii():
        return char if char.isalnum() else "_"
    name = unicodedata.name(char, "")
    return name.split()[-1].lower() if name.startswith("GREEK") else f"u{ord(char):04x}"


def identifier(text: str) -> str:
    """A legal name that reads like `text`: α becomes alpha, and kernel becomes kernel_."""
    name = re.sub(r"\W", "_", "".join(map(_ascii, text)))[:64]
    if not name[:1].isalpha():
        name = "v" + name
    is_taken = name in _FUNCTIONS or _RESERVED.fullmatch(name) or _MACRO.fullmatch(name)
    return name + "_" if is_taken else name


def comment_lines(text: str) -> list[str]:
    """`text` as // comments. A final backslash, or its trigraph, would swallow the next line."""
    lines = (
        "".join(char if char.isprintable() else " " for char in line).rstrip()
        for line in text.splitlines() or [""]
    )
    return [f"// {line}." if line.endswith(("\\", "??/")) else f"// {line}" for line in lines]


def format_text(text: str) -> str:
    """`text` as part of a printf format."""
    plain = {ord("%"): "%%", ord("\n"): "\\n"}
    return "".join(
        plain.get(byte)
        or (chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}")
        for byte in text.replace("\0", " ").encode(errors="replace")
    )
