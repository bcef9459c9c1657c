"""The OpenCL C functions through which a recorded kernel makes its accesses.

Each takes the work-item's state, its first site, the path, a memory's code and a pointer. They are
called and not inlined, which keeps a build small however many accesses the kernel has.
"""

from collections.abc import Sequence
from importlib import resources

from clfuse.ir.record import Cursor, Field
from clfuse.source.places import Piece, lane_size
from clfuse.source.tree import AddressSpace, CType

STATE = "cl_trace"
COPIES_IN_FLIGHT = 8  # A copy past these is logged only where it starts.
# Flags on the site of an access. With the first it is logged only if it strays. With the second it
# is logged under a copy of the site, `site_shift` further on, which has the line of a call.
QUIET, CALLERS = 2**30, 2**29
_CONTEXT = "cl_trace_state *s, uint site, uint path"
_FIND = "    memory = CL_TRACE_FIND(s, memory, (size_t)p);\n"


def preamble(
    recorded: int, known: int, choices: Sequence[tuple[int, ...]], has_copies: bool
) -> str:
    numbers = {
        **{member.name: member.value for member in (*Cursor, *Field)},
        "ROW_LENGTH": len(Field),
        "QUIET": QUIET,
        "CALLERS": CALLERS,
        "RECORDED": recorded,
        "KNOWN": known,
        "COPIES": COPIES_IN_FLIGHT if has_copies else 0,
    }
    defines = "".join(f"#define CL_TRACE_{name} {value}\n" for name, value in numbers.items())
    return defines + resources.files(__package__).joinpath("logger.cl").read_text() + _find(choices)


def _find(choices: Sequence[tuple[int, ...]]) -> str:
    if not choices:
        return "#define CL_TRACE_FIND(s, code, address) code\n"
    lines = ""
    for place, (first, *others) in enumerate(choices):
        nearest = str(first)
        for memory in others:
            nearest = f"cl_trace_nearer(s, address, {nearest}, {memory})"
        lines += f"    if (code == {-1 - place}) return {nearest};\n"
    return (
        "#define CL_TRACE_FIND cl_trace_find\n"
        "CL_TRACE_CALLED int cl_trace_find(cl_trace_state *s, int code, size_t address) {\n"
        f"{lines}    return code;\n}}\n"
    )


class Accessors:
    """Writes each function once, and returns its name."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, ...], str] = {}
        self._unplaced: list[str] = []

    def take(self) -> str:
        """The functions written since the last call, which may need the types declared so far."""
        text, self._unplaced = "".join(self._unplaced), []
        return text

    def _define(self, verb: str, result: str, parameters: str, body: str) -> str:
        key = (result, parameters, body)
        if key not in self._names:
            name = self._names[key] = f"cl_trace_{verb}_{len(self._names)}"
            self._unplaced.append(
                f"\nCL_TRACE_CALLED {result} {name}({_CONTEXT}, {parameters}) {{\n{body}}}\n"
            )
        return self._names[key]

    def load(self, space: AddressSpace, ctype: CType, pieces: Sequence[Piece]) -> str:
        name = ctype.name
        if ctype.kind == "scalar" and pieces == (Piece(0, 0, ctype.size),):
            body = f"    return {_note(0, pieces[0])} ? *(volatile __{space} {name} *)p : 0;\n"
        else:
            zero = "{0}" if ctype.kind == "struct" else "0"
            moves = _moves(space, lane_size(ctype), pieces, is_store=False)
            body = f"    {name} value = {zero};\n{moves}    return value;\n"
        return self._define("load", name, _pointer(space), _FIND + body)

    def store(self, space: AddressSpace, ctype: CType, pieces: Sequence[Piece]) -> str:
        moves = _moves(space, lane_size(ctype), pieces, is_store=True)
        parameters = f"{_pointer(space)}, {ctype.name} value"
        return self._define("store", ctype.name, parameters, f"{_FIND}{moves}    return value;\n")

    def load_half(self, space: AddressSpace, function: str, result: str, count: int) -> str:
        moves = _moves(space, 2, [Piece(0, 0, 2 * count)], is_store=False)
        body = (
            f"{_FIND}    cl_trace_word2 value[{count}];\n{moves}"
            f"    return {function}(0, (const half *)value);\n"
        )
        return self._define("load", result, _pointer(space), body)

    def store_half(self, space: AddressSpace, function: str, given: str, count: int) -> str:
        moves = _moves(space, 2, [Piece(0, 0, 2 * count)], is_store=True)
        body = (
            f"{_FIND}    cl_trace_word2 value[{count}];\n"
            f"    {function}(given, 0, (half *)value);\n{moves}"
        )
        return self._define("store", "void", f"{_pointer(space)}, {given} given", body)

    def atomic(self, space: AddressSpace, function: str, ctype: CType, operands: int) -> str:
        names = ["a", "b"][:operands]
        call = ", ".join([f"(volatile __{space} {ctype.name} *)p", *names])
        parameters = ", ".join([_pointer(space), *(f"{ctype.name} {name}" for name in names)])
        body = f"{_FIND}    return {_note(0, Piece(0, 0, ctype.size))} ? {function}({call}) : 0;\n"
        return self._define("atomic", ctype.name, parameters, body)

    def copy(self, to_space: AddressSpace, ctype: CType) -> str:
        """The group shares the elements out. The sites: load, store, and local side in flight."""
        is_in = to_space == "local"
        from_space: AddressSpace = "global" if is_in else "local"
        whole = (Piece(0, 0, ctype.size),)
        load, store = self.load(from_space, ctype, whole), self.store(to_space, ctype, whole)
        near, to_index, from_index = (
            ("to", "i", "i * stride") if is_in else ("from", "i * stride", "i")
        )
        parameters = (
            f"int to_memory, __{to_space} {ctype.name} *to, int from_memory, "
            f"const __{from_space} {ctype.name} *from, size_t count, size_t stride, "
            "uint event, size_t first, size_t items"
        )
        body = f"""\
    to_memory = CL_TRACE_FIND(s, to_memory, (size_t)to);
    from_memory = CL_TRACE_FIND(s, from_memory, (size_t)from);
    uint round = 0;
    for (size_t i = first; i < count; i += items) {{
        uint now = cl_trace_mix(path, round++);
        {ctype.name} value = {load}(s, site, now, from_memory, from + {from_index});
        {store}(s, site + 1, now, to_memory, to + {to_index}, value);
    }}
    if (!event) event = ++s->events;
    for (int i = 0; i < CL_TRACE_COPIES; i++) {{
        if (s->copies[i].event) continue;
        cl_trace_copy copy = {{
            (__local const uchar *)({near} + first), event, site + 2, path, round,
            items * {ctype.size}, {ctype.size}, {int(is_in)}, {near}_memory
        }};
        s->copies[i] = copy;
        break;
    }}
    return event;
"""
        return self._define("copy", "uint", parameters, body)


def _pointer(space: AddressSpace) -> str:
    return f"int memory, const volatile __{space} void *p"


def _note(place: int, piece: Piece, value: str = "0") -> str:
    address = f"(size_t)p + {piece.offset}"
    return f"cl_trace_note(s, site + {place}, path, memory, {address}, {piece.size}, {value})"


def _moves(space: AddressSpace, lane: int, pieces: Sequence[Piece], is_store: bool) -> str:
    """Log each piece, and move those of its lanes that are inside the memory."""
    text, word = "", f"cl_trace_word{lane}"
    for place, piece in enumerate(pieces):
        note = _note(place, piece, f"(uchar *)&value + {piece.value_offset}" if is_store else "0")
        cell = f"((volatile __{space} {word} *)p)[{piece.offset // lane} + i]"
        held = f"(({word} *)&value)[{piece.value_offset // lane} + i]"
        address = f"(size_t)p + {piece.offset} + i * {lane}"
        is_inside = f"is_whole || cl_trace_inside(s, memory, {address}, {lane})"
        move = (
            f"if ({is_inside}) {cell} = {held}"
            if is_store
            else f"{held} = {is_inside} ? {cell} : 0"
        )
        text += (
            f"    {{\n        bool is_whole = {note};\n"
            f"        for (int i = 0; i < {piece.size // lane}; i++)\n"
            f"            {move};\n    }}\n"
        )
    return text
