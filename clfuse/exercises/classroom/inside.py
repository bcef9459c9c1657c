"""What marking runs inside Jupyter kernels. A student's only notes answers. Another judges them."""

import importlib
import io
import json
import linecache
import marshal
import os
import pickle
import sys
import types
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from IPython.core.getipython import get_ipython

import clfuse
from clfuse import exercises
from clfuse.exercises import Number, Verdict, registry

# The first byte of an answer's file says what follows.
BLANK, PLAIN, PICKLED, STUCK = b"-", b"J", b"P", b"!"


def call(function: Any, *args: object) -> str:
    """The cell that calls a function of this module."""
    return f"__import__('importlib').import_module({__name__!r}).{function.__name__}(*{args!r})"


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, types.CodeType):  # cloudpickle would drop the name of its cell.
            return marshal.loads, (marshal.dumps(thing),)
        return super().reducer_override(thing)


def _pack(answer: Any) -> bytes:
    if answer is ... or answer is None:
        return BLANK
    try:
        return PLAIN + json.dumps(answer, default=_as_list).encode()
    except (TypeError, ValueError):
        pass
    # A build function. With the cells' text, a verdict can quote the line at fault.
    cells = {name: entry for name, entry in linecache.cache.items() if entry[1:2] == (None,)}
    try:
        _Pickler(pickled := io.BytesIO()).dump((answer, cells))
        return PICKLED + pickled.getvalue()
    except Exception as error:
        return STUCK + str(error).encode(errors="replace")


def _as_list(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError
    return value.tolist()


def note_answers(names: Sequence[str], answers: str, folder: str) -> None:
    """From now on `attempt` writes its answer to a file, named by its place in `names`."""

    def attempt(name: str, answer: Any) -> Verdict:
        if name in names:
            path, packed = Path(answers, str(names.index(name))), _pack(answer)
            if packed != BLANK or not path.exists():
                path.with_suffix(".new").write_bytes(packed)
                path.with_suffix(".new").replace(path)
        # True, so that a cell runs on past `assert attempt(...)`. Nobody sees it.
        return Verdict("solved", "Noted for marking.", "")

    exercises.attempt = registry.attempt = attempt
    shell: Any = get_ipython()
    shell.ask_exit = lambda: None  # Otherwise the cell after an exit() would be blamed.
    # So that one bad import in the first cell does not cost every exercise.
    shell.push({"attempt": attempt, "cf": clfuse, "np": np})
    os.chdir(folder)
    sys.path.insert(0, folder)


def load_definitions(folder: str, files: Sequence[str], reply: str) -> None:
    """Import the teacher's files. Replies with the course's names, and those that each adds."""
    os.chdir(folder)
    sys.path.insert(0, folder)
    defined = {"": [*registry.known()]}
    for file in files:
        before = registry.known()
        importlib.import_module(Path(file).stem)
        defined[file] = [name for name in registry.known() if name not in before]
    Path(reply).write_text(json.dumps(defined))


def judge(name: str, answer_file: str, folder: str, reply: str) -> None:
    packed = Path(answer_file).read_bytes()
    if packed.startswith(PLAIN):
        answer = json.loads(packed[1:])
        answer = tuple(answer) if isinstance(answer, list) else answer
    else:
        sys.path.append(folder)  # Last: the student's modules may add, and not replace.
        answer, cells = pickle.loads(packed[1:])
        linecache.cache.update(cells)
    exercise = registry.known()[name]
    is_number = isinstance(exercise, Number)
    verdict = exercise.judge(answer, **({} if is_number else {"picture": False}))
    Path(reply).write_text(json.dumps([verdict.outcome, verdict.text]))
