"""What is on screen is one program, whether it was generated, edited or given as text."""

import re
import threading

import numpy as np
import pytest
from explorer_support import Hands
from matplotlib.text import Text

import clfuse as cf
from clfuse.core.formatting import in_bytes
from clfuse.explorer.maps import still
from clfuse.explorer.maps.studies import STUDIES
from clfuse.explorer.maps.table import MAPS
from clfuse.plots.draw.artists import Words

SCALE = """__kernel void scale(int n, float by, __global const float *x, __global float *y) {
    int i = get_global_id(0);
    if (i < n) y[i] = by * x[i] + SHIFT;
}
"""


def scale_program(**changes):
    x = np.arange(12, dtype=np.float32)
    given = {"global_size": 16, "local_size": 4, "defines": {"SHIFT": 0}}
    given["reference"] = lambda by, x: by * x
    return cf.opencl(SCALE, 12, 2.0, x, cf.Out(12), **given | changes)


def run_edit(hands, old, new):
    source = hands.model.scene.launch.source
    assert old in source
    hands.model.act(lambda: hands.model.run_edit(source.replace(old, new)))
    hands.wait()
    assert not hands.model.error
    return hands.model.tasks["run"].result


@pytest.fixture
def text():
    hands = Hands(cf.explore(scale_program()))
    hands.wait()
    return hands


def test_text_opens_on_a_measured_map_and_has_no_predicted_one(text):
    assert text.explorer.view == "accesses" and not text.model.error
    assert text.note("y", 0, 11) == "work-item (0, 11), stored once"
    assert "loads 1 cell of x; stores 1 cell of y" in text.text("caption")
    with pytest.raises(cf.ClfuseError, match="this kernel has none"):
        text.explorer.view = "regions"
    for name in (name for name, kind in MAPS.items() if kind.is_measured):
        text.explorer.view = name
        text.wait()
        assert not text.model.error


def test_an_edit_becomes_the_program_and_the_measured_maps_follow(text):
    run_edit(text, "i < n", "i < n - 1")
    assert "i < n - 1" in text.explorer.program.source and text.explorer.view == "error"
    text.explorer.view = "owners"
    text.wait()
    assert text.note("y", 0, 11) == "never stored"
    text.model.act(text.model.discard_edit)
    text.wait()
    assert text.explorer.program.source == SCALE
    assert text.note("y", 0, 11) == "work-item (0, 11), stored once"


def test_build_errors_have_their_line_and_column(text):
    ((line, column, message),) = run_edit(text, "by * x", "bye * x").build_errors
    assert (line, column) == (3, 23) and "bye" in message


def test_what_a_kernel_prints_is_kept_once_and_reaches_no_cell(text, capsys):
    result = run_edit(
        text, "    if (i < n)", '    if (i == 3) printf("i is %d\\n", i);\n if (i < n)'
    )
    assert result.printed == "i is 3\n" and capsys.readouterr().out == ""


def test_a_predicted_map_of_an_edit_says_whose_it_is():
    hands = Hands(cf.explore())
    assert run_edit(hands, "// relu", "// mine").report.ok
    assert "for the generated kernel" in hands["picture"].alt
    hands.explorer.view = "owners"
    hands.wait()
    assert "measured, for the edited source" in hands["picture"].alt


def test_the_launch_the_defines_and_the_scalars_are_controls(text):
    explorer = text.explorer
    assert not text.shows("tile-rows") and text["global_size-0"].value == 16
    text["scalar-n"], text["scalar-by"], text["define-SHIFT"] = "5", "3", "100"
    text["global_size-0"] = 6
    assert "does not divide global_size" in text.text("error") and explorer.global_size == (16,)
    text["local_size-0"] = 3
    text.wait()
    assert (explorer.global_size, explorer.local_size) == ((6,), (3,)) and not text.model.error
    assert text.note("y", 0, 5) == "never stored"
    assert explorer.program()[:5].tolist() == [100, 103, 106, 109, 112]
    text["scalar-n"] = "five"
    assert "must be a whole number" in text.text("error") and explorer.scalars["n"] == 5


def test_an_edit_of_text_is_kept_and_built_with_the_new_launch(text):
    run_edit(text, "+ SHIFT", "- SHIFT")
    text.explorer.set_options(defines={"SHIFT": 1}, global_size=12, local_size=None)
    text.wait()
    assert text.explorer.program()[:2].tolist() == [-1, 1] and text["define-SHIFT"].value == "1"


@pytest.mark.parametrize(
    "bad",
    [{"scalars": {"m": 1}}, {"scalars": 3}, {"defines": 3}, {"local_size": 5}, {"tile": (2, 2)}],
)
def test_a_refused_launch_changes_nothing(text, bad):
    program = text.explorer.program
    with pytest.raises(cf.ClfuseError):
        text.explorer.set_options(**bad)
    assert text.explorer.program is program


def test_every_tab_takes_text_and_says_why_a_study_does_not_apply(text):
    for page in ("source", "costs", "strategies", "sweep", "tune", "export"):
        text["pages"] = page
        assert not text.model.error
    assert "cf.sweep" in text.text("study-sweep status") and not text.shows("study-tune start")


def test_inconclusive_is_not_green():
    hands = Hands(cf.explore(lambda x: x * 2, np.full((2, 3), np.nan, np.float32)))
    hands.press("run")
    assert "Inconclusive" in hands.text("report") and "good" not in hands["report"].value


def test_a_result_is_dimmed_under_a_refused_setting_and_under_new_text():
    hands = Hands(cf.explore())
    hands.press("run")
    assert "clfuse-outdated" not in hands["report"]._dom_classes
    hands["mistake"] = "no_edge"
    assert "clfuse-outdated" in hands["report"]._dom_classes
    assert hands.text("report").startswith("Before the setting that was refused")
    hands["mistake"] = ""
    assert "clfuse-outdated" not in hands["report"]._dom_classes
    hands.model.act(lambda: hands.model.type(hands.explorer.program.source + "//"))
    assert "clfuse-outdated" in hands["report"]._dom_classes


def test_a_failed_check_turns_to_the_kernel_at_fault_and_its_map_is_not_blank():
    hands = Hands(cf.explore(preset="mistake"))
    hands["add"] = "softmax"
    hands.explorer.kernel = 0
    hands.press("run")
    assert "Wrong" in hands.text("report") and hands.explorer.kernel == 1
    assert f"is kernel {hands.explorer.kernel}," in hands.text("report")
    assert hands.explorer.view == "error"
    assert hands["picture"].alt.endswith("(measured)")


def test_several_edits_are_one_program_and_come_back_together():
    program = cf.fuse(lambda x: np.floor(-x), cf.Spec((3, 5)), fusion=False, tile=(1, 4))
    first, second = (kernel.source + f"// {n}\n" for n, kernel in enumerate(program.kernels))
    edited = program.with_source(first).with_source(second)
    hands = Hands(cf.explore(edited, kernel=1))
    assert hands.explorer.program is edited
    hands["tile-rows"] = 2
    assert "// 0" not in hands.explorer.program.source
    hands.model.act(lambda: hands.model.run_edit(hands.model.draft.text))
    hands.wait()
    assert hands.explorer.program.source == edited.source
    assert "Edited source. Right" in hands.text("report")


def test_a_sweep_is_of_the_edit_and_the_costs_say_that_they_are_not():
    program = cf.fuse(np.floor, cf.Spec((1, 3)), tile=(1, 2))
    hands = Hands(cf.explore(program.with_source(program.source.replace("= floor(", "= ceil("))))
    hands["pages"] = "sweep"
    hands.press("study-sweep start")
    status = hands.text("study-sweep status")
    failed = re.match(r"Edited source. (\d+) of \d+ shapes fail", status)[1]
    figure = hands.model.tasks["sweep"].result.figures["sweep"]
    assert any(
        re.search(rf"\b{failed} .*fail|fail.*\b{failed}\b", t.get_text())
        for t in figure.findobj(Text)
    )
    hands["pages"] = "costs"
    assert "not the edit" in hands.text("study-costs status")


def test_the_bytes_saved_are_those_of_the_table():
    scene = Hands(cf.explore()).model.scene
    fused, apart = (scene.program.replace(fusion=each).cost() for each in (True, False))
    saved = apart.bytes_loaded + apart.bytes_stored - fused.bytes_loaded - fused.bytes_stored
    figure = STUDIES["costs"].predict(scene).figures["fusion"]
    assert any(in_bytes(saved) in each.get_text() for each in figure.findobj(Text))


@pytest.mark.parametrize("boundary", ["partial_first", "partial_last", "overlap"])
def test_the_selection_does_not_drift(boundary):
    hands = Hands(cf.explore(boundary=boundary))
    hands["size-M"] = 37
    hands.explorer.work_item = (6, 1)
    for rows in (5, 4, 5, 16, 4):
        hands["tile-rows"] = rows
    assert hands.explorer.work_item == (6, 1)


def test_a_message_names_controls_by_their_labels():
    hands = Hands(cf.explore())
    hands["mistake"] = "no_edge"
    assert f"{hands['boundary'].description}=" in hands.text("error")
    for option in ("gemm", "k0", "tile-rows", "work_group-rows", "fusion", "accumulate"):
        assert hands[option].description.split()[0] == option.removesuffix("-rows")


def test_a_message_outlasts_the_change_of_layout_that_it_causes():
    hands = Hands(cf.explore())
    for _ in range(14):
        hands["add"] = "abs"
    hands["picture"].room = [500, 380, 1]
    assert "at most 16" in hands.text("error")
    hands["pages"] = "export"
    assert not hands.shows("error")


def test_one_kernels_options_are_set_on_screen_and_from_code():
    hands = Hands(cf.explore(preset="softmax", kernel=0))
    hands["scope"], hands["tile-rows"] = True, 3
    hands.explorer.set_options(kernel=1, tile=(1, 2))
    assert [k.options.tile for k in hands.explorer.program.kernels] == [(3, 8), (1, 2)]
    hands["mistake"] = "no_edge"
    assert hands.shows("error") and hands["mistake"].value == "no_edge"
    hands["boundary"] = "partial_last"
    boundaries = [k.options.boundary for k in hands.explorer.program.kernels]
    assert boundaries == ["partial_last", "partial_first"] and not hands.shows("error")


def test_the_still_picture_waits_for_its_measurement(monkeypatch):
    def words():
        texts = still.still(model).findobj(lambda artist: isinstance(artist, Text | Words))
        return " ".join(each.get_text() for each in texts)

    model, gate = cf.explore()._model, threading.Event()
    model.worker.submit(gate.wait)
    model.act(lambda: model.look(view="owners"))
    with monkeypatch.context() as patch:
        patch.setattr(still, "WAIT_SECONDS", 0)
        unmeasured = words()
    gate.set()
    assert "(not measured)" in unmeasured and "(measured)" in words()
