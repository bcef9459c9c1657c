"""How OpenCL C 1.2 spells types, constants and expressions."""

import math

import numpy as np

from clfuse.core.layout import DType
from clfuse.core.target import Target
from clfuse.ir import dots, elementary, warps
from clfuse.ir import nodes as ir
from clfuse.ir.errors import unknown_node
from clfuse.ir.opcodes import AtomicOp, Opcode, Typing

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long"}
_SUM, _PREFIX = Opcode.ADD.precedence, Opcode.NEG.precedence
_ATOM = _PREFIX + 1
_EXTREMES = {Opcode.LT: "MAXIMUM", Opcode.GT: "MINIMUM"}

Text = tuple[str, int]  # source, and how tightly it binds


def memory_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return {2: "half", 4: "float", 8: "double"}[dtype.itemsize]
    return ("" if dtype.kind == "i" else "u") + _INTEGERS[dtype.itemsize]


def _suffix(width: int) -> str:
    return str(width) if width > 1 else ""


def register_type(kind: ir.Type) -> str:
    """float16 is held in float. A vector of bool is a mask of -1 and 0, as comparisons give."""
    if kind.dtype == ir.BOOL:
        return "bool" if kind.width == 1 else f"int{kind.width}"
    return memory_type(ir.FLOAT if kind.dtype == ir.HALF else kind.dtype) + _suffix(kind.width)


def _constant(const: ir.Const) -> Text:
    dtype, value = const.type.dtype, const.value
    if dtype == ir.BOOL:
        return str(bool(value)).lower(), _ATOM
    if dtype.kind == "f" and not math.isfinite(value):
        text = "NAN" if math.isnan(value) else "-" * (value < 0) + "INFINITY"
        return "(double)" * (dtype == ir.DOUBLE) + text, _PREFIX
    if dtype.kind == "f":
        text = repr(value) if dtype == ir.DOUBLE else str(np.float32(value)) + "f"
    elif dtype.itemsize < 4:
        return f"({memory_type(dtype)}){value}", _PREFIX
    elif dtype.kind == "i" and value == np.iinfo(dtype).min:
        text = f"{memory_type(dtype).upper()}_MIN"
    else:
        text = str(value) + "u" * (dtype.kind == "u") + "L" * (dtype.itemsize == 8)
    return text, _PREFIX if text.startswith("-") else _ATOM


def _repeated(expr: ir.Expr) -> ir.Expr | None:
    is_splat = isinstance(expr, ir.Op) and expr.op == Opcode.PACK and len(expr.args) == 1
    return expr.args[0] if isinstance(expr, ir.Op) and is_splat else None


def narrowed(expr: ir.Expr) -> ir.Expr:
    """The scalar that a vector repeats, for the places where OpenCL widens it unasked."""
    scalar = _repeated(expr)
    return expr if scalar is None or expr.type.dtype == ir.BOOL else scalar


def _narrow_one(a: ir.Expr, b: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
    return (a, narrowed(b)) if _repeated(b) else (narrowed(a), b)


def _extreme(select: ir.Op) -> tuple[Opcode, ir.Expr, ir.Expr] | None:
    """The comparison and operands, if this is `a < b || isnan(b) ? b : a`, or the same with >."""
    match select.args:
        case (
            ir.Op(op=Opcode.OR, args=(ir.Op() as order, ir.Op(op=Opcode.ISNAN, args=(tested,)))),
            b,
            a,
        ) if order.op in _EXTREMES and order.args == (a, b) and tested == b:
            return order.op, a, b
    return None


class Speller:
    """Spells expressions, and notes what they need declared."""

    def __init__(self, target: Target, in_half: bool = False) -> None:
        self.in_half = in_half  # whether float16 is held in half, which needs cl_khr_fp16
        self.wide_casts = target.casts_for_wide_access
        self.unaligned_casts = target.casts_at_any_address
        self.adds_to_pointers = target.adds_to_pointers
        self.separates_huge_angles = target.separates_huge_angles
        self.names: set[str] = set()
        self.helpers: dict[str, list[str]] = {}  # the functions to define, callees first
        self.has_fma = target.has_fma
        self.slow_functions = target.slow_functions if target.has_fma else frozenset()
        if not target.has_float64:
            self.slow_functions -= {"pow"}  # Ours works in double.
        self.uses_double = False
        self.right_factors: set[str | None] = set()  # the fragments that are some mma's B

    def __call__(self, expr: ir.Expr, at_least: int = 0) -> str:
        text, level = self._text(expr)
        return text if level >= at_least else f"({text})"

    def _is_native_half(self, dtype: DType) -> bool:
        return self.in_half and dtype == ir.HALF

    def register_type(self, kind: ir.Type) -> str:
        is_half = self._is_native_half(kind.dtype)
        return "half" + _suffix(kind.width) if is_half else register_type(kind)

    def _register_bytes(self, dtype: DType) -> int:
        is_widened = dtype in (ir.BOOL, ir.HALF) and not self._is_native_half(dtype)
        return 4 if is_widened else dtype.itemsize

    def mask(self, flag: ir.Expr) -> str:
        """A value as it stands in a lane of a vector."""
        if flag.type != ir.FLAG:
            return self(flag)
        if isinstance(flag, ir.Const):
            return str(-int(flag.value))
        return f"-(int){self(flag, _PREFIX)}"

    def target(self, expr: ir.Expr) -> str:
        if isinstance(expr, ir.Op) and expr.op == Opcode.LANES:
            first = expr.args[1]
            assert isinstance(first, ir.Const)
            picked = "0123456789abcdef"[first.value : first.value + expr.type.width]
            return f"{self(expr.args[0], _ATOM)}.s{picked}"
        return self(expr)

    def _text(self, expr: ir.Expr) -> Text:
        if not isinstance(expr, ir.Expr):
            raise unknown_node(expr)
        self.uses_double |= expr.type.dtype == ir.DOUBLE
        if isinstance(expr, ir.Const):
            text, level = _constant(expr)
            is_half = self._is_native_half(expr.type.dtype)
            return (f"(half){text}", _PREFIX) if is_half else (text, level)
        if isinstance(expr, ir.Name):
            self.names.add(expr.name)
            return expr.name, _ATOM
        if isinstance(expr, ir.Load):
            return self.access(expr), _PREFIX
        op, args, kind = expr.op, expr.args, expr.type
        if not isinstance(op, Opcode):
            raise unknown_node(op)
        if op == Opcode.FMA and not self.has_fma:
            return self._text(ir.Op(kind, Opcode.ADD, (ir.Op(kind, Opcode.MUL, args[:2]), args[2])))
        if op == Opcode.ROW:
            return f"{self(args[0])}[{self(args[1])}]", _ATOM
        if op == Opcode.LANES:
            text = self.target(expr)
            return (f"{text} != 0", Opcode.NE.precedence) if kind == ir.FLAG else (text, _ATOM)
        if op.typing is Typing.HALF:
            return self(args[0], _ATOM) + op.spelling, _ATOM
        if op == Opcode.PACK:
            return f"({self.register_type(kind)})({', '.join(map(self.mask, args))})", _PREFIX
        if op.typing is Typing.BITS:
            return f"as_{memory_type(kind.dtype)}{_suffix(kind.width)}({self(args[0])})", _ATOM
        if op in dots.OPCODES:
            self.helpers |= dots.definitions(op, kind.width)
            return f"{dots.name_of(op, kind.width)}({', '.join(map(self, args))})", _ATOM
        if op == Opcode.SELECT:
            return self._select(expr)
        if op.typing is Typing.CONVERT:
            return self._convert(expr)
        if (
            op.typing is Typing.TEST
            and kind.width > 1
            and self._register_bytes(args[0].type.dtype) != 4
        ):
            return f"convert_int{kind.width}({self._operator(expr)[0]})", _ATOM
        text, level = self._operator(expr)
        if op.typing is Typing.ID:
            return f"(int){text}", _PREFIX
        if kind.width == 1 and kind.dtype.kind in "iu" and kind.dtype.itemsize < 4:
            # C widens a small scalar to int, where NumPy wraps.
            if op == Opcode.MUL:
                text = f"(uint){self(args[0], _PREFIX)} * {self(args[1], _PREFIX)}"
            return f"({self.register_type(kind)})({text})", _PREFIX
        return text, level

    def _function(self, call: ir.Op) -> str:
        """The name to call: OpenCL's own, or that of a helper that wraps or replaces it."""
        name, (dtype, width), kind = call.op.spelling, call.type, self.register_type(call.type)
        if name in warps.helper_names():
            self.helpers |= warps.definitions(name)
        if (own := name + "_double" * (dtype == ir.DOUBLE)) in self.slow_functions:
            self.helpers |= elementary.definitions(own, width, self.slow_functions)
            self.uses_double |= any("_double" in helper for helper in self.helpers)
            return f"{name}_{kind}"
        is_wave = (
            call.op in (Opcode.SIN, Opcode.COS, Opcode.TAN) and width > 1 and dtype != ir.DOUBLE
        )
        if not (is_wave and self.separates_huge_angles):
            return name
        self.helpers[f"{name}_{kind}"] = _wave_function(name, kind, width)
        return f"{name}_{kind}"

    def _operator(self, expr: ir.Op) -> Text:
        op, args = expr.op, expr.args
        if op.is_call:
            return f"{self._function(expr)}({', '.join(map(self, args))})", _ATOM
        if op.arity == 1:
            return op.spelling + self(args[0], _ATOM), op.precedence
        left, right = (
            (args[0], narrowed(args[1])) if op in (Opcode.SHL, Opcode.SHR) else _narrow_one(*args)
        )
        level = op.precedence
        # Compilers warn of these mixtures, and readers stumble on them.
        if op in (Opcode.BIT_AND, Opcode.BIT_OR, Opcode.BIT_XOR, Opcode.SHL, Opcode.SHR):
            least = (_PREFIX, _PREFIX)
        elif op.typing is Typing.TEST:
            least = (_SUM, _SUM)
        elif op == Opcode.OR:
            same = isinstance(left, ir.Op) and left.op == op
            least = (level if same else level + 2, level + 2)
        else:
            least = (level, level + 1)
        return f"{self(left, least[0])} {op.spelling} {self(right, least[1])}", level

    def _select(self, expr: ir.Op) -> Text:
        if extreme := _extreme(expr):
            order, a, b = extreme
            self.helpers[_EXTREMES[order]] = _extreme_macro(order)
            return f"{_EXTREMES[order]}({self(a)}, {self(b)})", _ATOM
        condition, *choices = expr.args
        condition = _repeated(condition) or condition
        size = self._register_bytes(expr.type.dtype)
        if condition.type.width == 1:
            test = self(condition, 1)
        elif (
            isinstance(condition, ir.Op)
            and condition.op.typing is Typing.TEST
            and self._register_bytes(condition.args[0].type.dtype) == size
        ):
            test = self._operator(condition)[0]
        elif size == 4:
            test = self(condition, 1)
        else:
            # A vector condition needs lanes as wide as those it chooses between.
            test = f"convert_{_INTEGERS[size]}{expr.type.width}({self(condition)})"
        if_true, if_false = _narrow_one(*choices)
        text = f"{test} ? {self(if_true, 1)} : {self(if_false, 1)}"
        if expr.type.width == 1 and size < 4:
            return f"({self.register_type(expr.type)})({text})", _PREFIX
        return text, 0

    def _convert(self, expr: ir.Op) -> Text:
        (value,) = expr.args
        wanted = self.register_type(expr.type)
        if expr.type.dtype == ir.HALF and not self.in_half:
            source = (
                value.type if value.type.dtype == ir.DOUBLE else expr.type._replace(dtype=ir.FLOAT)
            )
            name = f"round_to_half_{self.register_type(source)}"
            self.helpers[name] = _rounding_function(name, source)
            return f"{name}({self(ir.Op(source, Opcode.CONVERT, (value,)))})", _ATOM
        match value:
            case ir.Op(op=Opcode.CONVERT, args=(inner,)) if value.type.dtype == ir.FLOAT:
                if self._is_native_half(inner.type.dtype) and inner.type == expr.type:
                    return self._text(inner)  # A float holds any half exactly.
        if wanted == self.register_type(value.type):
            return self._text(value)
        if expr.op == Opcode.CONVERT and expr.type.width == 1:
            return f"({wanted}){self(value, _PREFIX)}", _PREFIX
        mode = "_sat" * (expr.op is Opcode.SATURATE)
        return f"convert_{wanted}{mode}({self(value)})", _ATOM

    def access(self, access: ir.Load | ir.Store) -> str:
        """A load as an expression, or a store as a statement without its semicolon."""
        view, width = access.view, access.type.width
        position = ir.position(view, access.index)
        value = self(access.value) if isinstance(access, ir.Store) else None
        space = "__local" if view.local else "__global"
        base = view.buffer
        converts = view.dtype == ir.HALF and not self._is_native_half(access.type.dtype)
        if view.local and view.dtype == ir.HALF and not self.in_half:
            base = f"(__local half *){base}"
        pointer = base if position == ir.ZERO else f"{base} + {self(position, _SUM)}"
        if not converts and width == 1:
            is_sum = self.adds_to_pointers and value is None and self._text(position)[1] == _SUM
            place = f"*({pointer})" if is_sum else f"{base}[{self(position)}]"
        elif not converts and (vector := self._pointee(access, position)):
            const = "const " * (value is None)
            place = f"*({space} {const}{vector} *)({pointer})"
        elif converts and access.type.dtype != ir.DOUBLE and self._is_wide(width, position):
            place = f"*({space} {'const ' * (value is None)}uint{_suffix(width // 2)} *)({pointer})"
            return self._wide_halves(place, width, value)
        else:
            form = "_half" * converts + _suffix(width)
            return f"vstore{form}({value}, 0, {pointer})" if value else f"vload{form}(0, {pointer})"
        return f"{place} = {value}" if value else place

    def _is_wide(self, width: int, position: ir.Expr) -> bool:
        """Whether a pointer cast is both allowed and wanted. A vector of 3 takes the room of 4."""
        return self.wide_casts and width not in (1, 3) and ir.multiple_of(position) % width == 0

    def _wide_halves(self, place: str, width: int, value: str | None) -> str:
        name = f"{'to' if value else 'from'}_half{width}_bits"
        self.helpers[name] = _half_bits_function(name, width, value is None)
        return f"{place} = {name}({value})" if value else f"{name}({place})"

    def atomic(self, atomic: ir.Atomic) -> str:
        """The call, which gives what the cell held."""
        view, name = atomic.view, atomic.op.spelling
        if (atomic.op, view.dtype) == (AtomicOp.ADD, ir.FLOAT):
            space = "local" if view.local else "global"
            name = f"atomic_add_{space}_float"
            self.helpers[name] = _float_add_function(name, space)
        cell = f"&{view.buffer}[{self(ir.address(view.layout, atomic.index))}]"
        return f"{name}({', '.join([cell, *map(self, atomic.operands)])})"

    def warp_call(self, call: ir.WarpCall) -> str:
        op, given = call.op, []
        self.helpers |= warps.definitions(op.spelling)
        for view, at in call.places:
            if op.turn:
                columns = self(ir.as_expr(view.layout.shape[-1]))
                start = ir.matrix_start(view, at)
                matrix = view.buffer + f" + {self(start, _SUM)}" * (start != ir.ZERO)
                given += [matrix, columns, "SWIZZLED" if view.swizzled else "UNSWIZZLED"]
                given += [self(at[-2]), self(at[-1]), op.turn]
                given.append(
                    "FOR_B" if warps.variable_of(call.target) in self.right_factors else "FOR_A"
                )
            else:
                position = warps.multiplied_out(ir.position(view, at))
                given.append(f"{view.buffer} + {self(position, _SUM)}")
        given += [*map(self, call.operands), *[warps.EXCHANGE] * op.exchanges]
        return f"{op.spelling}({', '.join(given)})"

    def _pointee(self, access: ir.Access, position: ir.Expr) -> str | None:
        """The type to cast a vector's address to, where that beats vloadN and vstoreN."""
        (dtype, width), kind = access.type, self.register_type(access.type)
        if width == 3:  # It takes the room of 4.
            return None
        if self._is_wide(width, position):
            return kind
        if not self.unaligned_casts:
            return None
        name = f"loose_{kind}"
        self.helpers[name] = [
            f"// A {kind} at any {memory_type(dtype)}'s address. It is faster here than "
            f"vload{width} and vstore{width}.",
            f"typedef {kind} __attribute__((aligned({dtype.itemsize}))) {name};",
        ]
        return name


def _extreme_macro(order: Opcode) -> list[str]:
    name = _EXTREMES[order]
    return [
        f"// As np.{name.lower()}: unlike f{name[:3].lower()}, it passes a NaN on.",
        "// Only a NaN differs from itself, and that is a quicker test than isnan.",
        f"#define {name}(a, b) ((((a) {order.spelling} (b)) | ((b) != (b))) ? (b) : (a))",
    ]


def _float_add_function(name: str, space: str) -> list[str]:
    return [
        "// OpenCL 1.2 has no atomic add for floats. So guess what the cell holds, and swap in the",
        "// sum if the guess is right. A wrong guess learns the true value, and tries again.",
        f"float {name}(volatile __{space} float *cell, float term)",
        "{",
        "    int guess, found = 0;",
        "    do {",
        "        guess = found;",
        "        const int sum = as_int(as_float(guess) + term);",
        f"        found = atomic_cmpxchg((volatile __{space} int *)cell, guess, sum);",
        "    } while (found != guess);",
        "    return as_float(found);",
        "}",
    ]


def _wave_function(op: str, kind: str, width: int) -> list[str]:
    return [
        "// In PoCL, one huge angle in a vector spoils the small ones, so they go apart.",
        f"{kind} {op}_{kind}({kind} x)",
        "{",
        f"    const int{width} is_huge = fabs(x) >= 0x1p23f;",
        f"    const {kind} small = {op}(is_huge ? 0.0f : x);",
        f"    return any(is_huge) ? (is_huge ? {op}(x) : small) : small;",
        "}",
    ]


def _half_bits_function(name: str, width: int, is_load: bool) -> list[str]:
    """The conversion alone, so that the access can be one wide one, of pairs in words."""
    words, pairs = f"uint{_suffix(width // 2)}", range(width // 2)
    if is_load:
        own = [f"pairs.s{n:x}" if width > 2 else "pairs" for n in pairs]
        head, last = (
            f"float{width} {name}({words} pairs)",
            f"vload_half{width}(0, (const __private half *)bits)",
        )
        body = [f"bits[{2 * n}] = {own[n]}, bits[{2 * n + 1}] = {own[n]} >> 16;" for n in pairs]
    else:
        joined = ", ".join(f"as_uint(vload2({n}, bits))" for n in pairs)
        head, last = f"{words} {name}(float{width} x)", f"({words})({joined})"
        body = [f"vstore_half{width}(x, 0, (__private half *)bits);"]
    lines = [f"ushort bits[{width}];", *body, f"return {last};"]
    return [head, "{", *(f"    {line}" for line in lines), "}"]


def _rounding_function(name: str, source: ir.Type) -> list[str]:
    """A function that rounds to float16 on a device that cannot compute in it."""
    suffix = _suffix(source.width)
    return [
        f"float{suffix} {name}({register_type(source)} x)",
        "{",
        f"    ushort bits[{source.width + (source.width == 3)}];",
        f"    vstore_half{suffix}(x, 0, (__private half *)bits);",
        f"    return vload_half{suffix}(0, (const __private half *)bits);",
        "}",
    ]
