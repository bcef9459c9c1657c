"""Which ways each comparison, clamp and select of a graph went, on some arguments."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from clfuse.core.layout import Array
from clfuse.graph.nodes import Elementwise, HostValue, Input, Literal, Node, ancestry


class Way(NamedTuple):
    node: Node
    outcome: str  # as in "meets a value over 6"

    def __str__(self) -> str:
        return f"{self.node.name} never {self.outcome}"


def _spelt(node: Node, otherwise: str) -> str:
    return f"{node.value:g}" if isinstance(node, Literal) else otherwise


def _clamps(node: Elementwise, operands: Sequence[Array]) -> Iterator[tuple[str, Array, Array]]:
    """Each outcome, with two values of which the first must be the larger."""
    x, *limits = operands
    if node.name in ("minimum", "maximum"):
        a, b = (x, limits[0]) if node.name == "maximum" else (limits[0], x)
        yield f"takes {_spelt(node.inputs[0], 'its first operand')}", a, b
        yield f"takes {_spelt(node.inputs[1], 'its second operand')}", b, a
    elif node.name in ("clip", "bounded_relu"):
        low, high = (
            _spelt(n, f"its {w} limit")
            for n, w in zip(node.inputs[1:], ("lower", "upper"), strict=True)
        )
        yield f"meets a value under {low}", limits[0], x
        yield f"meets a value over {high}", x, limits[1]
        yield f"meets a value over {low}", x, limits[0]
        yield f"meets a value under {high}", limits[1], x
    elif node.name in ("relu", "leaky_relu", "elu"):
        yield "meets a value over 0", x, np.zeros((), x.dtype)
        yield "meets a value under 0", np.zeros((), x.dtype), x


@dataclass
class Branches:
    """Pass `observe` to `evaluate`."""

    ways: dict[Way, None] = field(default_factory=dict)  # all, in the order met
    taken: set[Way] = field(default_factory=set)
    # Those that a tie reached, which is all that relu(relu(x)) can do.
    touched: set[Way] = field(default_factory=set)
    # Over the operators, the sum of their shares of such results.
    nan: float = 0
    infinite: float = 0

    def note_values(self, values: Array) -> None:
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            self.nan += float(np.count_nonzero(np.isnan(values)) / values.size)
            self.infinite += float(np.count_nonzero(np.isinf(values)) / values.size)

    def observe(self, node: Elementwise, operands: Sequence[Array], result: Array) -> None:
        if not result.size:
            return
        self.note_values(result)
        for outcome, larger, smaller in _clamps(node, operands):
            if self._note(node, outcome, node, larger > smaller) and (larger == smaller).any():
                self.touched.add(Way(node, outcome))
        if node.name == "where":
            self._note(node, "takes its first choice", node.inputs[0], operands[0])
            self._note(node, "takes its second choice", node.inputs[0], ~operands[0])
        elif result.dtype == bool and any(x.dtype != bool for x in operands):
            self._note(node, "gives true", node, result)
            self._note(node, "gives false", node, ~result)

    def _note(self, node: Node, outcome: str, decider: Node, happens: Array) -> bool:
        """Whether the way is one that other arrays could take, and these did not."""
        way = Way(node, outcome)
        if happens.any():
            self.ways[way] = None
            self.taken.add(way)
        elif any(isinstance(n, Input) and n.value is None for n in ancestry([decider])):
            self.ways[way] = None
        return way in self.ways and way not in self.taken


def landmarks(nodes: Sequence[Node], arguments: Mapping[str, object]) -> list[float]:
    """The numbers that the graph names, near which its branches are likely to lie."""
    values = [n.value for n in nodes if isinstance(n, Literal)]
    values += [n.compute(arguments) for n in nodes if isinstance(n, HostValue)]
    return list(dict.fromkeys(map(float, values)))
