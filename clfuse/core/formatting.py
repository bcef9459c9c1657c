"""Text and HTML for results, and a line that shows progress."""

import base64
import html
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from matplotlib.figure import Figure

from clfuse.core.errors import OptionError
from clfuse.plots import to_png

# Called with the share of the work done, and a few words. It may raise KeyboardInterrupt to stop.
Progress = Callable[[float, str], None]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith(("s", "ch")) else "s")


def in_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if abs(count) < 999.5 or unit == "GB":
            break
        count /= 1000
    return f"{count:.3g} {unit}" if count < 999.5 else f"{count:,.0f} {unit}"


def in_seconds(seconds: float) -> str:
    scale, unit = next(
        (s, u) for s, u in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if seconds >= s or u == "µs"
    )
    return (
        f"{seconds / scale:.3g} {unit}"
        if seconds / scale < 999.5
        else f"{seconds / scale:.0f} {unit}"
    )


def text_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            [
                row[0].ljust(widths[0]),
                *(c.rjust(w) for c, w in zip(row[1:], widths[1:], strict=True)),
            ]
        )
        for row in rows
    )


def html_page(text: str, figures: Iterable[Figure] = ()) -> str:
    images = (base64.b64encode(to_png(figure)).decode() for figure in figures)
    style = "white-space: pre-wrap; font-family: monospace"
    return f'<pre style="{style}">{html.escape(text)}</pre>' + "".join(
        f'<img alt="A picture of the result above" src="data:image/png;base64,{image}">'
        for image in images
    )


@contextmanager
def progress_line(progress: bool | Progress) -> Iterator[Progress]:
    """One line that is rewritten in place, and wiped at the end."""
    if progress and progress is not True and not callable(progress):
        raise OptionError(f"progress is {progress!r}, but must be True, False or a function.")
    if progress is not True:
        yield progress or (lambda share, words: None)
        return

    def write(text: str) -> None:
        sys.stdout.write(f"\r{text:<72.72}\r")
        sys.stdout.flush()

    try:
        yield lambda share, words: write(f"{min(share, 1):4.0%} {words}")
    finally:
        write("")
