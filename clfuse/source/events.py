"""What a kernel notes about one work-item as it runs. Each note names one of these by number."""

from dataclasses import dataclass

from clfuse.source.tree import CType


@dataclass(frozen=True, eq=False)
class SourceVariable:
    name: str
    type: CType


@dataclass(frozen=True)
class Declared:
    """The note has the variable's address, and its bytes if it has a first value."""

    variable: SourceVariable
    is_argument: bool = False  # of the kernel


@dataclass(frozen=True)
class Written:
    """The note has an address in private memory, and the bytes that are now there."""

    # Those of the bytes that count as set afterwards. `x += 1` leaves an unset x unset.
    sets: tuple[range, ...]


@dataclass(frozen=True)
class Reached:
    """A statement is done. For a condition, the note says whether it held."""

    line: int
    function: str
    scope: tuple[SourceVariable, ...]
    is_condition: bool = False


Event = Declared | Written | Reached
