"""The state needs no drawing, the maps need no widgets, and a map is one entry."""

import subprocess
import sys

import pytest
from explorer_support import Hands

import clfuse as cf
from clfuse.explorer.maps.canvas import Drawing, MapKind
from clfuse.explorer.maps.table import MAPS
from clfuse.explorer.state import measures

LOAD = """
import importlib, pkgutil, sys
package = importlib.import_module(sys.argv[1])
for module in pkgutil.iter_modules(package.__path__, sys.argv[1] + "."):
    importlib.import_module(module.name)
print(*sys.modules)
"""
WIDGETS = {"ipywidgets", "anywidget", "IPython", "clfuse.explorer.panels"}


@pytest.mark.parametrize(
    ("package", "unwanted"),
    [("state", WIDGETS | {"matplotlib", "clfuse.explorer.maps"}), ("maps", WIDGETS)],
)
def test_a_layer_loads_nothing_from_those_that_use_it(package, unwanted):
    command = [sys.executable, "-c", LOAD, f"clfuse.explorer.{package}"]
    loaded = set(subprocess.check_output(command, encoding="utf-8").split())
    assert "clfuse.explorer.state.scene" in loaded
    assert not loaded & unwanted


def test_a_new_entry_gets_its_button_its_name_and_its_measurement(monkeypatch):
    def draw(canvas, trace):
        return Drawing(canvas.blank(), f"{trace.stores['out'].sum()} stores")

    monkeypatch.setitem(MAPS, "total", MapKind("total", "Total", "In all", draw, measures.traced))
    hands = Hands(cf.explore(view="total"))
    hands.wait()
    assert hands["views"].options[-1] == ("Total", "total")
    assert hands["picture"].alt == "In all (330 stores)"
