"""The built-in functions that take pointers, or that a work-group calls together."""

from typing import NamedTuple

from clfuse.source.prelude import WIDTHS

BARRIERS = ("barrier", "wait_group_events")
COPIES = ("async_work_group_copy", "async_work_group_strided_copy")
# Each stores a second result through its last argument.
TWO_RESULTS = ("fract", "modf", "sincos", "frexp", "lgamma_r", "remquo")
ATOMICS = {
    f"{prefix}_{operation}"
    for prefix in ("atomic", "atom")
    for operation in (
        *("add", "sub", "xchg", "inc", "dec", "cmpxchg"),
        *("min", "max", "and", "or", "xor"),
    )
}


class VectorMove(NamedTuple):
    """One of `vloadN`, `vstoreN` and their kin."""

    is_store: bool
    lanes: int
    step: int  # in elements, for each unit of the offset
    unaligned: str = ""  # for halves, the function that converts the same at any address


def _vector_moves() -> dict[str, VectorMove]:
    moves: dict[str, VectorMove] = {}
    for verb, roundings in (("vload", [""]), ("vstore", ["", "_rte", "_rtz", "_rtp", "_rtn"])):
        is_store = verb == "vstore"
        moves |= {f"{verb}{n}": VectorMove(is_store, n, n) for n in WIDTHS}
        for n in (1, *WIDTHS):
            for rounding in roundings:
                tail = f"_half{n if n > 1 else ''}{rounding}"
                moves[verb + tail] = VectorMove(is_store, n, n, verb + tail)
                moves[f"{verb}a{tail}"] = VectorMove(is_store, n, 4 if n == 3 else n, verb + tail)
    return moves


VECTOR_MOVES = _vector_moves()
