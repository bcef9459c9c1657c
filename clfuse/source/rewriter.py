"""Change parts of a parsed text, and keep the rest as it was written."""

from collections.abc import Iterable

from clfuse.core.errors import UnsupportedError
from clfuse.source.tree import Syntax
from clfuse.source.unit import Unit

Edit = tuple[int, int, str]  # a span of the expanded text, and what takes its place


class Rewriter:
    """A pass overrides `rewrite`, and builds what it returns from `text` and `inside`."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit

    def rewrite(self, node: Syntax) -> str | None:
        """The new text of `node`, or None to go on to its children."""
        return None

    def text(self, node: Syntax) -> str:
        changed = self.rewrite(node)
        return self.inside(node) if changed is None else changed

    def inside(self, node: Syntax, given: dict[Syntax, str] | None = None) -> str:
        """`node` with what is below it rewritten, and with the `given` text for some of that."""
        edits, seen, stack = [], set(), node.children[::-1]
        while stack:
            child = stack.pop()
            # `struct {...} a, b;` has its struct three times.
            if (key := (child.kind, child.start, child.end)) in seen and not child.is_wrapper:
                continue
            seen.add(key)
            changed = given[child] if given and child in given else self.rewrite(child)
            if changed is None:
                stack += child.children[::-1]
            else:
                edits.append((child.start, child.end, changed))
        return self.edited(node.start, node.end, edits)

    def edited(self, start: int, end: int, edits: Iterable[Edit] = ()) -> str:
        source, parts = self.unit.expanded.text, []
        for first, last, text in sorted(edits):
            if first < start:
                raise self.unit.expanded.position(first).refusal("this construct")
            parts += [source[start:first], text]
            start = last
        return "".join([*parts, source[start:end]])

    def line(self, node: Syntax) -> int:
        return self.unit.expanded.position(node.start).user_line

    def refusal(self, node: Syntax, what: str) -> UnsupportedError:
        return self.unit.expanded.position(node.start).refusal(what)
