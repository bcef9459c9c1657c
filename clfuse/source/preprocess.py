"""Expand macros and includes with pcpp, and keep each token's place in the user's text."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pcpp

from clfuse.source import prelude
from clfuse.source.expanded import Expanded, Token
from clfuse.source.position import Position

MAX_INCLUDE_DEPTH = 64
_OPERATOR_CHARACTERS = "+-*/%&|^<>=!"
_NEED_AN_ARGUMENT = ("define", "undef", "include", "if", "ifdef", "ifndef", "elif")


def read(path: Path) -> str | None:
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except (OSError, ValueError):
        return None


@dataclass
class _File:
    name: str
    text: str
    path: Path | None = None
    user_line: int = 0
    # What stands for some of its lines, once includes are inlined.
    replaced: dict[int, str] = field(default_factory=dict)

    def inlined(self) -> str:
        lines = enumerate(self.text.split("\n"), 1)
        return "\n".join(self.replaced.get(number, line) for number, line in lines)


@dataclass(frozen=True)
class Preprocessed:
    expanded: Expanded
    self_contained: str
    files: dict[str, str]
    probed: dict[Path, str | None]  # each path that was tried, and what it held


def preprocess(
    text: str, defines: Sequence[tuple[str, str]], include: Sequence[str], has_double: bool
) -> Preprocessed:
    preprocessor = _Preprocessor([Path(folder) for folder in include])
    for name, value in prelude.macros(has_double).items():
        preprocessor.define(f"{name} {value}")
    for name, value in defines:
        list(preprocessor.expand(_File("defines", f"#define {name} {value}", user_line=1)))
    main = _File("", text)
    expanded = _join(_without_hints(preprocessor.expand(main)))
    return Preprocessed(expanded, main.inlined(), preprocessor.files, preprocessor.probed)


class _Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    """A token's `source` is its Position, which pcpp hands on to whatever a macro expands to."""

    def __init__(self, folders: list[Path]) -> None:
        super().__init__()
        self.auto_pragma_once_enabled = False
        self.folders = folders
        self.files: dict[str, str] = {}
        self.probed: dict[Path, str | None] = {}
        self.open: list[_File] = []
        self.once: set[Path | None] = set()

    def expand(self, file: _File) -> Iterator[Any]:
        self.open.append(file)
        try:
            yield from self.parsegen("", file.name)
        except (IndexError, AttributeError, AssertionError, TypeError):
            if self.lastdirective is None:
                raise
            # pcpp takes it on trust that directives are well formed.
            raise self.lastdirective.source.error("this directive is malformed") from None
        self.open.pop()

    def group_lines(self, *_: Any) -> Iterator[list[Any]]:
        """pcpp's own splits lines at characters that C does not, and splices too few."""
        file = self.open[-1]
        lines = file.text.split("\n")
        pieces = [
            line.rstrip()[:-1] if line.rstrip().endswith("\\") else line + "\n" for line in lines
        ]
        starts = [0, *itertools.accumulate(map(len, pieces[:-1]))]
        lexer = self.lexer.clone()
        lexer.input("".join(pieces).replace("\f", " ").replace("\v", " ") + "\n")
        group: list[Any] = []
        for token in iter(lexer.token, None):
            number = token.lineno = bisect.bisect_right(starts, token.lexpos)
            column = token.lexpos - starts[number - 1] + 1
            token.source = Position(
                file.name, number, column, lines[number - 1], file.user_line or number
            )
            if token.type in self.t_COMMENT:
                token.type, token.value = self.t_SPACE, " "
            if group and _continues(group[-1].value, token.value):
                group[-1].value += token.value
                continue
            group.append(token)
            if token.value == "\n":
                yield group
                group = []

    def include(self, tokens: list[Any], line: list[Any]) -> Iterator[Any]:
        here, position = self.open[-1], self.lastdirective.source
        spelt = "".join(token.value for token in tokens)
        if spelt[:1] + spelt[-1:] not in ('""', "<>"):
            raise position.error('#include needs a "file" or a <file>')
        if len(self.open) > MAX_INCLUDE_DEPTH:
            raise position.error(f"includes are nested more than {MAX_INCLUDE_DEPTH} deep")
        file = self._find(spelt[1:-1], position)
        first, last = position.line, line[-1].lineno
        here.replaced.update(dict.fromkeys(range(first, last + 1), ""))
        if file.path not in self.once:
            yield from self.expand(file)
            here.replaced[first] = f"#line 1\n{file.inlined()}\n#line {first + 1}"

    def _find(self, name: str, position: Position) -> _File:
        beside = [file.path.parent for file in reversed(self.open) if file.path]
        folders = list(dict.fromkeys(beside + self.folders))
        for folder in folders:
            path = folder / name
            text = self.probed[path] = read(path)
            if text is not None:
                self.files.setdefault(name, text)
                return _File(name, text, path.resolve(), position.user_line)
        searched = f"in {', '.join(map(str, folders))}" if folders else "with no folder to search"
        raise position.error(f"{name} was not found {searched}. Name its folder in `include`.")

    def on_error(self, position: Any, line: int, message: str) -> None:
        known = position if isinstance(position, Position) else self.lastdirective.source
        raise known.error(message.strip())

    def on_directive_handle(self, directive: Any, tokens: list[Any], *_: Any) -> bool:
        self.lastdirective = directive
        if not tokens and directive.value in _NEED_AN_ARGUMENT:
            raise directive.source.error(f"#{directive.value} needs an argument")
        if directive.value == "pragma" and (not tokens or tokens[0].value == "once"):
            if tokens:
                self.once.add(self.open[-1].path)
                self.open[-1].replaced[directive.lineno] = ""
            raise pcpp.OutputDirective(pcpp.Action.IgnoreAndRemove)
        return True

    def on_directive_unknown(self, directive: Any, tokens: list[Any], *_: Any) -> bool | None:
        if directive.value == "error":
            raise directive.source.error("#error " + "".join(token.value for token in tokens))
        if directive.value not in ("pragma", "warning", "line"):
            raise directive.source.error(f"#{directive.value} is not a directive")
        # Other pragmas are hints, such as `unroll`, which would only slow a recorded build.
        return None if directive.value == "pragma" and tokens[0].value == "OPENCL" else True


def _continues(before: str, after: str) -> bool:
    """Whether pcpp has cut one token in two. Its pattern for `^=` leaves the `^` unescaped."""
    return (before, after) == ("^", "=") or _continues_number(before, after)


def _continues_number(before: str, after: str) -> bool:
    """pcpp splits `1.0f` into four tokens, and would take the last for a macro's parameter."""
    if before == ".":
        return after[0].isdigit()
    if not before.removeprefix(".")[0].isdigit():
        return False
    return after[0].isalnum() or after[0] in "._" or (after in "+-" and before[-1] in "eEpP")


def _without_hints(tokens: Iterable[Any]) -> Iterator[Any]:
    """Treat `_Pragma("...")` as `#pragma` is treated."""
    stream = iter(tokens)
    for token in stream:
        if token.value == "_Pragma":
            rest = [t.value for t in itertools.islice((t for t in stream if t.value.strip()), 3)]
            if rest[::2] != ["(", ")"]:
                raise token.source.error("_Pragma takes one string")
            pragma = rest[1].strip('" ')
            token.value = f"\n#pragma {pragma}\n" if pragma.startswith("OPENCL") else " "
        yield token


def _ascii(text: str) -> str:
    if text.isascii():
        return text
    if text[0] in "\"'":
        return "".join(chr(b) if b < 128 else f"\\{b:o}" for b in text.encode(errors="replace"))
    return "".join(c if c.isascii() else f"\\U{ord(c):08x}" for c in text)


def _join(stream: Iterable[Any]) -> Expanded:
    parts, tokens, offset, before = [], [], 0, "\n"
    for token in stream:
        text = _ascii(str(token.value))
        if not text or text == before == "\n":
            continue
        # Without a space, `-X` would become `--1`.
        if before[-1] in _OPERATOR_CHARACTERS and text[0] in _OPERATOR_CHARACTERS:
            parts.append(" ")
            offset += 1
        if text.strip():
            tokens.append(Token(text, offset, token.source))
        parts.append(text)
        offset, before = offset + len(text), text
    return Expanded("".join(parts), tuple(tokens))
