"""Copying and pickling of what never changes, and holds live functions."""

from typing import NoReturn, Self

from clfuse.core.errors import UnsupportedError


class Immutable:
    """A copy is the thing itself, and pickling is refused with what to do instead."""

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise UnsupportedError(
            "A Program cannot be pickled, nor a result that refers to one, since it holds live "
            "Python functions. Send the function, and call cf.fuse in the other process. Keep a "
            "program with export(), and a result by its arrays and numbers."
        )
