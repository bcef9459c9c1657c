"""The changes that a function makes to lists, dicts, attributes and variables."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from clfuse.jitting.kinds import DICT
from clfuse.jitting.kinds.base import Entries, Holder
from clfuse.jitting.structure import Rows


class Effect(NamedTuple):
    """What became of one object: the keys that it lost, in order, and those that it was given."""

    number: int
    holder: Holder
    dropped: tuple[Any, ...]
    put: tuple[Any, ...]


class Snapshot:
    """The state of the copies before the function runs on them."""

    def __init__(self, rows: Rows, copies: Mapping[int, Any]) -> None:
        self._before = [
            (number, kind, copy, dict(kind.state(copy)))
            for number, copy in copies.items()
            if isinstance(kind := rows[number][0], Holder)
        ]

    def effects(self) -> tuple[list[Effect], dict[Any, Any]]:
        """With them come the new values, by the object's number and the key."""
        effects, values = list[Effect](), dict[Any, Any]()
        for number, holder, copy, before in self._before:
            after = holder.state(copy)
            kept = _kept(before, after, in_order=holder is DICT)
            dropped = tuple(key for key in reversed(before) if key not in kept)
            put = tuple(key for key in after if key not in kept or after[key] is not before[key])
            if dropped or put:
                effects.append(Effect(number, holder, dropped, put))
                values |= {(number, key): after[key] for key in put}
        return effects, values


def _kept(before: Entries, after: Entries, in_order: bool) -> set[Any]:
    """A dict whose order has changed is filled again."""
    kept = [key for key in before if key in after]
    return set() if in_order and kept != list(after)[: len(kept)] else set(kept)


def carry_out(effects: Sequence[Effect], things: Any, values: Mapping[Any, Any]) -> None:
    """`things` are the user's own objects, by number."""
    for number, holder, dropped, put in effects:
        for key in dropped:
            holder.drop(things[number], key)
        for key in put:
            holder.put(things[number], key, values[number, key])
