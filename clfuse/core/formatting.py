"""Counts, sizes, times and tables, as text."""

from collections.abc import Iterable, Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith(("s", "ch")) else "s")


def on_lines(lines: Iterable[int]) -> str:
    first, *others = sorted(set(lines))
    if len(others) > 1:
        return f"lines {first}–{others[-1]}"
    return f"lines {first}, {others[0]}" if others else f"line {first}"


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


def abridged(values: Sequence[object]) -> str:
    """A long list by its first few and its last."""
    return ", ".join(map(str, values if len(values) <= 5 else [*values[:3], "...", values[-1]]))


def launches_of(kernels: int, launches: int) -> str:
    return f"{counted(launches, 'launch')} of " * (launches > kernels) + counted(kernels, "kernel")
