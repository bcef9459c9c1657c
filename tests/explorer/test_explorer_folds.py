"""Searches and running totals in the explorer."""

import numpy as np
import pytest
from explorer_support import Hands

import clfuse as cf
from clfuse.explorer.maps.table import MAPS


@pytest.mark.parametrize("fn", [lambda x: np.cumsum(x, 1) + 1, lambda x: x.argmax(0)])
def test_each_map_is_drawn(fn):
    hands = Hands(cf.explore(cf.fuse(fn, cf.Spec((5, 11)), tile=(2, 4))))
    titles = set()
    for name in (name for name, kind in MAPS.items() if kind.is_measured):
        hands["views"] = name
        hands.wait()
        titles.add(hands["picture"].alt)
    assert len(titles) == sum(kind.is_measured for kind in MAPS.values())
