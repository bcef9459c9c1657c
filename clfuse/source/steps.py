"""The stepping pass: a recorded kernel that also notes all that one work-item does.

It is launched as one work-group, and is told its place in the whole launch by seven more cursors
after the memories' sizes: the chosen item's number in the group, then the group's three ids, and
the three counts of groups. Only that item logs the accesses that do not stray.

A note is a row of the log:

- SITE is `NOTE`, and PATH is a place in `Stepped.events`;
- at VALUE there is a number of 8 bytes, and then OFFSET more bytes.
"""

import functools
from dataclasses import dataclass

from clfuse.core.errors import LimitError
from clfuse.ir.record import Cursor, Recorded
from clfuse.source.events import Event
from clfuse.source.logger import STATE
from clfuse.source.marks import Marker
from clfuse.source.recording import RecordingPass
from clfuse.source.tree import Syntax
from clfuse.source.unit import CACHED_UNITS, Unit

NOTE = -1

_PLACE_FUNCTIONS = {
    "get_group_id": "cl_step_group",
    "get_num_groups": "cl_step_groups",
    "get_global_id": "cl_step_id",
    "get_global_size": "cl_step_size",
}
_FUNCTIONS = f"""
static inline size_t cl_step_group(cl_trace_state *s, uint d) {{
    return d < 3 ? s->cursors[CL_STEP_CHOSEN + 1 + d] : 0;
}}

static inline size_t cl_step_groups(cl_trace_state *s, uint d) {{
    return d < 3 ? s->cursors[CL_STEP_CHOSEN + 4 + d] : 1;
}}

static inline size_t cl_step_id(cl_trace_state *s, uint d) {{
    return cl_step_group(s, d) * get_local_size(d) + get_local_id(d);
}}

static inline size_t cl_step_size(cl_trace_state *s, uint d) {{
    return cl_step_groups(s, d) * get_local_size(d);
}}

CL_TRACE_CALLED void cl_step_note(
    cl_trace_state *s, int is_due, uint event, ulong number, const uchar *bytes, uint size
) {{
    if (s->strays_only || !is_due) return;
    uint padded = 8 + ((size + 3) & ~3u), at = atomic_add(s->cursors + CL_TRACE_BYTES, padded);
    if (at < s->max_bytes && padded <= s->max_bytes - at) {{
        for (uint i = 0; i < 8; i++) s->values[at + i] = number >> 8 * i;
        for (uint i = 0; i < size; i++) s->values[at + 8 + i] = bytes[i];
    }}
    cl_trace_row(s, {NOTE}, event, size, at);
}}

#define CL_STEP_BEGIN(s) s->strays_only = s->item != s->cursors[CL_STEP_CHOSEN]
#define CL_STEP_NOTE(s, is_due, event, number, bytes, size) \\
    cl_step_note(s, is_due, event, (size_t)(number), (const uchar *)(bytes), size)
"""


@dataclass(frozen=True)
class Stepped:
    recorded: Recorded
    events: tuple[Event, ...]
    lines: dict[str, range]  # of each function


class _Stepper(RecordingPass):
    def __init__(self, unit: Unit, name: str, barriers: int | None) -> None:
        super().__init__(unit, name, barriers)
        self.events: list[Event] = []
        self._around: dict[Syntax, tuple[str, str]] = {}
        # A warp's helper is one step of its caller, as the instruction that it stands for is.
        for function in (each for each in self.functions if each not in self.helpers.functions):
            self._around |= Marker(unit, function, self.events, function is self.kernel).around

    def program(self) -> str:
        chosen = Cursor.SIZES + len(self.memories.recorded)
        return f"#define CL_STEP_CHOSEN {chosen}\n{_FUNCTIONS}{super().program()}"

    def rewrite(self, node: Syntax) -> str | None:
        text: str | None
        if node.kind == "CALL_EXPR" and node.name in _PLACE_FUNCTIONS and node.symbol is None:
            text = f"{_PLACE_FUNCTIONS[node.name]}({STATE}, {self.text(node.arguments[0])})"
        else:
            text = super().rewrite(node)
        if node not in self._around:
            return text
        before, after = self._around[node]
        return before + (self.inside(node) if text is None else text) + after


@functools.lru_cache(CACHED_UNITS)
def stepped(unit: Unit, name: str, barriers: int | None = None) -> Stepped:
    """The arguments are those of `record`."""
    try:
        stepper = _Stepper(unit, name, barriers)
        recorded = stepper.recorded()
    except RecursionError:
        raise LimitError(f"The kernel {name} is nested too deeply to step through.") from None
    lines = {
        each.name: range(stepper.line(each), unit.expanded.position(each.end - 1).user_line + 1)
        for each in stepper.functions
    }
    return Stepped(recorded, tuple(stepper.events), lines)
