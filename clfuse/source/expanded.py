"""Text after the preprocessor, in which each token knows where the user wrote it."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from clfuse.source.position import Position


class Token(NamedTuple):
    text: str
    start: int
    position: Position  # for a macro's tokens, where it was used

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass(frozen=True)
class Expanded:
    text: str  # ASCII, so that the parser's offsets count characters
    tokens: tuple[Token, ...]

    def position(self, offset: int) -> Position:
        after = bisect.bisect_right(self.tokens, offset, key=lambda token: token.start)
        return self.tokens[max(after - 1, 0)].position

    def parentheses(self, start: int) -> tuple[Token, Token]:
        """The first opening parenthesis from `start` on, and the one that closes it."""
        opened = []
        for token in self.between(start):
            if token.text == "(":
                opened.append(token)
            elif token.text == ")" and opened:
                opening = opened.pop()
                if not opened:
                    return opening, token
        raise self.position(start).error("expected ')'")

    def between(self, start: int, end: int | None = None) -> Iterator[Token]:
        """The tokens that begin in a span."""
        first = bisect.bisect_left(self.tokens, start, key=lambda token: token.start)
        for index in range(first, len(self.tokens)):
            if end is not None and self.tokens[index].start >= end:
                return
            yield self.tokens[index]
