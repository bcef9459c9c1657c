"""What the explorer does on the device: runs, measured maps, edits and studies."""

import threading

import numpy as np
import pytest
from explorer_support import Hands

import clfuse as cf
from clfuse.analysis.timing import Timing
from clfuse.core.target import Target
from clfuse.explorer.panels.run import beside_numpy
from clfuse.program import Program


@pytest.fixture
def hands():
    return Hands(cf.explore())


@pytest.fixture
def gate(monkeypatch):
    """Holds every check back until it is opened."""
    entered, opened, check = threading.Event(), threading.Event(), Program.check

    def held(*args):
        entered.set()
        opened.wait()
        return check(*args)

    monkeypatch.setattr(Program, "check", held)
    yield entered, opened
    opened.set()


def edit(hands, old, new):
    hands["pages"] = "edit"
    assert old in hands["editor"].value
    hands["editor"] = hands["editor"].value.replace(old, new)
    return hands["editor"].value


def test_run_gives_a_report_and_a_time_which_a_change_takes_away(hands):
    hands.press("run")
    assert "Right: 330 cells" in hands.text("report") and "NumPy takes" in hands.text("report")
    hands["item-row"] = 1
    assert hands.shows("report")
    hands["tile-rows"] = 3
    assert not hands.shows("report")


@pytest.mark.parametrize(
    ("numpy", "phrase"), [(8, "4.0× faster"), (0.1, "20.0× slower"), (2.5, "within the noise")]
)
def test_a_difference_within_the_noise_is_not_called_a_speedup(numpy, phrase):
    assert phrase in beside_numpy(Timing((1.5, 2, 2.5), "", 1, 1), numpy)


def test_scattered_times_are_not_called_the_same_as_one_below_them_all():
    timing = Timing((30e-6, 33e-6, 83e-6, 133e-6, 140e-6), "", 1, 1)
    assert "4.0× slower" in beside_numpy(timing, 21e-6)
    assert "cannot tell" in beside_numpy(timing, 40e-6)


def test_a_run_uses_the_users_own_data():
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    hands = Hands(cf.explore(lambda x: x * 2, x, view="error"))
    hands.wait()
    assert hands.note("out", 2, 3).endswith("right: 22, NumPy has 22")


def test_a_wrong_run_turns_to_the_error_map():
    hands = Hands(cf.explore(mistake="k_tail_dropped"))
    hands.press("run")
    assert "Wrong." in hands.text("report") and hands.explorer.view == "error"
    assert any("wrong" in note for note in hands["picture"].maps[0]["notes"])


def test_the_controls_answer_during_a_build_and_its_stale_result_is_dropped(gate):
    entered, opened = gate
    hands = Hands(cf.explore(mistake="k_tail_dropped"))
    hands["run"].click()
    assert entered.wait(60) and "Building" in hands.text("report")
    hands["mistake"] = ""
    assert hands.explorer.mistake is None
    opened.set()
    hands.wait()
    assert not hands.shows("report") and hands.explorer.view == "work_items"


def test_a_measured_map_is_blank_until_it_is_measured(hands, gate):
    hands["views"] = "error"
    assert "measuring" in hands["picture"].alt
    gate[1].set()
    hands.wait()
    assert hands["picture"].alt.endswith("(measured)")


def test_measured_counts_follow_the_strategy():
    hands = Hands(cf.explore(preset="overlap", view="accesses"))
    hands.wait()
    assert hands.note("out", 7, 11) == "work-item (1, 1), stored 4 times"
    assert hands.note("x", 7, 0) == "loaded twice"
    hands["boundary"] = "partial_last"
    hands.wait()
    assert hands.note("out", 7, 11) == "work-item (1, 1), stored once"


def test_sizes_too_large_to_run_are_refused_but_still_drawn(hands):
    hands["size-M"], hands["size-N"] = 16384, 16384
    hands.press("run")
    assert "268,435,456 cells" in hands.text("report")
    hands["views"] = "owners"
    hands.wait()
    assert "268,435,456 cells" in hands.text("caption") and not hands.shows("error")


def test_a_simulator_is_spared_what_would_take_hours(monkeypatch):
    monkeypatch.setattr("clfuse.runtime.devices.target_of", lambda _: Target(kind="simulator"))
    hands = Hands(cf.explore(preset="large"))
    hands.press("run")
    assert "on a simulator" in hands.text("report")


def test_an_edit_outlives_sliders_and_presets_and_runs_with_its_own_launch(hands):
    text = edit(hands, "floor(acc[i])", "ceil(acc[i])")
    hands["tile-rows"] = 2
    hands["preset"] = "pooling"
    assert hands["editor"].value == text and "Your edit is kept" in hands.text("note")
    hands.press("run-edit")
    assert "Edited source. Wrong." in hands.text("report")
    assert hands.explorer.tile == (4, 8) and hands["editor"].value == text
    assert "edited source" in hands["picture"].alt
    edit(hands, "ceil(", "rint(")
    assert "Before your last change to the text. Wrong." in hands.text("report")


def test_an_unedited_copy_follows_the_controls_and_a_discarded_edit_comes_back(hands):
    text = edit(hands, "// relu", "// mine")
    hands.press("discard")
    hands["tile-rows"] = 2
    assert hands["editor"].value == hands.explorer.program.source
    hands.press("undo")
    assert hands["editor"].value == text


def test_a_build_error_names_its_line(hands):
    text = edit(hands, "floor(acc[i])", "floor(accc[i])")
    line = text[: text.index("accc")].count("\n") + 1
    hands.press("run-edit")
    assert "does not build" in hands.text("report") and f"line {line}" in hands.text("report")


def test_an_edited_program_opens_with_its_edit_and_is_exported_with_it():
    program = cf.fuse(np.negative, cf.Spec((3, 5)))
    text = program.source + "// it's \\ '''odd'''\n"
    hands = Hands(cf.explore(program.with_source(text)))
    assert hands["editor"].value == text and not hands.shows("note")
    scope = {"negative": np.negative}
    exec(hands.saved("save-python")[1], scope)
    assert scope["prog"].source == text


def test_costs_set_fused_beside_unfused_and_time_both(hands):
    hands["pages"] = "costs"
    assert "<th>launches</th><td>1</td><td>4</td>" in hands["study-costs findings"].value
    hands.press("study-costs start")
    assert "time, measured" in hands.text("study-costs findings")
    hands["add"] = "abs"
    assert "<td>1</td><td>5</td>" in hands["study-costs findings"].value
    assert "time, measured" not in hands.text("study-costs findings")


def test_strategies_are_compared_even_with_a_mistake_planted():
    hands = Hands(cf.explore(preset="mistake"))
    hands["pages"] = "strategies"
    assert "<th>launches</th>" + "<td>1</td>" * 4 in hands["study-strategies findings"].value


def test_a_sweep_finds_a_planted_mistake_and_its_figure_can_be_saved():
    options = {"tile": (1, 2), "boundary": "partial_last", "mistake": "no_edge"}
    hands = Hands(cf.explore(np.negative, cf.Spec((1, 3)), **options))
    hands["pages"] = "sweep"
    hands.press("study-sweep start")
    assert "The smallest is" in hands.text("study-sweep status")
    hands["pages"] = "export"
    assert "sweep" in hands["figure"].options


@pytest.mark.parametrize("how", ["stop", "slider"])
def test_a_sweep_ends_at_stop_or_when_the_program_changes(hands, monkeypatch, how):
    sweeps, sweep = [], Program.sweep
    monkeypatch.setattr(
        Program, "sweep", lambda *a, **k: sweeps.append(sweep(*a, **k)) or sweeps[0]
    )
    running = threading.Event()
    hands.model.views.append(
        lambda: "sweeping" in hands.text("study-sweep status") and running.set()
    )
    hands["pages"] = "sweep"
    hands["study-sweep start"].click()
    assert running.wait(60)
    if how == "stop":
        hands["study-sweep stop"].click()
    else:
        hands["tile-rows"] = 3
    hands.wait()
    assert sweeps[0].interrupted
    assert ("Interrupted" in hands.text("study-sweep status")) == (how == "stop")


def test_the_tuned_schedule_can_be_adopted(hands, monkeypatch):
    tune = Program.tune

    def from_another_tile(program, *args, budget, progress):
        return tune(program.replace(tile=(2, 4)), *args, budget=1e-3, progress=progress)

    monkeypatch.setattr(Program, "tune", from_another_tile)
    hands["pages"] = "tune"
    hands.press("study-tune start")
    assert "The best takes" in hands.text("study-tune status")
    hands.press("study-tune adopt")
    assert hands.explorer.tile == (2, 4) and hands["pages"].value == "source"
