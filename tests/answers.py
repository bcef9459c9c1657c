"""The course's answers: the starters, the solutions, their mutants, and other right ones.

`python tests/answers.py NAME...` judges all of those for these exercises, and prints each mutant
that passes. With no names, it does so for every kernel exercise.
"""

import collections
import functools
import linecache
import runpy
import sys
from pathlib import Path
from unittest import mock

import mutants
import nbformat

from clfuse import exercises
from clfuse.exercises import Number
from clfuse.exercises.registry import built_in

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
KERNELS = {name: each for name, each in built_in().items() if not isinstance(each, Number)}
SOLUTION_FILES = [path.read_text("utf-8") for path in sorted(NOTEBOOKS.glob("solutions/*.py"))]


def answers_in(texts):
    """What this code would hand to `attempt`, in order, without judging it."""
    found = []
    with mock.patch.object(exercises, "attempt", lambda *given: found.append(given)):
        for text in texts:
            name = f"<cell {hash(text)}>"  # As IPython does, so that a verdict can quote a line.
            linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
            names = {"attempt": exercises.attempt, "print": lambda *_: None}
            exec(compile(text, name, "exec"), names)
    return found


@functools.cache
def starters():
    return answers_in(
        cell.source
        for path in sorted(NOTEBOOKS.glob("*.ipynb"))
        for cell in nbformat.read(path, as_version=4).cells
        if "exercise" in cell.metadata.get("tags", [])
    )


SOLUTIONS = answers_in(SOLUTION_FILES)
_LISTS = [runpy.run_path(str(p)) for p in sorted(Path(__file__).parent.glob("*/answers/*.py"))]
OTHER_ANSWERS = {name: own for each in _LISTS for name, own in each["ANSWERS"].items()}
EQUIVALENT = {name: own for each in _LISTS for name, own in each.get("EQUIVALENT", {}).items()}


def solution_file(name):
    (text,) = (text for text in SOLUTION_FILES if f'attempt("{name}"' in text)
    return text


def mutants_of(name):
    solution = dict(SOLUTIONS)[name]
    if isinstance(solution, str):
        return mutants.of_opencl(solution, filter(str.isupper, KERNELS[name].sizes[-1]))
    return mutants.of_function(solution_file(name), solution.__code__.co_firstlineno)


def verdict_on(name, mutant):
    is_text = isinstance(dict(SOLUTIONS)[name], str)
    answer = mutant.text if is_text else dict(answers_in([mutant.text]))[name]
    return KERNELS[name].judge(answer, picture=False)


def _fate(name, mutant):
    verdict, is_listed = verdict_on(name, mutant), mutant.label in EQUIVALENT.get(name, {})
    if verdict.ok:
        return "equivalent" if is_listed else "SURVIVED"
    if is_listed:
        return "LISTED BUT FAILS"
    if verdict.outcome == "unjudged":
        return "UNJUDGED"
    return "caught" if "that fails" in verdict.text or "right, but" in verdict.text else "refused"


def main(names):
    """A mutant is "refused" if it did not get as far as running."""
    total = collections.Counter()
    for name in names or KERNELS:
        counts = collections.Counter()
        for answer in [dict(SOLUTIONS)[name], *OTHER_ANSWERS.get(name, [])]:
            verdict = KERNELS[name].judge(answer, picture=False)
            counts["right answers" if verdict else "RIGHT BUT FAILS"] += 1
            if not verdict:
                print(f"  {verdict}")
        for mutant in mutants_of(name):
            counts[fate := _fate(name, mutant)] += 1
            if fate.isupper():
                print(f"  {fate} ({mutant.kind}): {mutant.label!r}", flush=True)
        print(f"{name}: {dict(counts)}", flush=True)
        total += counts
    print(f"In all: {dict(total)}")
    return any(map(str.isupper, total))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
