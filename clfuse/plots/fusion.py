"""A program's kernels in launch order, the tensors between them, and why each was cut."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

from clfuse.analysis.explain import KernelBox
from clfuse.plots.draw import style
from clfuse.plots.draw.figure import Panel, compose
from clfuse.plots.draw.style import Fill, Key, Stroke
from clfuse.plots.draw.text import PLAIN, SMALL, height_of, plural, shorten, wrap

# Coordinates are inches, with y running down.
_WIDTH, _LEFT, _RIGHT = 7.2, 1.8, 5.4
_SPINE = _LEFT + 0.9
_ARROW = 0.45
_LINE = 0.17
_MAX_KERNELS, _MAX_OPERATORS, _MAX_TENSORS = 8, 12, 5
_KERNEL = Fill("one kernel: its values stay in registers", style.SKY)
_ARGUMENT = Stroke("input or result", style.NAVY, 1.2)
_TEMPORARY = Stroke("passed on through global memory", style.RED, 1.2, "--")


def fusion_map(boxes: Sequence[KernelBox], title: str) -> Figure:
    """Draw kernels from top to bottom, with what they read on the left and write on the right."""
    temporaries = {t for box in boxes for t in box.writes} & {t for b in boxes for t in b.reads}
    shown = list(range(len(boxes)))
    if len(boxes) > _MAX_KERNELS:
        shown = shown[: _MAX_KERNELS - 3] + shown[-2:]
    steps, y = [], 0.03
    for before, index in zip([-1, *shown], shown, strict=False):
        box, skipped = boxes[index], index - before - 1
        note = f"… {plural(skipped, 'more kernel')} …\n" if skipped else ""
        note = wrap(note + (f"Cut: {box.reason}" if box.reason else ""), _WIDTH - _SPINE - 0.2)
        gap = max(height_of(note) + 0.22, 0.42) if index else 0
        # What the kernel just above wrote comes straight down; the rest comes from the side.
        above = boxes[before].writes if index and not skipped else ()
        handed = [tensor for tensor in box.reads if tensor in above]
        reads = _few([tensor for tensor in box.reads if tensor not in handed], _MAX_TENSORS)
        follower = boxes[index + 1].reads if index + 1 in shown else ()
        writes = _few([tensor for tensor in box.writes if tensor not in follower], _MAX_TENSORS)
        operators = wrap(" → ".join(_few(box.operators, _MAX_OPERATORS)), _RIGHT - _LEFT - 0.2)
        height = max(height_of(operators) + 0.34, _LINE * max(len(reads), len(writes)) + 0.08)
        name = shorten(f"{index + 1}. {box.name}", (_RIGHT - _LEFT - 0.2) / 1.15)
        steps.append(_Step(y + gap, gap, height, name, operators, note, handed, reads, writes))
        y += gap + height
    total = max(y + 0.03, 0.4)

    def draw(ax: Axes) -> None:
        ax.set(xlim=(0, _WIDTH), ylim=(total, 0))
        ax.set_axis_off()
        for step in steps:
            step.draw(ax, temporaries)
        if not steps:
            _text(ax, _WIDTH / 2, total / 2, "no kernels", "center")

    keys: list[Key] = [_KERNEL, _ARGUMENT, *[_TEMPORARY] * bool(temporaries)]
    return compose([Panel(title, draw, keys, _WIDTH, total, left=0.1, right=0.1, bottom=0.12)])


@dataclass(frozen=True)
class _Step:
    """A kernel's box as laid out, with the gap above it."""

    top: float
    gap: float
    height: float
    name: str
    operators: str
    note: str
    handed: list[str]
    reads: list[str]
    writes: list[str]

    def draw(self, ax: Axes, temporaries: Collection[str]) -> None:
        shape = ((_LEFT, self.top), _RIGHT - _LEFT, self.height, "round,pad=0,rounding_size=0.06")
        ax.add_artist(FancyBboxPatch(*shape, fc=_KERNEL.colour, ec=style.INK, lw=0.8))
        centre, middle = (_LEFT + _RIGHT) / 2, self.top + self.height / 2
        _text(ax, centre, self.top + 0.14, self.name, "center", weight="bold")
        _text(ax, centre, middle + 0.09, self.operators, "center")
        if self.gap:
            _text(ax, _SPINE + 0.15, self.top - self.gap / 2, self.note, "left")
        if self.handed:
            _arrow(ax, (_SPINE, self.top - self.gap), (_SPINE, self.top), _TEMPORARY)
            names = shorten(", ".join(self.handed), _SPINE - 0.2)
            _text(ax, _SPINE - 0.1, self.top - self.gap / 2, names, "right")
        for tensors, start, x, align in (
            (self.reads, _LEFT - _ARROW, _LEFT - _ARROW - 0.05, "right"),
            (self.writes, _RIGHT, _RIGHT + _ARROW + 0.05, "left"),
        ):
            for index, tensor in enumerate(tensors):
                y = middle + (index - (len(tensors) - 1) / 2) * _LINE
                stroke = _TEMPORARY if tensor in temporaries else _ARGUMENT
                _arrow(ax, (start, y), (start + _ARROW, y), stroke)
                _text(ax, x, y, shorten(tensor, _LEFT - _ARROW - 0.05), align)


def _few(names: Sequence[str], limit: int) -> list[str]:
    if len(names) <= limit:
        return list(names)
    return [*names[: limit - 2], f"({len(names) - limit + 1:,} more)", names[-1]]


def _text(ax: Axes, x: float, y: float, text: str, align: str, weight: str = "normal") -> None:
    ax.text(x, y, text, ha=align, va="center", fontsize=SMALL, fontweight=weight, **PLAIN)


def _arrow(ax: Axes, start: tuple[float, float], end: tuple[float, float], stroke: Stroke) -> None:
    arrow = FancyArrowPatch(start, end, arrowstyle="-|>", mutation_scale=9, shrinkA=0, shrinkB=0)
    arrow.set(color=stroke.colour, linewidth=stroke.width, linestyle=stroke.dashes)
    ax.add_artist(arrow)
