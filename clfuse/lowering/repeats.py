"""Find the groups that a loop repeats, and lower each kind once."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence

from clfuse.core.errors import LimitError, Line, at_line
from clfuse.core.progress import counting
from clfuse.graph.fusion import Fusion, Group
from clfuse.graph.nodes import Graph
from clfuse.graph.recording import is_ours
from clfuse.lowering.kernel import lower
from clfuse.lowering.outline import Outline
from clfuse.lowering.schedule import Schedule
from clfuse.lowering.shared import Shared
from clfuse.lowering.workspace import Workspace

MAX_KERNELS = 2500  # that differ. At worst, PoCL takes ten minutes to build so many.
_MANY, _MANY_SHAPES = 64, 24
_LEAST_AMONG_FEW = 4  # Fewer steps read better each in its own names.


def _steps(group: Group) -> tuple[str, ...]:
    return tuple(node.name for node in group.operators)


def _usual_line(graph: Graph, kinds: Mapping[Group, int]) -> Line | None:
    """The line with the most different kernels. The copies that fusion adds have no line."""
    own, one_each = set(graph.nodes), {kind: group for group, kind in kinds.items()}
    nodes = (group.nodes[0] for group in one_each.values())
    lines = Counter(graph.line_of(node) for node in nodes if node in own)
    return max(lines, key=lines.__getitem__, default=None)


class Repeats:
    def __init__(self, graph: Graph, fusion: Fusion) -> None:
        self.groups = fusion.groups
        self._outlines: dict[Group, Outline] = {}
        self._kinds: dict[Group, int] = {}
        known: dict[Hashable, int] = {}
        for group in self.groups:
            outline = self._outlines[group] = Outline(group, fusion.tensor_of)
            self._kinds[group] = known.setdefault(outline.key, len(known))
            if len(known) > MAX_KERNELS:
                message = (
                    f"With its loops unrolled, the function needs over {MAX_KERNELS:,} different "
                    "kernels, which is the limit. Steps share a kernel only if their shapes are "
                    "the same, so use a mask in place of a slice whose length changes."
                )
                raise LimitError(at_line(_usual_line(graph, self._kinds), message))
        one_each = {kind: group for group, kind in self._kinds.items()}
        self._shapes = Counter(map(_steps, one_each.values()))

    def is_resized(self, group: Group) -> bool:
        """Whether it is a step of a loop that does the same on many different shapes."""
        return self._shapes[_steps(group)] >= _MANY_SHAPES

    def _do_share(self, alike: Sequence[Group]) -> bool:
        """In a short program, layers with weights of their own each keep a kernel to edit."""
        if len(self.groups) >= _MANY:
            return True
        named = [[n for n in self._outlines[group].tensors if not is_ours(n)] for group in alike]
        uses = Counter(name for names in named for name in names)
        are_layers = all(any(uses[name] == 1 for name in names) for names in named)
        return len(alike) >= _LEAST_AMONG_FEW and not are_layers

    def firsts(self, apart: Callable[[Group], Hashable]) -> dict[Group, Group]:
        """For each group, the first that shares its kernel, which nothing tells `apart` from it."""
        found: dict[Hashable, list[Group]] = {}
        for group, kind in self._kinds.items():
            found.setdefault((kind, apart(group)), []).append(group)
        sharing = filter(self._do_share, found.values())
        first = {group: alike[0] for alike in sharing for group in alike}
        return {group: first.get(group, group) for group in self.groups}

    def lower(self, schedules: Mapping[Group, Schedule], workspace: Workspace) -> None:
        alike: dict[Group, list[Outline]] = {}
        for group, first in self.firsts(schedules.__getitem__).items():
            alike.setdefault(first, []).append(self._outlines[group])
        stored = {store.tensor for group in self.groups for store in group.stores}
        shared: dict[Group, Shared] = {}
        written = 0
        with counting(len(alike), "Writing kernels", len(alike) >= _MANY) as show:
            for group in self.groups:
                if outlines := alike.get(group):
                    show(written)
                    written += 1
                    kernel = Shared(outlines, workspace) if len(outlines) > 1 else None
                    if kernel and kernel.write(schedules[group]):
                        shared |= {outline.group: kernel for outline in outlines}
                if group in shared:
                    shared[group].launch(group, stored)
                else:
                    lower(group, schedules[group], workspace)
