"""The error for IR that breaks its own rules."""

from clfuse.core.errors import ClfuseError


class IRError(ClfuseError):
    """A kernel's IR is malformed, which is a fault of the code that built it."""


def unknown_node(node: object) -> IRError:
    return IRError(f"{type(node).__name__} is not a kind of IR node that can stand here.")
