"""Find a program's sizes by trying them, where slices and updates hide how they are tied.

In `u[1:n - 1] = ...`, nothing in the graph says that the part grows with `u`.
"""

from collections import defaultdict
from collections.abc import Iterator

from clfuse.graph.fusion import GroupKey
from clfuse.graph.nodes import Input
from clfuse.lowering.plan import Plan
from clfuse.lowering.replan import replan
from clfuse.lowering.sizes import Extent, kernel_axes, resized

Axes = frozenset[tuple[str, int]]


def _sizes(plan: Plan) -> dict[tuple[GroupKey, str], tuple[int, int]]:
    """For each kernel's M, N and K, the rank of the tensor that it measures, and its size."""
    return {
        (group.key, letter): (len(node.shape), node.shape[axis])
        for kernel in plan.kernels
        if (group := kernel.group)
        for letter, (node, axis) in kernel_axes(
            group.tiled, group.root, kernel.schedule.tiling
        ).items()
    }


def _grown(plan: Plan, axes: Axes) -> Plan | None:
    step = [(Extent(0, axes), 1)]
    try:
        return replan(plan, specs={n: resized(n, spec, step) for n, spec in plan.tensors.items()})
    except Exception:  # At sizes that do not fit, the user's function may raise anything.
        return None


def _growing(plan: Plan) -> Iterator[tuple[Axes, Plan]]:
    """Axes of one size that can grow: those at one place in their shapes, or else all of them."""
    assert plan.graph
    alike: dict[int, dict[int, set[tuple[str, int]]]] = defaultdict(lambda: defaultdict(set))
    given = [node for node in plan.graph.parameters.values() if isinstance(node, Input)]
    for node in given + [each.node for each in plan.graph.captured]:
        for axis, size in enumerate(node.shape):
            alike[size][len(node.shape) - axis].add((node.name, axis))
    for by_place in alike.values():
        tried = [(axes, _grown(plan, axes)) for axes in map(frozenset, by_place.values())]
        if len(tried) > 1 and not all(grown for _, grown in tried):
            together = frozenset().union(*by_place.values())
            tried = [(together, _grown(plan, together))]
        yield from ((axes, grown) for axes, grown in tried if grown)


def probed_extents(plan: Plan) -> dict[GroupKey, dict[str, Extent]]:
    """For each group, the sizes that grow by one when some axes of the arguments do."""
    own, tied = _sizes(plan), dict[tuple[GroupKey, str], Axes]()
    for axes, grown in _growing(plan):
        sizes = _sizes(grown)
        tied |= {at: axes for at, (rank, n) in own.items() if sizes.get(at) == (rank, n + 1)}
    found: dict[GroupKey, dict[str, Extent]] = defaultdict(dict)
    for (key, letter), (_, size) in own.items():
        if (key, letter) in tied:
            found[key][letter] = Extent(size, tied[key, letter])
    return found
