"""Stepping, clicks on cells and lines, and the maps of races and warps."""

import itertools

import numpy as np
import pytest
from maps_support import Eyes, reduction, transpose

import clfuse as cf
from clfuse.plots.draw import style

STRESSED = "#FFD92E"


@pytest.fixture(scope="module")
def reduce():
    return reduction()


def step(eyes, mode, number):
    eyes["mode"] = mode
    eyes.wait()
    eyes["step"] = number
    assert not eyes.shows("error"), eyes.text("error")


def test_text_gets_its_footprint_and_its_local_arrays_from_the_trace(reduce):
    eyes = Eyes(reduce, view="owners", work_item=(0, 80))
    assert [table["name"] for table in eyes["picture"].maps] == ["x", "part", "sums"]
    assert eyes.filled("x", style.BLUE) == {(5, 0)}
    assert eyes.filled("part", style.BLUE) == {(1, 0), (3, 0)}
    assert eyes.outlined("part", "stores") == {(1, 0)}


def test_a_click_on_a_cell_says_who_touched_it_and_where(reduce):
    eyes = Eyes(reduce, view="accesses")
    eyes.click("sums", 0, 1)
    assert eyes.explorer.work_item == (0, 64)
    assert "store on line 10 by work-item (0, 64)" in eyes.text("said")
    eyes.click("part", 2, 1)
    said = eyes.text("said")
    assert "part[33] in work-group (0, 1)" in said and "line 3 by work-item (0, 97)" in said
    assert "load on line 7 by work-item (0, 65)" in said
    assert sorted(eyes["listing"].marks["touched"]) == [3, 7]
    eyes.press("forget")
    assert not eyes.shows("details")


def test_a_click_on_a_predicted_map_is_answered_by_a_trace():
    eyes = Eyes()
    assert not eyes.model.tasks
    eyes.click("a", 14, 2)
    assert "by work-items (3, 0), (3, 1), (3, 2)" in eyes.text("said")
    assert eyes["listing"].revealed == eyes["listing"].marks["taken"]
    eyes["tile-rows"] = 5
    assert not eyes.model.tasks and "Choose Accesses" in eyes.text("said")


def test_a_click_on_a_line_shows_what_it_touched(reduce):
    eyes = Eyes(reduce, view="owners", work_item=(0, 17))
    eyes.click_line(7)
    assert eyes.outlined("part", "stores") == set(itertools.product(range(2), range(16)))
    assert eyes.filled("part", STRESSED) == {(1, 1), (3, 1)}
    assert not eyes.filled("x", style.BLUE)
    assert "store of part, 126 times" in eyes.text("said")


def test_a_work_item_is_stepped_with_its_line_variables_and_cells(reduce):
    eyes = Eyes(reduce, work_item=(0, 65))
    step(eyes, "item", 1)
    assert eyes["listing"].marks["current"] == [3]
    assert eyes.filled("x", STRESSED) == {(4, 1)} and "own  = 1" in eyes.text("said")
    steps = reduce.steps(work_item=(0, 65))
    eyes["step"] = next(each.number for each in steps if each.line == 7)
    assert eyes.filled("part", STRESSED) == {(0, 1), (2, 1)}
    assert eyes.filled("x", style.BLUE) == {(4, 1)} and "half_  = 32" in eyes.text("said")
    eyes["picture"].step = 10**6
    eyes.press("step-back")
    assert eyes["step"].value == len(steps) - 2


def test_another_work_item_keeps_the_step_and_drops_the_old_run(reduce):
    eyes = Eyes(reduce)
    step(eyes, "item", 1)
    tasks = len(eyes.model.tasks)
    eyes["item-column"] = 9
    eyes.wait()
    assert eyes.filled("x", STRESSED) == {(0, 9)} and len(eyes.model.tasks) == tasks


def test_a_group_is_stepped_with_what_its_local_array_holds(reduce):
    eyes, held = Eyes(reduce, work_item=(0, 70)), np.arange(64.0, 128)
    for interval, half in enumerate([0, 32, 16, 8, 4, 2, 1]):
        step(eyes, "group", interval)
        held[:half] += held[half : 2 * half]
        assert list(eyes.numbers("part").values()) == held.tolist()
        assert len(eyes.outlined("part", "stores")) == (half or 64)
    assert eyes.numbers("sums") == {(0, 1): held[0]} and "up to the end" in eyes.text("caption")
    eyes["views"] = "accesses"
    assert not eyes.shows("stepper") and "counted" in eyes["picture"].alt


def test_a_map_chosen_from_code_ends_the_stepping(reduce):
    eyes = Eyes(reduce, view="owners")
    step(eyes, "group", 1)
    assert "Interval" in eyes["picture"].alt
    eyes.explorer.view = "accesses"
    eyes.wait()
    assert "Interval" not in eyes["picture"].alt and eyes["views"].value == "accesses"


def test_a_generated_kernel_is_stepped_too():
    eyes = Eyes(preset="local_memory")
    step(eyes, "group", 0)
    local = [table["name"] for table in eyes["picture"].maps][3:]
    assert len(local) == 2 and all(eyes.outlined(name, "stores") for name in local)
    step(eyes, "item", 10**6)
    assert eyes.outlined("out", "stores") == set(itertools.product(range(2, 4), range(8, 12)))


def test_a_click_on_a_race_shows_both_work_items_and_both_lines():
    eyes = Eyes(transpose(wait=""), view="races")
    pairs = set(itertools.permutations(range(8), 2))
    assert eyes.filled("block", style.ORANGE) == pairs and "56 races" in eyes["picture"].alt
    eyes.click("block", 2, 5)
    said = eyes.text("said")
    assert "(2, 5) stores it on line 4" in said and "(5, 2) loads it on line 6" in said
    assert eyes["listing"].marks["touched"] == [4, 6] and eyes.explorer.work_item == (2, 5)


def test_the_maps_of_a_warp_show_the_worst_access_or_the_chosen_lines(reduce):
    eyes = Eyes(transpose(), view="banks")
    assert "Line 6, load of block: 32-way bank conflict" in eyes["picture"].alt
    eyes.click_line(4)
    assert "Line 4, store of block: no bank conflict" in eyes["picture"].alt
    eyes["views"] = "coalescing"
    assert "load of x: 32 lanes × 4 bytes: 2 cache lines, 100%" in eyes["picture"].alt
    eyes["views"] = "divergence"
    assert "No warp of the kernel diverges" in eyes["picture"].alt
    alt = Eyes(reduce, view="divergence", work_item=(0, 64))["picture"].alt
    assert "in work-group (0, 1)" in alt and "(0, 0) idles the most" in alt


@pytest.mark.parametrize(
    "subject",
    [(np.negative, cf.Spec((0, 4))), (np.negative, cf.Spec(())), (np.sum, cf.Spec((9, 40)))],
    ids=["empty", "scalar", "sum"],
)
def test_every_map_and_way_of_stepping_takes_odd_programs(subject):
    eyes = Eyes(*subject)
    for name in ("views", "mode"):
        for _, value in eyes[name].options:
            eyes[name] = value
            eyes.wait()
            for table in eyes["picture"].maps[:1]:
                eyes.click(table["name"], 0, 0)
                eyes.zoom(table["name"], 0, 0, 38)
                eyes.zoom()
            assert not eyes.shows("error"), (value, eyes.text("error"))
