"""The picture, the source and the sentence agree, with each other and with the device."""

import io
import itertools

import numpy as np
import pytest
from explorer_support import Hands
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from support import layer, operands, shared_schedules

import clfuse as cf
from clfuse.core.tiling import STRATEGIES
from clfuse.explorer.maps.picture import picture_of
from clfuse.plots.draw import style


def explore(*shape, **options):
    options = {"tile": (4, 8), "work_group": (1, 1), "gemm": "native"} | options
    return Hands(cf.explore(layer, *operands(*shape), **options))


def cells(window, mask):
    rows, columns = np.nonzero(mask)
    return set(zip(window.rows.cells[rows], window.columns.cells[columns], strict=True))


def outlined(hands, label):
    main = picture_of(hands.model.scene).board.main
    return next(cells(main.window, mask) for mask, key in main.borders if key.label == label)


def colour_at(hands, tensor, row, column):
    """In the PNG on screen, at the place that the browser is told the cell has."""
    table = next(each for each in hands["picture"].maps if each["name"] == tensor)
    y, x = (
        table[start] + table["cell"] * (axis["placeOf"].index(axis["cells"].index(at)) + 0.5)
        for start, axis, at in (("y", table["rows"], row), ("x", table["columns"], column))
    )
    return imread(io.BytesIO(hands["picture"].png))[int(y), int(x), :3]


@pytest.mark.parametrize("boundary", STRATEGIES)
def test_the_marks_are_what_the_device_does(boundary):
    hands = explore(6, 11, 3, boundary=boundary)
    trace, tiling = hands.explorer.program.trace(), hands.model.scene.tiling
    for item in itertools.product(range(2), range(2)):
        hands["picture"].item = list(item)
        measured = trace.work_item(*item)
        stored = [*measured.stores["out"], *measured.padding.get("out", ())]
        assert outlined(hands, "stores") == set(map(tuple, stored))
        assert outlined(hands, "computes") == set(
            itertools.product(*tiling.work_item(*item).computed)
        )
        for sheet in picture_of(hands.model.scene).sheets[1:3]:
            lit = (sheet.cells.colours[..., :3] == to_rgb(style.BLUE)).all(axis=-1)
            name = sheet.plane.tensor
            loaded = [*measured.loads[name], *measured.padding.get(name, ())]
            assert cells(sheet.cells.window, lit) == set(map(tuple, loaded))
        tags = hands.model.scene.launch.listing.tags
        stored_on = {line for line in measured.lines if tags[line] == "store"}
        marked = hands["listing"].marks["taken"]
        is_store = ["out" in text for text in hands.marked("taken")]
        assert stored_on == set(itertools.compress(marked, is_store))


@pytest.mark.parametrize("boundary", ["partial_first", "partial_last"])
def test_the_highlighted_branch_is_the_items_region(boundary):
    hands = explore(6, 11, 3, boundary=boundary)
    for item in itertools.product(range(2), range(2)):
        hands.explorer.work_item = item
        region = hands.model.scene.tiling.work_item(*item).region
        assert hands.marked("taken")[0].endswith(f"// {region}")
        assert f"“{region}” branch" in hands.text("caption")


@pytest.mark.parametrize(
    ("boundary", "phrase"),
    [
        ("partial_first", "row max(9 × 4 − 3, 0) = 33 and column max(6 × 8 − 3, 0) = 45"),
        ("partial_last", "row 9 × 4 = 36 and column 6 × 8 = 48, computes 4 × 8 cells"),
        ("partial_last", "stores 1 × 5 of them"),
        ("overlap", "row min(9 × 4, 37 − 4) = 33"),
        ("overlap", "neighbours also store 3 rows and 3 columns"),
        (("guard", "pad"), "the guards skip 3 rows; padding takes 3 columns"),
    ],
)
def test_the_sentence_fills_in_the_numbers(boundary, phrase):
    assert phrase in explore(37, 53, 5, boundary=boundary, work_item=(9, 6)).text("caption")


def test_an_idle_item_returns_and_one_that_is_not_launched_says_so():
    hands = Hands(cf.explore(work_item=(0, 3)))
    assert "is idle" in hands.text("caption") and hands.marked("taken")[0].endswith("return;")
    assert hands.note("out", 0, 25) == "idle work-item (0, 3)"
    hands = explore(6, 11, 3, mistake="grid_rounded_down", work_item=(1, 1))
    assert "never launched" in hands.text("caption") and not hands.marked("taken")


def test_a_mistake_shows_in_the_sentence_before_anything_runs():
    hands = Hands(cf.explore(preset="mistake"))
    assert "makes 14 accesses outside, such as out[12, 22]" in hands.text("caption")
    assert "for a right kernel" in hands["picture"].alt


@pytest.mark.parametrize("room", [[420, 400, 1], [900, 700, 1], [520, 430, 2]])
def test_the_hover_table_matches_the_pixels(room):
    hands = explore(13, 21, 6, view="regions", boundary="partial_last", work_item=(1, 1))
    hands["picture"].room = room
    expected = [
        ("out", 12, 18, style.PURPLE),
        ("out", 11, 18, style.ORANGE),
        ("out", 12, 15, style.YELLOW),
        ("a", 4, 2, style.BLUE),
        ("b", 2, 15, style.BLUE),
    ]
    for *cell, colour in expected:
        assert colour_at(hands, *cell) == pytest.approx(to_rgb(colour), abs=0.06)
    assert colour_at(hands, "b", 2, 16) != pytest.approx(to_rgb(style.BLUE), abs=0.06)
    assert hands.note("out", 12, 18) == "work-item (3, 2), computed once, stored once"
    assert hands.note("a", 4, 2) == "loaded by work-item (1, 1)"


def test_a_large_tensor_shows_its_corners_and_the_selected_tile():
    hands = explore(4093, 4091, 4099, work_item=(500, 300))
    assert hands.note("out", 4092, 4090).startswith("work-item (1023, 511)")
    assert outlined(hands, "stores") == set(itertools.product(range(1997, 2001), range(2395, 2403)))
    assert hands.note("a", 1997, 4098).startswith("loaded")
    assert all(len(table["noteOf"]) < 5000 for table in hands["picture"].maps)


def test_the_selection_follows_the_ragged_corner():
    hands = Hands(cf.explore())
    hands["boundary"] = "partial_last"
    assert hands.explorer.work_item == (3, 2)
    hands["tile-rows"] = 2
    assert hands.explorer.work_item == (7, 2) and "corner" in hands.text("caption")


def test_play_steps_through_the_items_row_by_row():
    hands = Hands(cf.explore())
    hands["play"] = 6
    assert hands.explorer.work_item == (1, 2) and hands["play"].max == 15
    hands["item-row"] = 3
    assert hands["play"].value == 14 and hands["picture"].item == [3, 2]


def test_an_operator_highlights_its_lines_in_whichever_kernel_has_them():
    hands = Hands(cf.explore(preset="softmax"))
    hands.all("chip")[2].click()
    assert hands.explorer.kernel == 1 and any("exp(" in line for line in hands.marked("operator"))
    hands.all("chip")[1].click()
    assert hands.explorer.kernel == 0
    assert all("bias" in line for line in hands.marked("operator")) and hands.marked("operator")
    hands.all("chip")[1].click()
    assert not hands.marked("operator")


def test_a_function_of_several_kernels_shows_its_whole_chain():
    hands = Hands(cf.explore(lambda a, b: np.tanh(a @ b) @ b, cf.Spec((5, 6)), cf.Spec((6, 6))))
    assert hands.chips == ["matmul", "tanh", "matmul"] and hands.explorer.kernel == 1
    assert [cells.title for cells in picture_of(hands.model.scene).board.left] == ["tmp0  5 × 6"]
    hands.all("chip")[1].click()
    assert hands.explorer.kernel == 0 and hands.marked("operator")[0] == "// tanh(acc)"


def test_the_lines_that_changed_are_marked():
    hands = Hands(cf.explore())
    assert not hands.marked("changed")
    hands["size-M"] = 23
    _, launch, size = hands.marked("changed")
    assert launch.startswith("// Launch with global size (4, 6)") and size == "#define M 23"


def test_a_batch_shows_its_own_planes():
    a, b = cf.Spec((3, 6, 5)), cf.Spec((3, 5, 7))
    hands = Hands(cf.explore(np.matmul, a, b, tile=(4, 4), view="accesses"))
    hands["batch"] = 2
    hands.wait()
    assert "of batch 2" in hands.text("caption") and "batch 2 (measured)" in hands["picture"].alt
    assert [table["firstRow"] for table in hands["picture"].maps] == [12, 12, 10]
    assert outlined(hands, "stores") == set(itertools.product(range(2), range(3)))


ODD = {
    "a scalar": (lambda x, by: x * by, cf.Spec(()), 2.0),
    "empty": (np.negative, cf.Spec((0, 4))),
    "no terms": (np.matmul, cf.Spec((3, 0)), cf.Spec((0, 4))),
    "a vector": (np.matmul, cf.Spec((6, 5)), cf.Spec(5)),
    "flattened": (np.add, cf.Spec((300, 301)), cf.Spec((300, 301))),
    "transposed": (lambda a, b: (a.T @ b).T, cf.Spec((5, 6)), cf.Spec((5, 7))),
    "two results": (lambda x, y: (x + y, x > y), cf.Spec((5, 9)), cf.Spec((5, 1))),
    "a softmax": (cf.softmax, cf.Spec((2, 5, 37))),
    "a sum": (lambda x: x.sum(), cf.Spec((9, 40))),
    "many inputs": (lambda *x: sum(x), *[cf.Spec((5, 6))] * 9),
}


@pytest.mark.parametrize("name", ODD)
def test_any_function_can_be_explored(name):
    hands = Hands(cf.explore(*ODD[name]))
    for kernel in range(len(hands.explorer.program.kernels)):
        hands["kernel"], hands["views"] = kernel, "owners"
        hands.wait()
        assert not hands.shows("error"), hands.text("error")
        assert "(measured)" in hands["picture"].alt or name == "empty"


@pytest.mark.parametrize("form", ["packed", "local"])
def test_an_attention_in_blocks_is_drawn(form):
    specs = cf.Spec((5, 3)), cf.Spec((7, 3)), cf.Spec((7, 4))
    hands = Hands(cf.explore(cf.attention, *specs, gemm=form, tile=(2, 2)))
    hands["views"] = "owners"
    hands.wait()
    assert not hands.shows("error"), hands.text("error")
    assert "(measured)" in hands["picture"].alt


@pytest.mark.parametrize("name", shared_schedules())
def test_each_kernel_of_a_shared_schedule_is_drawn(name):
    fn, specs, options, mark = shared_schedules()[name]
    hands = Hands(cf.explore(fn, *specs, **options))
    assert mark in hands.explorer.program.source
    for kernel in range(len(hands.explorer.program.kernels)):
        hands["kernel"], hands["views"] = kernel, "owners"
        hands.wait()
        assert not hands.shows("error"), hands.text("error")
        assert "(measured)" in hands["picture"].alt
