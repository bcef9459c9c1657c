"""Foresee that a loop over a range will pass the limit on operators, without recording it all."""

import ast
import functools
import itertools
import linecache
from collections.abc import Iterator
from types import CodeType, FrameType

from clfuse.graph import recording as recordings
from clfuse.graph.recording import Recording

_EVIDENCE = 3000  # the operators that a loop must have made before it is judged
_UNSURE = 4  # Steps that differ, or may come to, are taken to be this many times cheaper.


@functools.lru_cache(16)
def _loops_in(source: str) -> list[ast.For | ast.comprehension]:
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:  # The file has been edited since it was run.
        return []
    return [node for node in nodes if isinstance(node, ast.For | ast.comprehension)]


@functools.lru_cache(1024)
def _branches(path: str, code: CodeType, offset: int) -> bool | None:
    """Whether the loop over the call at `offset` does. None if there is none, or it can be left."""
    place = next(itertools.islice(code.co_positions(), offset // 2, None))
    for loop in _loops_in("".join(linecache.getlines(path))):
        over = loop.iter
        if place == (over.lineno, over.end_lineno, over.col_offset, over.end_col_offset):
            inside = {type(node) for node in ast.walk(loop)}
            if inside & {ast.Break, ast.Return, ast.Raise, ast.Yield, ast.YieldFrom}:
                return None
            return bool(inside & {ast.If, ast.IfExp, ast.Match} or getattr(loop, "ifs", None))
    return None


def _to_come(before: int, last: int, steps: int) -> float:
    """The operators of so many more steps, which go on shrinking if the last did."""
    fall = max(before - last, 0)
    steps = min(steps, last // fall) if fall else steps
    return steps * (last - fall * (steps + 1) / 2)


def _watched(steps: range, recording: Recording, is_unsure: bool) -> Iterator[int]:
    start, before = len(recording.lines), 0
    for done, step in enumerate(steps):
        begun = len(recording.lines)
        yield step
        last = (count := len(recording.lines)) - begun
        is_unsure |= done > 1 and last != before
        if done and count - start >= _EVIDENCE:
            left = (steps[-1] - step) // steps.step
            more = _to_come(before, last, left) / (_UNSURE if is_unsure or done == 1 else 1)
            if count + more > recordings.MAX_OPERATORS:
                recording.refuse_loop(
                    f"is heading for over {recordings.MAX_OPERATORS:,} operators",
                    f" The last step had {last:,}, and {left:,} steps are left.",
                )
        before = last


def looped_over(steps: range, caller: FrameType) -> range | Iterator[int]:
    """What `range` gives to the caller: the range itself, unless only a loop will see it."""
    recording, code = recordings.current(), caller.f_code
    branches = _branches(code.co_filename, code, caller.f_lasti)
    return steps if recording is None or branches is None else _watched(steps, recording, branches)
