"""What a driver declares before the user's text, and the parser's wheel lacks."""

from collections.abc import Collection

import numpy as np

SCALARS = {
    name: np.dtype(code)
    for name, code in {
        "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4",
        "long": "i8", "ulong": "u8", "half": "f2", "float": "f4", "double": "f8",
    }.items()
}  # fmt: skip
WIDTHS = (2, 3, 4, 8, 16)

_EXTENSIONS = [
    "cl_khr_byte_addressable_store",
    *(
        f"cl_khr_{which}_{level}_atomics"
        for which in ("global_int32", "local_int32", "int64")
        for level in ("base", "extended")
    ),
]
_INTEGERS = {
    "__OPENCL_VERSION__": "120", "__OPENCL_C_VERSION__": "120", "__ENDIAN_LITTLE__": "1",
    "CL_VERSION_1_0": "100", "CL_VERSION_1_1": "110", "CL_VERSION_1_2": "120",
    "CHAR_BIT": "8", "CHAR_MAX": "127", "CHAR_MIN": "(-127-1)", "SCHAR_MAX": "127",
    "SCHAR_MIN": "(-127-1)", "UCHAR_MAX": "255", "SHRT_MAX": "32767", "SHRT_MIN": "(-32767-1)",
    "USHRT_MAX": "65535", "INT_MAX": "2147483647", "INT_MIN": "(-2147483647-1)",
    "UINT_MAX": "0xffffffff", "LONG_MAX": "0x7fffffffffffffffL",
    "LONG_MIN": "(-0x7fffffffffffffffL-1)", "ULONG_MAX": "0xffffffffffffffffUL",
    "FLT_DIG": "6", "FLT_MANT_DIG": "24", "FLT_MAX_10_EXP": "38", "FLT_MAX_EXP": "128",
    "FLT_MIN_10_EXP": "(-37)", "FLT_MIN_EXP": "(-125)", "FLT_RADIX": "2",
    "DBL_DIG": "15", "DBL_MANT_DIG": "53", "DBL_MAX_10_EXP": "308", "DBL_MAX_EXP": "1024",
    "DBL_MIN_10_EXP": "(-307)", "DBL_MIN_EXP": "(-1021)", "NULL": "0",
}  # fmt: skip
_MATH = "E LOG2E LOG10E LN2 LN10 PI PI_2 PI_4 1_PI 2_PI 2_SQRTPI SQRT2 SQRT1_2"
# These stay in the expanded text by name, for the driver to fill in. The parser needs only a type.
_FLOATS = ["FLT_MAX", "FLT_MIN", "FLT_EPSILON", "MAXFLOAT", "HUGE_VALF", "INFINITY", "NAN"]
_FLOATS += [f"M_{name}_F" for name in _MATH.split()]
_DOUBLES = ["DBL_MAX", "DBL_MIN", "DBL_EPSILON", "HUGE_VAL"]
_DOUBLES += [f"M_{name}" for name in _MATH.split()]
_FLAGS = ["CLK_LOCAL_MEM_FENCE", "CLK_GLOBAL_MEM_FENCE", "FP_ILOGB0", "FP_ILOGBNAN"]


def _named(has_double: bool) -> dict[str, str]:
    return {
        **dict.fromkeys(_FLOATS, "1.0f"),
        **dict.fromkeys(_DOUBLES if has_double else [], "1.0"),
        **dict.fromkeys(["HALF_MAX", "HALF_MIN", "HALF_EPSILON"], "1.0h"),
        **{name: str(value) for value, name in enumerate(_FLAGS, 1)},
    }


def macros(has_double: bool) -> dict[str, str]:
    """The predefined macros, for the preprocessor."""
    extensions = [*_EXTENSIONS, "cl_khr_fp64"] if has_double else _EXTENSIONS
    return {
        **_INTEGERS,
        **dict.fromkeys(extensions, "1"),
        **{name: name for name in _named(has_double)},
    }


def header(words: Collection[str], has_double: bool) -> str:
    """The declarations that text made of `words` needs, for the parser."""
    lines = [f"typedef unsigned {name} u{name};" for name in ("char", "short", "int", "long")]
    lines += [
        "typedef ulong size_t, uintptr_t; typedef long ptrdiff_t, intptr_t;",
        "typedef uint cl_mem_fence_flags;",
        "#define __opencl_c_named_address_space_builtins 1",
        "int printf(__constant const char *, ...);",
        "#pragma OPENCL EXTENSION cl_khr_fp16 : enable",
    ]
    sizes = {}
    for name, dtype in SCALARS.items():
        if has_double or name != "double":
            sizes[name] = dtype.itemsize
            for n in WIDTHS:
                sizes[f"{name}{n}"] = dtype.itemsize * (4 if n == 3 else n)
                lines.append(f"typedef {name} {name}{n} __attribute__((ext_vector_type({n})));")
    lines += [
        f"{result} __attribute__((overloadable)) as_{result}({argument});"
        for result in sizes
        if f"as_{result}" in words
        for argument in sizes
        if sizes[argument] == sizes[result]
    ]
    lines.append("#pragma OPENCL EXTENSION cl_khr_fp16 : disable")
    lines += [f"#define {name} {value}" for name, value in _named(has_double).items()]
    return "\n".join(lines) + "\n"
