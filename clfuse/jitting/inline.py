"""A jitted function that is called while another function is being fused is part of that one."""

from collections.abc import Sequence
from typing import Any

from clfuse.core.errors import UnsupportedError, at_user_line
from clfuse.graph.recording import Recording
from clfuse.graph.symbolic import SymbolicArray, whole
from clfuse.jitting.call import Invocation
from clfuse.jitting.copies import Copy, show
from clfuse.jitting.effects import carry_out
from clfuse.jitting.kinds import KNOWN, TENSOR
from clfuse.jitting.structure import ObjectBuilder, take_apart


def inlined(recording: Recording, call: Invocation, things: Sequence[Any]) -> Any:
    """Under `cf.fuse` it may change only the arrays that it makes itself."""
    copy = Copy(call, things.__getitem__, is_recorded=True)
    tensors = (things[number] for number in call.numbers_of(TENSOR))
    given = [whole(x).memory for x in tensors if isinstance(x, SymbolicArray)]
    before, could_mutate = [memory.writes for memory in given], recording.may_mutate
    recording.may_mutate = True
    try:
        result = copy.run()
    finally:
        recording.may_mutate = could_mutate
    if not could_mutate and before != [memory.writes for memory in given]:
        message = (
            "This jitted function changes an array that it is given, which cf.fuse does not allow. "
            "Put @cf.jit above the function that calls it."
        )
        raise recording.refuse(UnsupportedError(at_user_line(message)))

    show(copy.printed)
    effects, values = copy.watched.effects()
    known = {id(thing): number for number, thing in copy.made.items()}
    rows, new = take_apart({None: result, **values}, call.attributes, call.home, known)
    values = ObjectBuilder(
        rows, lambda n: things[rows[n][1]] if rows[n][0] is KNOWN else copy.stand_ins.real(new[n])
    ).build()
    carry_out(effects, things, values)
    return values[None]
