"""Places in the user's text, and errors that point at them."""

from dataclasses import dataclass

from clfuse.core.errors import BuildError, UnsupportedError


class SourceError(BuildError):
    """The text is not valid OpenCL C. `line` and `column` count from 1, in the user's own text."""

    line: int
    column: int


@dataclass(frozen=True)
class Position:
    file: str  # empty for the user's own text
    line: int
    column: int
    text: str  # the whole line
    user_line: int  # for an included file, the line of the user's #include

    def error(self, message: str) -> SourceError:
        error = SourceError(f"{self._place()}: {message}\n{self._excerpt()}")
        error.line, error.column = self.user_line, 1 if self.file else self.column
        return error

    def refusal(self, what: str) -> UnsupportedError:
        return UnsupportedError(
            f"{self._place()}: clfuse does not support {what}.\n{self._excerpt()}"
        )

    def _place(self) -> str:
        return f"In {self.file}, line {self.line}" if self.file else f"On line {self.line}"

    def _excerpt(self) -> str:
        indent = len(self.text[: self.column - 1].expandtabs(4))
        return f"    {self.text.expandtabs(4)}\n    {' ' * indent}^"
