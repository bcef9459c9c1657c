"""Take the explorer's main path in Firefox, with real keys: `python -m tools.check_firefox`.

It needs selenium, and `firefox` and `geckodriver` on PATH; conda-forge has all three. Set FIREFOX
if the first is only a script that starts the browser. An argument names a screenshot to save.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import WebDriverWait

from benchmarks import browser

_NOTEBOOK = "jupyterapp.shell.currentWidget"
_CELLS = f"{_NOTEBOOK}.content.widgets.map(c => [c.model.type, c.model.sharedModel.source])"


def take_main_path(driver: webdriver.Firefox) -> None:
    wait = WebDriverWait(driver, browser.WAIT_SECONDS)

    def until(condition: str) -> None:
        script = f"try {{ return {condition} }} catch {{ return false }}"
        wait.until(lambda _: driver.execute_script(script), condition)

    def part(selector: str):
        until(f"document.querySelector('.clfuse-{selector}').offsetWidth")
        return driver.find_element("css selector", f".clfuse-{selector}")

    def reads(name: str, text: str) -> None:
        until(f"document.querySelector('.clfuse-{name}').textContent.includes('{text}')")

    def run_cell() -> None:
        until(f"{_NOTEBOOK}.sessionContext.session.kernel.status === 'idle'")
        driver.execute_script("jupyterapp.commands.execute('notebook:run-cell')")
        until("document.querySelector('.clfuse-explorer:not(.jupyter-widgets-disconnected) img')")

    until("!document.querySelector('#jupyterlab-splash')")
    run_cell()
    cells = driver.execute_script(f"return {_CELLS}")
    part("tile-rows .noUi-handle").send_keys(Keys.ARROW_RIGHT, "xb")
    reads("lines", "#define M0 5")
    part("add select").send_keys("t")
    reads("chips", "tanh")
    part("frame").send_keys(Keys.ARROW_DOWN)
    reads("caption", "Work-item (1, 0)")
    part("run").send_keys("x", Keys.ENTER)
    reads("report", "Right")

    part("pages button:nth-child(2)").click()
    reads("rows", "tanh")
    box = part("box")
    source = box.get_property("value")
    box.send_keys(Keys.CONTROL, Keys.END)
    box.send_keys("void f() {", Keys.ENTER, "int a = oops;", Keys.ENTER, "}")
    text = source + "void f() {\n    int a = oops;\n}"
    assert box.get_property("value") == text
    box.send_keys(Keys.CONTROL, "a")
    box.send_keys(Keys.TAB)
    assert box.get_property("value").startswith("    //")
    box.send_keys(Keys.CONTROL, "z")
    assert box.get_property("value") == text
    box.send_keys(Keys.SHIFT, Keys.ENTER)
    reads("rows .clfuse-build-error", "int a = oops;")
    assert driver.execute_script(f"return {_CELLS}") == cells

    driver.execute_script(f"return {_NOTEBOOK}.sessionContext.restartKernel()")
    part("dead")
    run_cell()
    reads("note", "Your edit is kept")
    assert part("box").get_property("value") == text
    part("size-M input").send_keys("00", Keys.ENTER)
    reads("lines", "#define M 1500")


def main() -> None:
    options = webdriver.FirefoxOptions()
    options.binary_location = os.environ.get("FIREFOX") or shutil.which("firefox") or "firefox"
    options.add_argument("--headless")
    service = webdriver.FirefoxService(shutil.which("geckodriver") or "geckodriver")
    with (
        tempfile.TemporaryDirectory() as folder,
        browser.serve(Path(folder)) as server,
        webdriver.Firefox(options, service) as driver,
    ):
        browser.write_notebook(server.folder / "main.ipynb", "import clfuse as cf; cf.explore()")
        driver.set_window_size(1280, 860)
        driver.get(f"{server.url}/lab/tree/main.ipynb?token={server.token}")
        try:
            take_main_path(driver)
        finally:
            if sys.argv[1:]:
                driver.save_screenshot(sys.argv[1])
        print(f"The main path works in Firefox {driver.capabilities['browserVersion']}.")


if __name__ == "__main__":
    main()
