"""The banks of local memory that the lanes of one warp ask for."""

import numpy as np

from clfuse.analysis.trace.warps import BANKS, LANES, WORD, lanes_at_once
from clfuse.core.layout import Array
from clfuse.plots.draw import style
from clfuse.plots.draw.sheet import Sheet
from clfuse.plots.draw.style import Fill, Stroke

_AT_ONCE = Fill("a word, by lane: served at once", style.SKY)
_SHARED = Fill("one word, which ×n lanes share", style.MINT)
_WAITS = Fill("waits for its bank", style.ORANGE)
_OTHER = Fill("lane served in another 128 bytes", style.PALE)
_IDLE = Fill("idle lane", style.WHITE, ink=style.GREY)
_LEFT, _LANE, _LINKS = 0.6, 0.22, 0.85  # In inches.

Asked = dict[int, dict[int, list[int]]]  # by bank and word, the lanes


def _asked(lanes: Array, offsets: Array, size: int) -> Asked:
    asked: Asked = {}
    for lane, offset in zip(lanes.tolist(), offsets.tolist(), strict=True):
        for word in range(offset // WORD, (offset + min(size, BANKS * WORD) - 1) // WORD + 1):
            asked.setdefault(word % BANKS, {}).setdefault(word, []).append(lane)
    return asked


def _depth(asked: Asked) -> int:
    return max(map(len, asked.values()))


def banks_sheet(
    lanes: Array, offsets: Array, size: int, room: tuple[float, float] = (8.4, 4.6)
) -> Sheet:
    """Each lane moves `size` bytes at its offset. Of a wide access, the worst 128 bytes show."""
    parts = lanes // lanes_at_once(size)
    masks = [parts == part for part in np.unique(parts)]
    asked = max((_asked(lanes[own], offsets[own], size) for own in masks), key=_depth)
    depth, step, top = _depth(asked), (room[0] - _LEFT) / BANKS, 2 * _LANE + _LINKS + 0.06
    height = min(_LANE, (room[1] - top) / depth)
    sheet = Sheet(room[0], top + depth * height)
    left = _LEFT + step * np.arange(BANKS)
    looks = dict.fromkeys(range(LANES), _IDLE) | dict.fromkeys(lanes.tolist(), _OTHER)
    served: set[int] = set()
    waiting: set[int] = set()
    words = []
    for bank, own in asked.items():
        for turn, users in enumerate(own.values()):
            look = _WAITS if turn else _SHARED if len(users) > 1 else _AT_ONCE
            words.append((left[bank], top + turn * height, look.colour))
            looks |= dict.fromkeys(users, look)
            served.update(users)
            waiting.update(users if turn else ())
            name = f"×{len(users)}" if len(users) > 1 else str(users[0])
            middle = left[bank] + step / 2, top + (turn + 0.5) * height
            sheet.text(name, *middle, size=min(8, 68 * height), room=step - 0.02)
            ends = [[(left[n] + step / 2, _LANE), (middle[0], _LANE + _LINKS)] for n in users]
            sheet.lines(ends, Stroke("", "#D9731A" if turn else style.BLUE, 0.8))
    looks |= dict.fromkeys(waiting, _WAITS)
    x, y, colours = zip(*words, strict=True)
    sheet.boxes(_LEFT, top, step * BANKS, depth * height, "#ECECEC")
    sheet.boxes(x, y, step, height, colours)
    sheet.boxes(left, 0, step, _LANE, [look.colour for look in looks.values()], style.GREY)
    shades = [style.NAVY if bank in asked else "#AEB8C4" for bank in range(BANKS)]
    sheet.boxes(left, _LANE + _LINKS, step, _LANE, shades)
    for n, middle_x in enumerate(left + step / 2):
        ink = style.INK if n in served else style.GREY
        sheet.text(str(n), middle_x, _LANE / 2, ink=ink, room=step - 0.03)
        sheet.text(str(n), middle_x, 1.5 * _LANE + _LINKS, ink=style.WHITE, room=step - 0.03)
    sheet.text("lane", _LEFT - 0.06, _LANE / 2, "right")
    sheet.text("bank", _LEFT - 0.06, 1.5 * _LANE + _LINKS, "right")
    for turn in range(depth):
        if height >= 0.15 or turn in (0, depth - 1) or (turn % 4 == 3 and turn < depth - 2):
            sheet.text(f"turn {turn + 1}", _LEFT - 0.06, top + (turn + 0.5) * height, "right")
    used = {*colours, *(look.colour for look in looks.values())}
    sheet.keys += [key for key in (_AT_ONCE, _SHARED, _WAITS, _OTHER, _IDLE) if key.colour in used]
    return sheet
