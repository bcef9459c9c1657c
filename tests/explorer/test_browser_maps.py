"""Zooming, stepping and clicking in real JupyterLab, with the mouse and the keys."""

import itertools
from pathlib import Path

import pytest
from browser_support import marked, part, turn_to
from playwright.sync_api import expect

from benchmarks import browser

pytestmark = pytest.mark.xdist_group("browser")
_numbers = itertools.count()

# The middle of a shown cell, on the page.
PLACE = """([name, row, column]) => {
    const image = document.querySelector(".clfuse-image");
    const map = image.maps.find(each => each.name === name);
    const box = image.getBoundingClientRect();
    const at = (axis, cell) => (axis.placeOf.indexOf(axis.cells.indexOf(cell)) + 0.5) * map.cell;
    return [box.left + map.x + at(map.columns, column), box.top + map.y + at(map.rows, row)];
}"""
CELLS = (
    "jupyterapp.shell.currentWidget.content.model.toJSON().cells.map(c => c.cell_type + c.source)"
)


@pytest.fixture
def explore(lab):
    """Opens an explorer. No key may change the notebook, and no script may fail."""
    cells = []

    def opened(arguments):
        name = f"maps-{next(_numbers)}"
        code = (
            f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n"
            "import clfuse as cf, maps_support as kernels\n"
            f"ex = cf.explore({arguments}); ex.widget.add_class('{name}'); ex"
        )
        browser.run_cell(lab, 0, code)
        lab.locator(f".{name}").wait_for()
        browser.wait_for_picture(lab)
        lab.errors.clear()
        cells[:] = lab.evaluate(CELLS)
        return lab

    yield opened
    assert lab.evaluate(CELLS) == cells
    assert not [error for error in lab.errors if "blob:" in error]


def until(page, condition):
    """Wait until it holds of the `maps` on screen, and of the first `map`."""
    found = "const maps = document.querySelector('.clfuse-image').maps, [map] = maps"
    page.wait_for_function(f"() => {{ {found}; return {condition} }}")


def shown(page):
    return page.evaluate("document.querySelector('.clfuse-image').maps[0]")


def titled(page, text):
    page.locator(f'.clfuse-image[alt*="{text}"]').wait_for()
    browser.wait_for_picture(page)


def click(page, *cell):
    page.mouse.click(*page.evaluate(PLACE, cell))


def test_the_wheel_zooms_where_it_points_and_a_drag_pans(explore):
    page = explore("preset='large'")
    click(page, "out", 4090, 4088)
    expect(part(page, "caption")).to_contain_text("Work-item (1023, 511)")
    page.mouse.move(*page.evaluate(PLACE, ["out", 4090, 4088]))
    page.mouse.wheel(0, -100)
    until(page, "maps.length === 1 && map.rows.cells.includes(4090)")
    before = shown(page)
    x, y = page.evaluate(PLACE, ["out", before["rows"]["cells"][2], before["columns"]["cells"][2]])
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 8 * before["cell"], y + 5 * before["cell"], steps=4)
    page.mouse.up()
    first = [before[axis]["cells"][0] - by for axis, by in (("rows", 5), ("columns", 8))]
    until(page, f"map.rows.cells[0] === {first[0]} && map.columns.cells[0] === {first[1]}")
    expect(part(page, "caption")).to_contain_text("Work-item (1023, 511)")  # A drag is no click.
    page.mouse.move(*page.evaluate(PLACE, ["out", *first]))
    expect(part(page, "tip")).to_contain_text(f"out{first}")
    part(page, "zoom-off").click()
    until(page, "maps.length === 4")


def test_keys_and_buttons_zoom_and_pan(explore):
    page = explore("preset='large', work_item=(500, 250)")
    part(page, "zoom-in").click()
    until(page, "maps.length === 1 && map.rows.cells.includes(1998)")
    size = shown(page)["size"]
    page.keyboard.press("+")
    until(page, f"map.size > {size}")
    left = shown(page)["columns"]["cells"][0]
    page.keyboard.press("Shift+ArrowRight")
    until(page, f"map.columns.cells[0] > {left}")
    page.keyboard.press("-")
    until(page, f"map.size === {size}")
    page.keyboard.press("0")
    until(page, "maps.length === 4")
    expect(part(page, "caption")).to_contain_text("Work-item (500, 250)")


def test_stepping_by_keys_and_by_the_slider(explore):
    page = explore("kernels.reduction(), work_item=(0, 1)")
    part(page, "mode", "select").focus()
    page.keyboard.press("ArrowDown")
    titled(page, "Step 0 of")
    part(page, "frame").focus()
    page.keyboard.press(".")
    expect(marked(page, "current")).to_contain_text("part[own] = x[")
    expect(part(page, "details")).to_contain_text("own = 1")
    page.keyboard.press("End")
    expect(marked(page, "current")).to_contain_text("if (own == 0)")
    page.keyboard.press("Home")
    titled(page, "Step 0 of")
    part(page, "mode", "select").focus()
    page.keyboard.press("ArrowDown")
    titled(page, "Interval 0 of 6")
    part(page, "step", ".noUi-handle").press("ArrowRight")
    expect(part(page, "details")).to_contain_text("32 work-items store part[0:32]")
    part(page, "step-on").click()
    expect(part(page, "details")).to_contain_text("16 work-items store part[0:16]")
    expect(marked(page, "current")).to_contain_text("barrier(")


def test_clicks_on_a_race_a_cell_and_a_line(explore):
    page = explore("kernels.transpose(wait=''), view='races'")
    titled(page, "56 races")
    click(page, "block", 2, 5)
    expect(part(page, "details")).to_contain_text("work-item (5, 2) loads it on line 6")
    expect(marked(page, "touched")).to_have_count(2)
    click(page, "x", 3, 20)
    expect(part(page, "details")).to_contain_text("load on line 4 by work-item (3, 20)")
    turn_to(page, "Banks")
    titled(page, "32-way bank conflict")
    turn_to(page, "OpenCL")
    part(page, "lines").get_by_text("block[row][col] =").click()
    titled(page, "Line 4, store of block: no bank conflict")
