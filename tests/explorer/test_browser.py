"""The explorer in real JupyterLab and Voila, driven in Chromium on loopback.

Values are typed key by key, as only then does JupyterLab get the chance to take a key.
"""

import itertools
import re
import shutil
from pathlib import Path

import pytest
from browser_support import marked, part, press, turn_to
from playwright.sync_api import expect

from benchmarks import browser

pytestmark = pytest.mark.xdist_group("browser")
_numbers = itertools.count()

REVERSE = '''
text = """__kernel void reverse(__global const float *x, __global float *y) {
    __local float tile[64];
    int i = get_local_id(0);
    tile[i] = x[i];
    // wait
    y[i] = tile[63 - i];
}"""
x = np.arange(64, dtype=np.float32)
prog = cf.opencl(
    text, x, cf.Out((64,)), global_size=(64,), local_size=(64,), reference=lambda x: x[::-1]
)'''

CELLS_OF_SIX_PIXELS = """() => {
    const { maps, clientWidth, naturalWidth } = document.querySelector(".clfuse-image");
    return maps.every(({ cell }) => Math.round((cell * clientWidth) / naturalWidth) >= 6);
}"""
# What is cut off, off the screen, or on top of something else.
FAULTS = """() => {
    const root = document.querySelector(".clfuse-explorer");
    const parts = ".jupyter-button, .widget-label, .widget-readout, select, input, .clfuse-text, " +
        ".clfuse-frame, .clfuse-lines";
    const shown = [...root.querySelectorAll(parts)].filter(e => e.offsetWidth && e.offsetHeight);
    const notebook = document.querySelector(".jp-WindowedPanel-outer").getBoundingClientRect();
    const name = e => `${e.className} ${e.textContent.slice(0, 20)}`;
    const faults = [];
    for (const [place, one] of shown.entries()) {
        const a = one.getBoundingClientRect();
        if (a.right > notebook.right || a.bottom > notebook.bottom || a.top < notebook.top) {
            faults.push(`off the screen: ${name(one)}`);
        }
        const isChip = one.matches(".clfuse-chip"); // Its arrow lies outside it.
        const tooTall = one.matches(".clfuse-text") && one.scrollHeight > one.clientHeight + 1;
        if (!isChip && (one.scrollWidth > one.clientWidth + 1 || tooTall)) {
            faults.push(`clipped: ${name(one)}`);
        }
        for (const other of shown.slice(place + 1)) {
            const b = other.getBoundingClientRect();
            const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
            const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
            if (across > 1 && down > 1) faults.push(`overlap: ${name(one)}, ${name(other)}`);
        }
    }
    return faults;
}"""


@pytest.fixture
def page(lab):
    """A fresh explorer, in the kernel that all the tests share."""
    lab.set_viewport_size({"width": 1280, "height": 800})
    lab.evaluate("localStorage.clear()")
    explore(lab)
    lab.errors.clear()
    yield lab
    assert not [error for error in lab.errors if "blob:" in error]  # Our scripts load as blobs.


def explore(page, arguments="", before=""):
    name = f"explorer-{next(_numbers)}"
    code = f"import clfuse as cf, numpy as np\n{before}\nex = cf.explore({arguments})\n"
    browser.run_cell(page, 0, f"{code}ex.widget.add_class('{name}'); ex")
    page.locator(f".{name}").wait_for()
    browser.scroll_to_explorer(page)
    browser.wait_for_picture(page)


def cells(page):
    """All that a stray command could change: each cell's kind, text and run, and the active one."""
    return page.evaluate(
        """() => {
            const { widgets, activeCellIndex } = jupyterapp.shell.currentWidget.content;
            const facts = ({ model: m }) => [m.type, m.sharedModel.source, m.executionCount];
            return [activeCellIndex, ...widgets.map(facts)];
        }"""
    )


def type_number(page, name, text):
    part(page, name, "input").click(position={"x": 5, "y": 9})
    press(page, "ControlOrMeta+a", *text, "Enter")


def editor(page):
    return part(page, "editor", "textarea")


def open_editor(page):
    turn_to(page, "Edit")
    expect(editor(page)).to_be_visible()
    editor(page).focus()


def select_in_editor(page, text):
    """Only the selection is set by script. Keys then change the text."""
    expect(editor(page)).to_have_value(re.compile(re.escape(text)))
    script = """(box, text) => {
        box.focus();
        box.setSelectionRange(box.value.indexOf(text), box.value.indexOf(text) + text.length);
    }"""
    editor(page).evaluate(script, text)


def retype(page, old, new):
    select_in_editor(page, old)
    page.keyboard.type(new)
    return editor(page).input_value()


def choose(page, name, label):
    """With the list open, so that the choices on the way are not made."""
    select = part(page, name, "select")
    labels = [text.replace("\xa0", " ") for text in select.locator("option").all_text_contents()]
    select.focus()
    press(page, "Space")
    expect(part(page, name, "select:open")).to_be_visible()
    press(page, "Home", *["ArrowDown"] * labels.index(label), "Enter")


def place_of(page, tensor, row, column):
    """The middle of a cell within the frame, as the kernel says that it drew it."""
    mark = f"place-{next(_numbers)}"
    code = (
        "from clfuse.explorer.panels.parts import family\n"
        "maps = next(w.maps for w in family(ex.widget) if hasattr(w, 'maps'))\n"
        f"m = next(m for m in maps if m['name'] == {tensor!r})\n"
        f"print('{mark}', m['x'] + {column + 0.5} * m['cell'], m['y'] + {row + 0.5} * m['cell'])"
    )
    browser.run_cell(page, 1, code)
    _, x, y = page.locator(".jp-OutputArea-output", has_text=mark).inner_text().split()
    return {"x": float(x), "y": float(y)}


def test_compose_a_chain(page):
    chips = part(page, "chip").locator("visible=true")
    choose(page, "add", "leaky_relu")
    expect(chips.last).to_have_text("leaky_relu 0.1")
    type_number(page, "parameter", "1e-15")
    expect(chips.last).to_have_text("leaky_relu 1e-15")
    type_number(page, "parameter", "0.25")
    expect(marked(page, "operator").last).to_contain_text("0.25f")
    part(page, "earlier").click()
    expect(chips.last).to_have_text("floor")
    chips.nth(2).click()
    expect(marked(page, "operator").first).to_have_text("// relu(acc)")
    part(page, "remove").press("Enter")
    expect(part(page, "add", "select")).to_be_focused()
    expect(chips).to_have_text(["a @ b", "+ bias", "leaky_relu 0.25", "floor"])
    expect(part(page, "lines")).to_contain_text("gemm_add_leaky_relu_floor(")
    part(page, "lines").get_by_text("// floor(acc)").click()
    expect(part(page, "chosen")).to_have_text("floor")


def test_a_slider_changes_the_picture_and_the_source_and_code_moves_the_slider(page):
    image = part(page, "image").get_attribute("src")
    part(page, "tile-rows", ".noUi-handle").press("ArrowRight")
    expect(marked(page, "changed")).to_contain_text(["#define M0 5"])
    expect(part(page, "image")).not_to_have_attribute("src", image)
    browser.run_cell(page, 1, "ex.tile = (ex.tile[0] + 2, 3)")
    expect(part(page, "tile-rows", ".widget-readout")).to_have_text("7")
    expect(part(page, "caption")).to_contain_text("computes 7 × 3 cells")


def test_a_click_on_the_corner_highlights_its_branch_and_the_arrow_keys_move_on(page):
    part(page, "frame").click(position=place_of(page, "out", 14, 21))
    expect(marked(page, "taken").first).to_contain_text("// whole tile")
    choose(page, "boundary", "partial_last")
    expect(part(page, "caption")).to_contain_text("row 3 × 4 = 12")
    part(page, "frame").click(position=place_of(page, "out", 0, 0))
    expect(part(page, "caption")).to_contain_text("Work-item (0, 0)")
    part(page, "frame").click(position=place_of(page, "out", 14, 21))
    expect(marked(page, "taken").first).to_contain_text("// corner")
    expect(marked(page, "taken").first).to_be_in_viewport()
    expect(part(page, "caption")).to_contain_text("Work-item (3, 2)")  # It follows the picture.
    page.keyboard.press("ArrowUp")
    expect(marked(page, "taken").first).to_contain_text("// partial columns")
    expect(part(page, "item-row", "input")).to_have_value("2")


def test_hovering_reads_cells_with_no_word_to_the_kernel(page):
    places = [place_of(page, "out", 3, 7), place_of(page, "a", 2, 5)]
    page.sent.clear()
    part(page, "frame").hover(position=places[0])
    expect(part(page, "tip")).to_have_text(
        "out[3, 7] work-item (1, 1), computed 4 times, stored once"
    )
    part(page, "frame").hover(position=places[1])
    expect(part(page, "tip")).to_have_text("a[2, 5] loaded by work-item (0, 0)")
    assert not [message for message in page.sent if b"comm_msg" in message]
    part(page, "frame").click(position=places[0])
    expect(part(page, "caption")).to_contain_text("Work-item (1, 1)")
    assert [message for message in page.sent if b"comm_msg" in message]


def test_play_steps_through_the_work_items(page):
    type_number(page, "item-row", "3")
    expect(part(page, "caption")).to_contain_text("Work-item (3, 0)")
    part(page, "play", "button").first.click()
    expect(part(page, "caption")).to_contain_text("Work-item (3, 3) is idle")


def test_run_then_plant_a_mistake_and_read_its_diagnosis(page):
    part(page, "run").click()
    expect(part(page, "report")).to_contain_text("Right: 330 cells")
    choose(page, "mistake", "no_edge")
    expect(part(page, "error")).to_contain_text('Use boundary="partial_last"')
    choose(page, "boundary", "partial_last")
    expect(part(page, "error")).to_be_hidden()
    part(page, "run").click()
    expect(part(page, "report")).to_contain_text("stores fell outside out")
    turn_to(page, "Accesses")
    expect(part(page, "image")).to_have_attribute(
        "alt", re.compile(r"^Loads and stores .*\(measured\)")
    )


def test_edited_source_outlives_a_slider_and_runs(page):
    open_editor(page)
    text = retype(page, "floor(acc[i])", "ceil(acc[i])")
    expect(part(page, "discard")).to_be_visible()
    part(page, "tile-rows", ".noUi-handle").press("ArrowRight")
    expect(part(page, "note")).to_contain_text("Your edit is kept")
    part(page, "run-edit").click()
    expect(part(page, "report")).to_contain_text("Edited source. Wrong.")
    expect(editor(page)).to_have_value(text)


def test_lines_are_typed_indented_and_undone_and_the_keyboard_can_leave(page):
    open_editor(page)
    before, box = cells(page), editor(page)
    press(page, "ControlOrMeta+a")
    page.keyboard.type("void f() {\nif (a<b) {\n/* x\nint */\n}\nint y;\n}")
    text = "void f() {\n    if (a<b) {\n        /* x\n        int */\n    }\n    int y;\n}"
    expect(box).to_have_value(text)
    expect(part(page, "rows", "> div")).to_have_text(text.split("\n"))
    expect(part(page, "rows", ".clfuse-c-keyword")).to_have_text(["void", "if", "int"])
    press(page, "ControlOrMeta+a", "Tab")
    expect(box).to_have_value("    " + text.replace("\n", "\n    "))
    press(page, "ControlOrMeta+z")
    expect(box).to_have_value(text)
    select_in_editor(page, "int y")
    press(page, "Shift+Tab")
    expect(box).to_have_value(text.replace("    int y", "int y"))
    press(page, "Escape", "Tab")
    expect(part(page, "run-edit")).to_be_focused()
    assert cells(page) == before


def test_shift_enter_runs_and_shows_a_build_error_on_its_line_and_printf_below(page):
    explore(page, "prog", REVERSE)
    open_editor(page)
    before = cells(page)
    retype(page, "// wait", 'barrier(CLK_LOCAL_MEM_FENCE);\nif (i == 3) printf("<%d>\\n", oops);')
    press(page, "Shift+Enter")
    error = part(page, "rows", ".clfuse-build-error")
    expect(error).to_have_attribute("data-line", "6")
    expect(error.locator(".clfuse-line-note")).to_contain_text("oops")
    press(page, "ControlOrMeta+Home", "Enter")
    expect(error).to_have_attribute("data-line", "7")
    retype(page, "oops", "i")
    press(page, "Shift+Enter")
    expect(part(page, "printed")).to_contain_text("<3>")
    expect(error).to_have_count(0)
    assert cells(page) == before


def test_a_race_in_text_is_found_shown_and_mended(page):
    explore(page, "prog", REVERSE)
    expect(part(page, "views").locator("button:visible").first).to_have_text("Owners")
    turn_to(page, "OpenCL")
    part(page, "run").click()
    expect(marked(page, "race")).to_have_text([re.compile(r"tile\[i\] ="), re.compile("63 - i")])
    marked(page, "race").last.click()
    expect(marked(page, "picked")).to_have_attribute("data-line", "6")
    open_editor(page)
    expect(part(page, "rows", ".clfuse-race")).to_have_count(2)
    retype(page, "// wait", "barrier(CLK_LOCAL_MEM_FENCE);")
    press(page, "Shift+Enter")
    expect(part(page, "report")).to_contain_text("Edited source. Right")
    expect(part(page, "race")).to_have_count(0)


def test_no_key_on_any_control_reaches_the_notebook(page):
    # In JupyterLab these cut, add, retype and leave a cell.
    keys = ("x", "b", "r", "ArrowDown", "ArrowUp", "ArrowLeft", "ArrowRight")
    part(page, "chip").nth(1).click()
    part(page, "more").click()
    expect(part(page, "rare")).to_be_visible()
    expect(part(page, "remove")).to_be_visible()
    before, tried = cells(page), set()
    untried = """() => {
        const all = "button, select, input, textarea, [tabindex='0']";
        const next = [...document.querySelectorAll(`.clfuse-explorer :is(${all})`)].findLast(
            (each) => each.offsetParent && !each.disabled && !each.dataset.tried,
        );
        if (!next) return null;
        next.dataset.tried = "yes";
        next.focus();
        return next.className.split(" ")[0] + next.localName;
    }"""
    for tab, shown in (("OpenCL", "lines"), ("Edit", "editor"), ("Export", "script")):
        turn_to(page, tab)
        expect(part(page, shown)).to_be_visible()
        while kind := page.evaluate(untried):
            press(page, *keys)
            assert cells(page) == before, kind
            tried.add(kind)
    assert {"select", "input", "noUi-handlediv", "clfuse-framediv", "clfuse-linesdiv"} <= tried
    for place in (part(page, "caption"), part(page, "tile-rows", ".noUi-handle")):
        place.click()
        press(page, *keys)
    assert cells(page) == before
    # The same key does reach it from outside, so this test could have failed.
    page.locator(".jp-Cell").first.focus()
    press(page, "ArrowDown")
    page.wait_for_function("jupyterapp.shell.currentWidget.content.activeCellIndex === 1")


def test_focus_arrows_and_long_values_can_be_seen(page):
    explore(page, 'preset="large", tile=(1, 1), work_item=(4000, 4001)')
    part(page, "more").focus()
    press(page, "Tab")
    expect(part(page, "run")).to_have_css("outline-width", "3px")
    expect(part(page, "item-column", "input")).to_have_value("4001")
    assert page.evaluate(FAULTS) == []
    select = part(page, "boundary", "select")
    ink = select.evaluate("select => getComputedStyle(select).color")
    expect(select).to_have_css("background-image", re.compile(re.escape(ink)))
    explore(page, 'preset="reshaped"')
    width = "select => select.offsetWidth"
    shown = part(page, "kernel", "select").evaluate(width)
    part(page, "kernel", "select").evaluate(
        "s => (s.style.cssText = 'flex: none; max-width: none')"
    )
    assert part(page, "kernel", "select").evaluate(width) == shown


def test_the_map_fills_the_screen_until_escape(page):
    part(page, "fill").press("Enter")
    page.wait_for_function("document.querySelector('.clfuse-frame').offsetWidth > innerWidth - 40")
    expect(part(page, "run")).to_be_in_viewport(ratio=1)
    press(page, "Escape")
    expect(part(page, "lines")).to_be_visible()


def test_an_edit_survives_a_reload_and_a_restart_and_stays_with_its_program(page, server):
    browser.restart_kernel(page)  # A reload fetches every widget of the tests before this one.
    explore(page)
    part(page, "tile-rows", ".noUi-handle").press("ArrowRight")
    expect(marked(page, "changed")).to_contain_text(["#define M0 5"])
    open_editor(page)
    text = retype(page, "floor(acc[i])", "ceil(acc[i])")
    expect(part(page, "discard")).to_be_visible()
    browser.command(page, "docmanager:save")
    page.reload()
    browser.wait_for_kernel(page)
    explore(page)  # As the manual says: a slow browser loses the live widgets.
    expect(editor(page)).to_have_value(text)

    browser.restart_kernel(page)
    expect(part(page, "dead")).to_be_visible()
    icons = """() => [...document.querySelectorAll(".jupyter-widgets-disconnected")].map(
        (each) => getComputedStyle(each, "::before").content)"""
    assert set(page.evaluate(icons)) <= {"none", '"→"'}
    explore(page, 'preset="overlap"')
    open_editor(page)
    expect(editor(page)).to_have_value(re.compile("void multiply_add_relu"))
    explore(page)
    expect(editor(page)).to_have_value(text)
    expect(part(page, "dead")).to_be_hidden()
    editor(page).press("Shift+Enter")
    expect(part(page, "report")).to_contain_text("Edited source. Wrong.")
    expect(part(page, "tile-rows", ".widget-readout")).to_have_text("5")

    browser.write_notebook(server.folder / "other.ipynb", "")
    browser.open_notebook(page, server, "other.ipynb")
    explore(page)
    open_editor(page)
    expect(editor(page)).to_have_value(re.compile(r"floor\(acc"))
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    expect(part(page, "dead")).to_be_visible()

    browser.open_notebook(page, server, "explorer.ipynb")
    explore(page)
    part(page, "discard").click()
    page.wait_for_function("!Object.keys(localStorage).some(key => key.startsWith('clfuse'))")


def test_the_opencl_downloads(page):
    turn_to(page, "Export")
    with page.expect_download() as download:
        part(page, "save-source").click()
    assert download.value.suggested_filename == "gemm_add_relu_floor.cl"
    assert "__kernel void gemm_add_relu_floor(" in download.value.path().read_text()


def test_everything_fits_one_screen_at_each_size_in_each_theme(page):
    part(page, "run").click()
    expect(part(page, "report")).to_contain_text("Right:")
    for theme in ("dark", "light"):
        browser.set_theme(page, theme)
        for width, height in ((1920, 1080), (1280, 720)):
            page.set_viewport_size({"width": width, "height": height})
            browser.wait_for_picture(page)
            browser.scroll_to_explorer(page)
            assert page.evaluate(FAULTS) == []
            expect(marked(page, "taken").first).to_be_in_viewport()
    part(page, "more").evaluate("button => (button.style.cssText = 'width: 9px; margin: 0 -30px')")
    assert {fault.split(":")[0] for fault in page.evaluate(FAULTS)} == {"clipped", "overlap"}


def test_on_a_projector_each_control_is_in_view_together_with_the_map_and_run(page):
    expect(page.locator(".jp-FileBrowser")).to_be_visible()
    page.set_viewport_size({"width": 853, "height": 480})
    browser.wait_for_picture(page)
    browser.scroll_to_explorer(page)
    frame = part(page, "frame").bounding_box()
    assert frame["width"] >= 300 and frame["height"] >= 260
    controls = part(page, "controls", ":is(select, input, .noUi-handle)").locator("visible=true")
    assert controls.count() >= 10
    for control in controls.all():
        control.focus()
        for shown in (control, part(page, "frame"), part(page, "run")):
            expect(shown).to_be_in_viewport(ratio=0.9)


def test_on_a_projector_a_step_shows_the_map_and_its_line_together(page):
    page.set_viewport_size({"width": 853, "height": 480})
    browser.wait_for_picture(page)
    page.wait_for_function(CELLS_OF_SIX_PIXELS)
    part(page, "preset", "select").select_option(label="Local memory")
    part(page, "mode", "select").select_option(label="step item")
    expect(part(page, "image")).to_have_attribute("alt", re.compile("^Step 0 of"))
    page.wait_for_function(CELLS_OF_SIX_PIXELS)
    browser.scroll_to_explorer(page)
    for key in ("End", "Home"):
        line = marked(page, "current").get_attribute("data-line")
        part(page, "frame").press(key)
        expect(marked(page, "current")).not_to_have_attribute("data-line", line)
        for shown in (part(page, "frame"), part(page, "step-on"), marked(page, "current")):
            expect(shown).to_be_in_viewport(ratio=0.95)


def test_a_saved_notebook_shows_a_still_picture(page, chromium, server):
    still = ".jp-RenderedImage img"
    expect(page.locator(still)).to_have_count(1)
    expect(page.locator(still)).to_be_hidden()
    browser.command(page, "docmanager:save")
    saved = (server.folder / "explorer.ipynb").read_text(encoding="utf-8")
    assert "widget-state" not in saved
    (server.folder / "reopened.ipynb").write_text(saved, encoding="utf-8")
    reopened = browser.new_page(chromium)
    browser.open_notebook(reopened, server, "reopened.ipynb")
    expect(reopened.locator(still)).to_be_visible()
    error = reopened.get_by_text("model not found")
    expect(error).to_have_count(1)
    expect(error).to_be_hidden()
    reopened.close()


def test_run_all_leaves_the_first_notebook_at_an_explorer(chromium, server):
    shutil.copy(Path(__file__).parents[2] / "notebooks" / "00_explorer.ipynb", server.folder)
    page = browser.new_page(chromium)
    browser.open_notebook(page, server, "00_explorer.ipynb")
    browser.command(page, "notebook:run-all-cells")
    last = page.locator(".jp-Cell").last
    for name in ("frame", "run"):
        expect(last.locator(f".clfuse-{name}")).to_be_in_viewport(ratio=1)
    page.close()


def test_under_voila(chromium, tmp_path):
    browser.write_notebook(tmp_path / "app.ipynb", "import clfuse as cf; cf.explore()")
    with browser.serve(tmp_path, voila=True) as server:
        page = browser.new_page(chromium)
        page.goto(f"{server.url}/voila/render/app.ipynb?token={server.token}")
        browser.wait_for_picture(page)
        part(page, "frame").press("ArrowDown")
        expect(marked(page, "taken").first).to_contain_text("// partial columns")
        part(page, "run").click()
        expect(part(page, "report")).to_contain_text("Right: 330 cells")
        page.close()
