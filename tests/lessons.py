"""Reading and running the lessons, for the tests of what their pictures and prose claim."""

import functools
import re
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import matplotlib.pyplot as plt
import nbformat
import numpy as np

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"
LESSONS = {
    int(path.name[:2]): path
    for path in sorted(NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))
    if path.stem != "00_explorer"
}
# nbval runs these cells. They are slow, and no later cell that is checked needs them.
SKIPPED = r"attempt\(|cf\.explore\(|\.sweep\(|\.time\(|tuning"


def read(path):
    return nbformat.read(path, as_version=4)


def run(number, skipped=SKIPPED):
    """The variables that a student has after this lesson's cells, but for those that match."""
    names = {"print": lambda *_, **__: None, "display": lambda *_, **__: None}
    with mock.patch.object(plt, "show", plt.close), chdir(NOTEBOOKS):
        for cell in read(LESSONS[number]).cells:
            if cell.cell_type == "code" and not re.search(skipped, cell.source):
                exec(cell.source, names)
    return SimpleNamespace(**names)


lesson = functools.cache(run)


def block(cells):
    """The rectangle that these cells fill."""
    low, high = cells.min(axis=0), cells.max(axis=0) + 1
    assert len(cells) == np.prod(high - low)
    return tuple(map(range, low, high))
