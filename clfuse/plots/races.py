"""The cells that work-items race for, and one of those races in the kernel's own words."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clfuse.analysis.trace.group import group_name
from clfuse.analysis.trace.items import groups_of
from clfuse.analysis.trace.margin import quoted_line
from clfuse.analysis.trace.races import Race, Races, race_at
from clfuse.analysis.trace.record import Record
from clfuse.analysis.trace.violations import VERBS, named
from clfuse.analysis.trace.warps import Groups
from clfuse.core.formatting import counted
from clfuse.core.layout import Array, cells_at
from clfuse.plots.draw import style
from clfuse.plots.draw.cells import CellMap, cell_panel, show
from clfuse.plots.draw.figure import compose
from clfuse.plots.draw.folding import Folding
from clfuse.plots.draw.sheet import Sheet, notice
from clfuse.plots.draw.style import Fill, Stroke
from clfuse.plots.draw.text import height_of, shorten, wrap
from clfuse.plots.draw.viewport import corners

_SAFE = Fill("no race", style.PALE)
_READ = Fill("one changes it while another loads it", style.ORANGE)
_WRITTEN = Fill("two change it", style.RED)
_CARD, _CODE = 4.6, 9  # inches, and points


def race_cells(record: Record, races: Races, places: Array, chosen: Race, title: str) -> CellMap:
    """The cells of the races at these places, with a ring around the chosen one."""
    folding = Folding.of(races.spec.shape)
    cells = folding.cells(cells_at(races.spec, races.positions[places]))
    ringed = tuple(folding.cells(np.array([chosen.index]))[0].tolist())
    window = corners(folding.plane).including(*ringed)
    shown = CellMap(title, folding.plane, window, folding.length, folding.height)
    paint_races(shown, record, races, places, cells)
    shown.ring(ringed, f"{chosen.tensor}{list(chosen.index)}")
    return shown


def paint_races(shown: CellMap, record: Record, races: Races, places: Array, cells: Array) -> Array:
    """Colour the `cells` of the races at these places, and return their mask."""
    loads = np.array([each.site.kind == "load" for each in record.accesses])
    is_load = loads[races.sites[1, places]]
    read, written = (shown.window.mask(cells[own]) for own in (is_load, ~is_load))
    shown.fill(read & ~written, _READ)
    shown.fill(written, _WRITTEN)
    shown.fill(shown.inside & ~read & ~written, _SAFE)
    return read | written


def _why(race: Race) -> str:
    if race.same_group:
        return f"no barrier for {race.space} memory between them"
    return "in two work-groups, which nothing orders"


def _sides(race: Race, source: str) -> list[tuple[str, str]]:
    """What each work-item does, and its line."""
    cell = f"{race.tensor}{list(race.index)}"
    return [
        (
            f"{named(side.work_item, side.batch).capitalize()} {VERBS[side.kind]} {cell}"
            f" on line {side.line}",
            quoted_line(source, side.line),
        )
        for side in (race.first, race.second)
    ]


def race_sheet(race: Race, source: str) -> Sheet:
    sheet, top = Sheet(_CARD), 0.0
    for place, (deed, code) in enumerate(_sides(race, source)):
        if place:
            sheet.arrow((0.4, top + 0.3), (0.4, top + 0.06), Stroke("", style.RED, 1.4))
            sheet.arrow((0.4, top + 0.3), (0.4, top + 0.54), Stroke("", style.RED, 1.4))
            sheet.text(
                f"Either may come first:\n{_why(race)}",
                _CARD / 2,
                top + 0.3,
                size=_CODE,
                ink=style.RED,
            )
            top += 0.6
        lines = wrap(shorten(code, 3 * _CARD, _CODE), _CARD - 0.3, _CODE).split("\n")
        pitch = height_of("x", _CODE)
        sheet.boxes(0, top, _CARD, 0.28, style.NAVY)
        sheet.boxes(0, top + 0.28, _CARD, 0.2 + pitch * len(lines), "#E8EEF4")
        sheet.text(deed, 0.1, top + 0.14, "left", size=_CODE, ink=style.WHITE, room=_CARD - 0.2)
        for number, line in enumerate(lines):
            sheet.text(line, 0.15, top + 0.38 + (number + 0.5) * pitch, "left", size=_CODE)
        top += 0.48 + pitch * len(lines)
    sheet.height = top
    return sheet


def races_map(
    record: Record,
    racing: Sequence[Races],
    tensor: str | None,
    line: int | None,
    group: int | None,
    ax: Axes | None,
) -> Figure:
    """The first tensor with a race that fits. Of a local array, only one group's copy is shown."""
    sizes = record.global_size, record.local_size
    lines = np.array([each.site.line for each in record.accesses])
    for races in (each for each in racing if tensor in (None, each.tensor)):
        groups = groups_of(races.items.ravel(), *sizes).reshape(2, -1)
        fits = ((lines[races.sites] == line) | (line is None)).any(axis=0)
        places = np.flatnonzero(fits & ((groups == group) | (group is None)).any(axis=0))
        if len(places):
            break
    else:
        where = f" on {tensor}" * (tensor is not None) + f" on line {line}" * (line is not None)
        where += " in that work-group" * (group is not None)
        others = f" There are some on {', '.join(each.tensor for each in racing)}." * bool(racing)
        return notice(
            "Races, measured", f"No race was found{where}, with these arguments.{others}", ax
        )
    race, name = race_at(record, races, int(places[0])), races.tensor
    if race.space == "local":
        places = places[groups[0, places] == groups[0, places[0]]]
        name += f" in {group_name(Groups.of(*sizes).index(groups[0, places[0]]))}"
    title = f"{counted(len(np.unique(races.positions[places])), 'cell')} of {name}"
    cells = race_cells(record, races, places, race, title)
    if ax is not None:
        quotes = (f"{deed}: {shorten(code, 3)}" for deed, code in _sides(race, record.source))
        cells.title = "\n".join([f"Races for {title}, measured", *quotes])
        return show([cells], ax=ax)
    counts = ", ".join(f"{len(each.positions):,} on {each.tensor}" for each in racing)
    cell = min(0.3, 3.6 / cells.window.columns.size, 3.0 / cells.window.rows.size)
    panels = [cell_panel(cells, cell), race_sheet(race, record.source).panel("The ringed cell")]
    return compose(panels, f"Races, measured: {counts}")
