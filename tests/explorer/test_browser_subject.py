"""Text that is debugged on screen, and exported Python in a fresh kernel, with real keys."""

import itertools

import pytest
from browser_support import part, turn_to
from playwright.sync_api import expect

from benchmarks import browser

pytestmark = pytest.mark.xdist_group("browser")
_numbers = itertools.count()

REVERSE = '''
SOURCE = """__kernel void reverse(float by, __global const float *x, __global float *y) {
    __local float held[GROUP];
    int i = get_global_id(0), own = get_local_id(0);
    held[own] = x[i];
    y[i] = by * held[GROUP - 1 - own];
}
"""
x = np.arange(32, dtype=np.float32)
ex = cf.explore(cf.opencl(
    SOURCE, 2.0, x, cf.Out(32), global_size=32, local_size=8, defines={"GROUP": 8},
    reference=lambda by, x: by * x.reshape(-1, 8)[:, ::-1].ravel(),
))
'''
OWN_FUNCTION = """
SHIFT = np.array([1, 2, 3, 4], np.float32)
def twice(x):
    return 2 * x
def mine(x):
    return twice(x) + SHIFT
ex = cf.explore(mine, np.arange(12, dtype=np.float32).reshape(3, 4), view="error")
"""


def opened(page, code):
    name = f"subject-{next(_numbers)}"
    head = "import numpy as np, clfuse as cf\n"
    browser.run_cell(page, 0, f"{head}{code.strip()}\nex.widget.add_class('{name}'); ex")
    page.locator(f".{name}").wait_for()
    browser.wait_for_picture(page)


def enter(page, name, text):
    part(page, name, "input").click()
    page.keyboard.press("Control+a")
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def add_line(page, after, text):
    turn_to(page, "Edit")
    part(page, "editor", "textarea").click()
    for key in ("Control+Home", *["ArrowDown"] * (after - 1), "End", "Enter"):
        page.keyboard.press(key)
    page.keyboard.type(text)


def exported(page):
    turn_to(page, "Export")
    expect(part(page, "script")).to_contain_text("cf.explore(prog")
    expect(part(page, "save-python")).to_be_visible()
    with page.expect_download() as download:
        part(page, "save-python").press("Enter")
    return download.value.path().read_text(encoding="utf-8")


def test_a_mended_race_and_a_changed_launch_each_date_the_verdict(lab):
    opened(lab, REVERSE)
    part(lab, "run").press("Enter")
    report = part(lab, "report")
    expect(report).to_contain_text("no barrier for local memory")
    lab.locator('.clfuse-image[alt*="ace"]').wait_for()
    expect(part(lab, "editor")).to_contain_text("race: store of held")
    expect(part(lab, "editor")).to_contain_text("race: load of held")
    add_line(lab, 4, "barrier(CLK_LOCAL_MEM_FENCE);")
    expect(report).to_contain_text("Before your last change to the text")
    lab.keyboard.press("Shift+Enter")
    expect(report.locator(".good")).to_contain_text("Right")
    expect(part(lab, "editor")).not_to_contain_text("race:")
    enter(lab, "local_size-0", "5")
    expect(part(lab, "error")).to_contain_text("does not divide global_size")
    expect(report).to_have_css("opacity", "0.6")
    enter(lab, "local_size-0", "4")
    enter(lab, "define-GROUP", "4")
    expect(part(lab, "error")).to_be_hidden()
    expect(report).to_be_hidden()
    part(lab, "run").press("Enter")
    expect(report).to_contain_text("Edited source. Wrong.")  # NumPy still reverses eights.


def test_exported_python_runs_in_a_fresh_kernel(lab):
    opened(lab, "ex = cf.explore()")
    part(lab, "tile-rows", ".noUi-handle").press("ArrowRight")
    expect(part(lab, "caption")).to_contain_text("computes 5 × 8")
    scripts = {"prog.options.tile == (5, 8)": exported(lab)}
    add_line(lab, 1, "// mine")
    lab.keyboard.press("Shift+Enter")
    expect(part(lab, "report")).to_contain_text("Edited source. Right")
    scripts["'// mine' in prog.source"] = exported(lab)
    opened(lab, OWN_FUNCTION)
    scripts["prog(*_._model.state.args)[2, 3] == 26"] = exported(lab)
    opened(lab, REVERSE)
    enter(lab, "scalar-by", "3")
    scripts["_.scalars == {'by': 3} and prog.trace().races"] = exported(lab)
    for number, (claim, script) in enumerate(scripts.items()):
        browser.restart_kernel(lab)
        browser.run_cell(lab, 0, script)
        browser.run_cell(lab, 1, f"print('script {number}:', bool({claim}))")
        expect(lab.locator(".jp-Cell").nth(1).locator(".jp-OutputArea")).to_have_text(
            f"script {number}: True"
        )
