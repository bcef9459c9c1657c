"""The explorer's controls, attributes and exports, with no browser."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import ipywidgets
import numpy as np
import pytest
from explorer_support import Hands, rebuilt
from support import layer, operands, small_integers

import clfuse as cf
from benchmarks.explorer import census, leaks
from clfuse.explorer import explorer as explorer_module
from clfuse.explorer.state.presets import PRESETS
from clfuse.explorer.state.recipe import KINDS, MAX_STEPS, ROOTS, Recipe, RecipeStep


@pytest.fixture
def hands():
    return Hands(cf.explore())


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_sets_every_option_that_it_shows(name):
    hands = Hands(cf.explore(preset=name))
    unset = {option for option, value in hands.model.state.options.items() if value is None}
    assert unset <= {"out", "mistake", "device"}
    assert hands["preset"].value == name
    assert hands.explorer.work_item == PRESETS[name].state.work_item
    assert hands.marked("taken") and not hands.shows("error")


def test_keywords_override_a_preset_and_the_selection_stays_on_the_grid():
    explorer = cf.explore(preset="overlap", tile=(16, 64), view="regions")
    assert (explorer.tile, explorer.boundary) == ((16, 64), "overlap")
    assert (explorer.view, explorer.work_item) == ("regions", (0, 0))


def test_operators_are_added_moved_set_and_removed(hands):
    hands["add"] = "× number"
    hands["parameter"] = -0.5
    hands.press("earlier")
    hands.press("earlier")
    assert hands.chips == ["a @ b", "+ bias", "× -0.5", "relu", "floor"]
    hands.all("chip")[1].click()
    hands.press("remove")
    a, b = small_integers((15, 6), (6, 22))
    assert np.array_equal(hands.explorer.program(a, b), np.floor(np.maximum(a @ b * -0.5, 0)))


@pytest.mark.parametrize("root", ROOTS)
def test_every_operator_follows_every_root(root):
    for names in (list(KINDS)[:MAX_STEPS], list(KINDS)[MAX_STEPS:], ["+ tensor", "+ tensor"]):
        recipe = Recipe(root, tuple(map(RecipeStep.of, names)), {"stride": 2, "padding": 1})
        program = cf.fuse(recipe.function(), *recipe.arguments.values())
        assert program.kernels[-1].tiling.shape == recipe._result_shape()


def test_a_chain_has_a_stated_length(hands):
    for _ in range(MAX_STEPS - 2):
        hands["add"] = "abs"
    assert len(hands.chips) == MAX_STEPS + 1
    assert f"at most {MAX_STEPS}" in hands.text("error")


def test_a_root_shows_its_own_sizes_and_keeps_the_others(hands):
    hands["size-M"] = 9
    hands["root"] = "conv2d"
    assert hands.shows("size-H") and not hands.shows("size-M") and hands.shows("gemm")
    assert hands.explorer.program.kernels[0].tiling.batches == 1
    hands["root"] = "elementwise"
    assert not hands.shows("gemm")
    hands["root"] = "gemm"
    assert hands.explorer.program.kernels[0].tiling.shape == (9, 22)


def test_controls_and_attributes_move_together(hands):
    explorer = hands.explorer
    hands["tile-columns"] = 5
    hands["boundary"] = "guard"
    assert (explorer.tile, explorer.boundary) == ((4, 5), "guard")
    hands["boundary-columns"] = "pad"
    hands["boundary"] = "overlap"
    assert explorer.boundary == ("overlap", "pad")
    explorer.tile, explorer.boundary, explorer.fusion = (2, 3), "partial_last", False
    shown = ("tile-rows", "tile-columns", "boundary", "boundary-columns", "fusion")
    assert [hands[name].value for name in shown] == [2, 3, "partial_last", "", False]
    assert len(hands["kernel"].options) == len(explorer.program.kernels) == 4


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("tile", (0, 4)),
        ("tiel", (4, 4)),
        ("view", "pretty"),
        ("work_item", (4, 0)),
        ("kernel", 1),
        ("batch", 1),
        ("mistake", "no_edge"),
        ("device", "abacus"),
        ("program", None),
    ],
)
def test_a_refused_value_raises_and_changes_nothing(hands, name, value):
    scene = hands.model.scene
    with pytest.raises(cf.ClfuseError, match=name):
        setattr(hands.explorer, name, value)
    assert hands.model.scene is scene and hands.model.is_valid
    with pytest.raises(cf.ClfuseError, match=name):
        cf.explore(**{name: value})


@pytest.mark.parametrize(
    ("args", "keywords", "message"),
    [
        ((), {"preset": "best"}, "ragged_gemm"),
        (("overlap",), {}, "preset="),
        ((np.ones(3),), {}, "ndarray"),
        ((layer,), {}, "missing a required argument"),
        ((layer, *operands(2, 3, 4)), {"preset": "pad"}, "one or the other"),
        ((cf.fuse(np.negative, cf.Spec(4)), np.ones(5, np.float32)), {}, r"\(5,\)"),
    ],
)
def test_a_wrong_call_is_explained(args, keywords, message):
    with pytest.raises(cf.ClfuseError, match=message):
        cf.explore(*args, **keywords)


def test_an_error_shows_over_the_last_good_view_until_another_control_mends_it(hands):
    program, png = hands.explorer.program, hands["picture"].png
    hands["mistake"] = "no_edge"
    assert "would stay hidden" in hands.text("error")
    assert hands.explorer.program is program and hands["picture"].png == png
    assert hands["mistake"].value == "no_edge" and hands["run"].disabled
    hands["boundary"] = "partial_last"
    assert not hands.shows("error") and hands.explorer.mistake == "no_edge"


def test_the_last_good_view_can_still_be_explored_under_an_error(hands):
    hands["mistake"] = "no_edge"
    hands["picture"].item = [1, 1]
    hands["views"] = "regions"
    assert (hands.explorer.work_item, hands.explorer.view) == ((1, 1), "regions")
    assert "would stay hidden" in hands.text("error") and hands["mistake"].value == "no_edge"


def test_an_error_in_a_composed_chain_points_at_no_line_of_code():
    hands = Hands(cf.explore(preset="convolution"))
    hands["size-window"] = 9
    assert "does not fit" in hands.text("error") and ".py" not in hands.text("error")


def test_an_unforeseen_error_shows_too(hands, monkeypatch):
    monkeypatch.setattr("clfuse.explorer.panels.picture.board_map", lambda *_: 1 / 0)
    hands["tile-rows"] = 3
    assert "ZeroDivisionError" in hands.text("error")


def test_a_program_is_shown_as_it_is_and_keeps_deriving_unset_options():
    program = cf.fuse(layer, *operands(9, 9, 9), boundary="guard")
    hands = Hands(cf.explore(program))
    assert hands.explorer.program is program
    assert hands.chips == ["matmul", "add", "relu", "floor"]
    assert not hands.shows("add") and not hands.shows("preset")
    hands.explorer.tile = (2, 2)
    assert hands.explorer.program.source == program.replace(tile=(2, 2)).source


def test_names_stay_text():
    def build(writer, x, out):
        writer.comment("<img src=x>")

    build.__name__ = "a<b>c"
    hands = Hands(cf.explore(cf.kernel(build, cf.Spec((2, 2)), reference=np.negative)))
    source = "".join(line for _, line in hands["listing"].lines)
    assert "&lt;img" in source and "<img" not in source
    with pytest.raises(cf.ClfuseError):
        hands.explorer.device = "<i>"
    hands.model.act(lambda: hands.model.want_options(device="<i>"))
    assert "&lt;i&gt;" in hands["error"].value


@pytest.mark.parametrize("name", ["ragged_gemm", "convolution", "softmax", "mistake"])
def test_the_exported_python_rebuilds_the_state(name):
    hands = Hands(cf.explore(preset=name, kernel=0))
    hands["add"] = "leaky_relu"
    hands["pages"] = "export"
    again = rebuilt(hands.saved("save-python")[1].decode())
    assert again.program.source == hands.explorer.program.source
    for attribute in ("view", "kernel", "work_item"):
        assert getattr(again, attribute) == getattr(hands.explorer, attribute)


def test_the_exported_python_spells_strides_scalars_and_devices():
    def scale(x, by):
        return x * by

    strided = cf.Spec((5, 6), np.float32, (32, 4), 8)
    explorer = cf.explore(scale, strided, float("inf"), out=strided, device=cf.devices()[0])
    again = rebuilt(Hands(explorer).saved("save-python")[1].decode(), scale=scale)
    assert again.program.source == explorer.program.source
    assert again.program.options == explorer.program.options


def test_the_source_and_every_figure_are_saved(hands):
    hands["pages"] = "export"
    source = hands.explorer.program.source.encode()
    assert hands.saved("save-source") == ("gemm_add_relu_floor.cl", source)
    assert hands["figure"].options == ("map", "fusion", "strategies")
    for figure in hands["figure"].options:
        hands["figure"] = figure
        assert hands.saved("save-png")[1].startswith(b"\x89PNG")
        assert ElementTree.fromstring(hands.saved("save-svg")[1]).tag.endswith("svg")


def test_the_output_has_a_stable_text_and_a_still_picture(hands, monkeypatch):
    shown = []
    monkeypatch.delenv("JPY_SESSION_NAME", raising=False)
    monkeypatch.setattr(explorer_module, "display", lambda bundle, **_: shown.append(bundle))
    hands.explorer._ipython_display_()
    (bundle,) = shown
    assert bundle["text/plain"] == "<clfuse explorer>"
    assert bundle["image/png"].startswith(b"\x89PNG")
    view = bundle["application/vnd.jupyter.widget-view+json"]
    assert view["model_id"] == hands.explorer.widget.model_id


def test_changes_leak_no_figures_widgets_or_threads():
    before, after = leaks(30)
    assert after == before


def test_closing_frees_every_widget():
    before = census()["widgets"]
    explorer = cf.explore()
    assert isinstance(explorer.widget, ipywidgets.Box) and census()["widgets"] > before
    explorer.close()
    del explorer
    assert census()["widgets"] == before


WITHOUT_DRIVER = """
import os, pyopencl
os.environ.pop("PYOPENCL_HOME", None)  # Or pyopencl finds the Oclgrind wheel.
import clfuse as cf
from explorer_support import Hands

assert cf.devices() == []
hands = Hands(cf.explore())
hands["tile-rows"], hands["add"] = 2, "gelu"
assert "corner" in hands.marked("taken")[0]
for page, phrase in [("costs", "unfused"), ("strategies", "partial_last")]:
    hands["pages"] = page
    assert phrase in hands.text(f"study-{page} findings")
assert b"<svg" in hands.saved("save-svg")[1]
hands.press("run")
assert "no working OpenCL device" in hands.text("report")
hands["views"] = "accesses"
hands.wait()
assert "no working OpenCL device" in hands.text("caption")
assert "not measured" in hands["picture"].alt
assert not hands.shows("error")
"""


def test_with_no_driver_all_but_measuring_works(tmp_path):
    environment = os.environ | {"OCL_ICD_VENDORS": str(tmp_path)}
    environment.pop("OCL_ICD_FILENAMES", None)
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_DRIVER],
        cwd=Path(__file__).parent,
        env=environment,
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
