"""The explorer in real JupyterLab and Voila, driven in Chromium on loopback."""

import itertools
import os

import pytest
from playwright.sync_api import expect

from benchmarks import browser

pytestmark = pytest.mark.xdist_group("browser")
expect.set_options(timeout=browser.WAIT_SECONDS * 1000)
_numbers = itertools.count()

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


@pytest.fixture(scope="module")
def chromium():
    if not browser.find_chromium():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(browser.NO_BROWSER)
    with browser.chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def server(chromium, tmp_path_factory):
    with browser.serve(tmp_path_factory.mktemp("lab")) as started:
        yield started


@pytest.fixture(scope="module")
def lab(chromium, server):
    page = browser.new_page(chromium)
    page.sent, page.errors = browser.messages_to_kernel(page), []
    page.on("pageerror", lambda error: page.errors.append(error.stack))
    browser.write_notebook(server.folder / "explorer.ipynb", "", "")
    browser.open_notebook(page, server, "explorer.ipynb")
    yield page
    page.close()


@pytest.fixture
def page(lab):
    """A fresh explorer, in the kernel that all the tests share."""
    name = f"explorer-{next(_numbers)}"
    code = f"import clfuse as cf; ex = cf.explore(); ex.widget.add_class('{name}'); ex"
    browser.run_cell(lab, 0, code)
    lab.locator(f".{name}").wait_for()
    browser.wait_for_picture(lab)
    lab.errors.clear()
    yield lab
    assert not [error for error in lab.errors if "blob:" in error]  # Our scripts load as blobs.


def part(page, name, inner=""):
    return page.locator(f".clfuse-{name} {inner}")


def choose(page, name, label):
    part(page, name, "select").select_option(label=label)


def turn_to(page, tab):
    part(page, "tabs").get_by_role("button", name=tab, exact=True).click()


def marked(page, kind):
    return part(page, "lines", f".clfuse-{kind}")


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
    part(page, "parameter", "input").fill("0.25")
    page.keyboard.press("Enter")
    expect(marked(page, "operator").last).to_contain_text("0.25f")
    part(page, "earlier").click()
    expect(chips.last).to_have_text("floor")
    chips.nth(2).click()
    expect(marked(page, "operator").first).to_have_text("// relu(acc)")
    part(page, "remove").click()
    expect(chips).to_have_text(["a @ b", "+ bias", "leaky_relu 0.25", "floor"])
    expect(part(page, "lines")).to_contain_text("gemm_add_leaky_relu_floor(")
    part(page, "lines").get_by_text("// floor(acc)").click()
    expect(part(page, "chosen")).to_have_text("floor")


def test_a_slider_changes_the_picture_and_the_source_and_code_moves_the_slider(page):
    image = part(page, "image").get_attribute("src")
    part(page, "tile-rows", ".noUi-handle").press("ArrowRight")
    expect(marked(page, "changed").first).to_have_text("#define M0 5")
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
    part(page, "item-row", "input").fill("3")
    page.keyboard.press("Enter")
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
    expect(part(page, "image")).to_have_attribute("alt", "Loads and stores of each cell (measured)")


def test_edited_source_outlives_a_slider_and_runs(page):
    turn_to(page, "Edit")
    box = part(page, "editor", "textarea")
    expect(part(page, "gutter")).to_contain_text("65")
    text = box.input_value().replace("floor(acc[i])", "ceil(acc[i])")
    box.fill(text)
    expect(part(page, "discard")).to_be_visible()
    part(page, "tile-rows", ".noUi-handle").press("ArrowRight")
    expect(part(page, "note")).to_contain_text("Your edit is kept")
    part(page, "run-edit").click()
    expect(part(page, "report")).to_contain_text("Edited source. Wrong.")
    expect(box).to_have_value(text)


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
        for width, height in ((1920, 1080), (1280, 800)):
            page.set_viewport_size({"width": width, "height": height})
            page.locator(".jp-WindowedPanel-outer").evaluate("pane => pane.scrollTo(0, 0)")
            browser.wait_for_picture(page)
            assert page.evaluate(FAULTS) == []
            expect(marked(page, "taken").first).to_be_in_viewport()
    part(page, "more").evaluate("button => (button.style.cssText = 'width: 9px; margin: 0 -30px')")
    assert {fault.split(":")[0] for fault in page.evaluate(FAULTS)} == {"clipped", "overlap"}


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
    reopened.close()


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
