"""OpenCL as HTML, coloured by Pygments."""

import html
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, String

_LEXER: Any = get_lexer_by_name("c", stripnl=False)
_STYLES = {
    Comment.Preproc: "meta",
    Comment: "comment",
    Keyword: "keyword",
    Number: "number",
    String: "string",
}
_OPENCL = re.compile(
    r"(__)?(kernel|global|local|constant|private)|UNROLL|barrier"
    r"|(u?(char|short|int|long)|half|float|double)\d*"
)
_OPENING = "/* "


def highlighted(lines: Iterable[str]) -> Iterator[str]:
    """Line by line, since few lines change at a time."""
    in_comment = False
    for line in lines:
        code, in_comment = _line(line, in_comment)
        yield code


@lru_cache(maxsize=8192)
def _line(line: str, in_comment: bool) -> tuple[str, bool]:
    """Its HTML, and whether it leaves a block comment open."""
    pieces, start, is_open = [], _OPENING * in_comment, False
    for token, text in _LEXER.get_tokens(start + line):
        is_open = token in Comment.Multiline and not text.endswith("*/")
        style = next((name for kind, name in _STYLES.items() if token in kind), "")
        style = "keyword" if token in Name and _OPENCL.fullmatch(text) else style
        text, start = html.escape(text.removeprefix(start).rstrip("\n")), ""
        pieces.append(f'<span class="clfuse-c-{style}">{text}</span>' if style else text)
    return "".join(pieces), is_open
