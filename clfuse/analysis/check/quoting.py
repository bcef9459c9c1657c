"""Quote lines of a kernel, and those that an edit changed."""

import difflib
from collections.abc import Iterator

from clfuse.core.formatting import counted
from clfuse.lowering.launch import Launch
from clfuse.lowering.plan import Plan, source_of

# More changes than these are a new kernel, and point at nothing.
_MAX_CHANGES = 6


def quoted(launch: Launch, line: int, numbered: bool = False) -> str:
    lines, number = launch.source.split("\n"), f"{line}: " * numbered
    return f"\n      {number}{lines[line - 1].strip()}" if 0 < line <= len(lines) else ""


def _code(text: str) -> dict[int, str]:
    """The lines that hold code, by number, less their comments and spaces."""
    lines = ("".join(line.partition("//")[0].split()) for line in text.splitlines())
    return {number: line for number, line in enumerate(lines, start=1) if line}


def about_edits(plan: Plan, launch: Launch) -> Iterator[str]:
    """Where the user's text differs from the one that it replaced."""
    original = plan.unedited.kernels[plan.number_of(launch)]
    if not launch.is_text or original.is_text:
        return
    holds_several = len({each.name for each in plan.kernels if each.source == launch.source}) > 1
    before = source_of(plan.unedited) if holds_several else original.source
    # A sweep's sizes come by -D, so the defaults that the text has for them are no edit.
    given = tuple("#define" + option[2:].partition("=")[0] for option in launch.build_options)
    old, new = (
        {n: line for n, line in _code(text).items() if line.rstrip("0123456789") not in given}
        for text in (before, launch.source)
    )
    matcher = difflib.SequenceMatcher(None, [*old.values()], [*new.values()], autojunk=False)
    changes = [change[1:] for change in matcher.get_opcodes() if change[0] != "equal"]
    if sum(max(b - a, d - c) for a, b, c, d in changes) > _MAX_CHANGES:
        return
    for a, b, c, d in changes:
        was = "".join(f"\n      {before.splitlines()[n - 1].strip()}" for n in [*old][a:b])
        if c == d:
            after = [0, *new][c]
            yield f"After line {after}, the edit dropped {counted(b - a, 'line')}:{was}"
        else:
            numbers = [*new][c:d]
            lines = f"line {numbers[0]}" if d - c == 1 else f"lines {numbers[0]} to {numbers[-1]}"
            now = "".join(quoted(launch, number) for number in numbers)
            yield (
                f"The edit changed {lines} to:{now}\n    from:{was}"
                if was
                else f"The edit added {lines}:{now}"
            )
