"""How fast the explorer answers a slider, a step and a zoom in JupyterLab, and whether it leaks.

Run it as `python -m benchmarks.explorer`. It needs Chromium.
"""

import argparse
import gc
import os
import random
import statistics
import tempfile
import threading
import time
from collections.abc import Iterable
from pathlib import Path

import ipywidgets
from matplotlib.figure import Figure
from playwright.sync_api import Page

import clfuse as cf
from benchmarks import browser
from clfuse.analysis.steps.result import Steps
from clfuse.analysis.trace.run import Trace
from clfuse.explorer.panels import parts

SHAPES = ((37, 53, 19), (4093, 4091, 4099))
SCREENS = ((853, 480), (1280, 720), (1920, 1080))
_MOVES, _WARM_UP, _CHANGES = 48, 4, 500
# Half the keys follow the last picture by so many seconds, and half at once. For those, TCP holds
# the answer back for 40 ms: the browser delays its ACK, and Jupyter's server waits for it (Nagle).
_PAUSE = 0.1

# From a key going down, to the frame that has the new picture and this text in the source.
_STOPWATCH = """text => {
    const image = document.querySelector(".clfuse-image");
    const lines = document.querySelector(".clfuse-lines");
    const old = image.src;
    window.lap = new Promise(resolve => {
        document.addEventListener("keydown", event => {
            const look = () => {
                const isNew = image.src !== old && image.complete;
                if (isNew && lines.textContent.includes(text)) {
                    resolve(performance.now() - event.timeStamp);
                } else requestAnimationFrame(look);
            };
            requestAnimationFrame(look);
        }, { once: true, capture: true });
    });
}"""


def _kernel_cpu_seconds(page: Page) -> float:
    mark = f"cpu{random.getrandbits(32)}"
    browser.run_cell(page, 1, f"import time; print('{mark}', time.process_time())")
    return float(page.locator(".jp-OutputArea-output", has_text=mark).inner_text().split()[1])


def _open(page: Page, arguments: str = "") -> None:
    mark = f"explorer{random.getrandbits(32)}"
    code = f"import clfuse as cf; ex = cf.explore({arguments}); ex.widget.add_class('{mark}'); ex"
    browser.run_cell(page, 0, code)
    page.locator(f".{mark}").wait_for()
    browser.wait_for_picture(page)


def _timed(page: Page, control: str, presses: Iterable[tuple[str, str]]) -> str:
    """Each press is a key, and text that the source must then hold."""
    before, laps = _kernel_cpu_seconds(page), []
    page.locator(control).focus()
    hurried = _WARM_UP + _MOVES // 2
    for number, (key, text) in enumerate(presses):
        time.sleep(_PAUSE * (number < hurried))
        page.evaluate(_STOPWATCH, text)
        page.keyboard.press(key)
        laps.append(page.evaluate("window.lap"))
    cpu = 1000 * (_kernel_cpu_seconds(page) - before) / len(laps)
    paused, at_once = _summary(laps[_WARM_UP:hurried]), _summary(laps[hurried:])
    return f"{paused}; with no pause, {at_once}; Python's CPU time {cpu:.0f} ms a move"


def _summary(laps: list[float]) -> str:
    median, ninth = (statistics.quantiles(laps, n=10)[n] for n in (4, 8))
    return f"median {median:.0f} ms (90% within {ninth:.0f})"


def _in_turn(*keys: str) -> list[tuple[str, str]]:
    return [(keys[move % len(keys)], "") for move in range(_WARM_UP + _MOVES)]


def _start_stepping(page: Page, mode: str, title: str) -> None:
    page.locator(".clfuse-mode select").select_option(label=f"step {mode}")
    page.locator(f'.clfuse-image[alt^="{title} 0 of"]').wait_for()
    _settle(page)
    browser.wait_for_picture(page)


def _settle(page: Page) -> None:
    """Until the device has nothing left to measure."""
    mark = f"idle{random.getrandbits(32)}"
    browser.run_cell(page, 1, f"ex._model.worker.wait(); print('{mark}')")
    page.locator(".jp-OutputArea-output", has_text=mark).wait_for()


def steps(page: Page) -> str:
    _open(page, "preset='local_memory'")
    _start_stepping(page, "item", "Step")
    item = _timed(page, ".clfuse-frame", _in_turn("."))
    _start_stepping(page, "group", "Interval")
    group = _timed(page, ".clfuse-frame", _in_turn(*"....,,,,"))
    return f"step of a work-item: {item}\nstep of a work-group: {group}"


def zoom(page: Page) -> str:
    _open(page, "preset='large', work_item=(500, 250)")
    page.locator(".clfuse-frame").press("+")
    page.locator(".clfuse-zoomed").wait_for()
    _settle(page)
    zooms = _timed(page, ".clfuse-frame", _in_turn(*"+++---"))
    pans = _timed(page, ".clfuse-frame", _in_turn("Shift+ArrowRight", "Shift+ArrowDown"))
    return f"zoom at 4093×4091: {zooms}\npan: {pans}"


def slider(page: Page, shape: tuple[int, int, int]) -> str:
    _open(page)
    for letter, size in zip("MNK", shape, strict=True):
        page.locator(f".clfuse-size-{letter} input").fill(str(size))
        page.keyboard.press("Enter")
        page.locator(".clfuse-lines").get_by_text(f"#define {letter} {size}").wait_for()
    columns, presses = 8, []
    for move in range(_WARM_UP + _MOVES):
        is_up = move // 12 % 2 == 0
        columns += 1 if is_up else -1
        presses.append(("ArrowRight" if is_up else "ArrowLeft", f"#define N0 {columns}#"))
    times = _timed(page, ".clfuse-tile-columns .noUi-handle", presses)
    return f"slider at {shape[0]}×{shape[1]}, K = {shape[2]}: {times}"


def hover(page: Page, sent: list[object]) -> str:
    box, tips = page.locator(".clfuse-frame").bounding_box(), set()
    sent.clear()
    for step in range(100):
        page.mouse.move(box["x"] + box["width"] * step / 100, box["y"] + box["height"] / 2)
        tips.add(page.locator(".clfuse-tip").text_content())
    return f"hover: {len(tips)} different read-outs, {len(sent)} messages to the kernel"


def census() -> dict[str, int]:
    gc.collect()
    objects = gc.get_objects()
    return {
        "figures": sum(isinstance(each, Figure) for each in objects),
        "widgets": sum(isinstance(each, ipywidgets.Widget) for each in objects),
        "traces": sum(isinstance(each, Trace | Steps) for each in objects),
        "threads": threading.active_count(),
    }


def leaks(changes: int) -> tuple[dict[str, int], dict[str, int]]:
    """What is alive before and after so many random moves of the controls."""
    explorer, rng = cf.explore(), random.Random(0)
    named = {name: w for w in parts.family(explorer.widget) for name in _classes(w)}

    def choose(name: str) -> None:
        named[name].index = rng.randrange(len(named[name].options))

    def add_and_remove() -> None:
        named["add"].value = "gelu"
        named["remove"].click()

    moves = [
        lambda: setattr(named["tile-rows"], "value", rng.randint(1, 8)),
        lambda: setattr(named["tile-columns"], "value", rng.randint(1, 16)),
        lambda: setattr(named["size-M"], "value", rng.randint(1, 99)),
        lambda: setattr(named["item-row"], "value", rng.randint(0, 3)),
        *(lambda name=name: choose(name) for name in ("boundary", "views", "pages", "preset")),
        lambda: choose("mode"),
        lambda: setattr(named["picture"], "step", rng.randrange(50)),
        lambda: setattr(named["picture"], "zoom", rng.choice([[], ["out", 5, 5, 28]])),
        named["run"].click,
        add_and_remove,
    ]

    def settled() -> dict[str, int]:
        named[
            "mode"
        ].value = "item"  # It starts the child process, which is kept, with its threads.
        explorer._model.worker.wait()
        named["preset"].value = "overlap"  # So that the next resets all that is looked at.
        named["preset"].value = "ragged_gemm"
        add_and_remove()
        for page in named["pages"].options:  # Each study keeps the figure that it last drew.
            named["pages"].value = page[1]
        explorer._model.worker.wait()
        return census()

    before = settled()
    for _ in range(changes):
        rng.choice(moves)()
    after = settled()
    explorer.close()
    return before, after


def _classes(widget: ipywidgets.Widget) -> list[str]:
    return [name.removeprefix("clfuse-") for name in getattr(widget, "_dom_classes", ())]


def screenshots(page: Page, folder: Path) -> None:
    """The explorer alone for docs/images, and each screen and theme with the file browser open."""
    folder.mkdir(parents=True, exist_ok=True)
    browser.command(page, "application:toggle-left-area")
    _open(page)
    page.locator(".clfuse-run").click()
    page.get_by_text("Right:").wait_for()
    browser.wait_for_picture(page)
    page.locator(".clfuse-explorer").screenshot(path=folder / "explorer.png")
    browser.command(page, "application:toggle-left-area")
    _on_each_screen(page, folder, "")
    page.set_viewport_size({"width": 1280, "height": 720})
    _open(page, "preset='local_memory'")
    _start_stepping(page, "item", "Step")
    page.locator(".clfuse-frame").press("End")
    page.locator('.clfuse-image:not([alt^="Step 0 "])').wait_for()
    _on_each_screen(page, folder, "_stepping")


def _on_each_screen(page: Page, folder: Path, suffix: str) -> None:
    for theme in ("light", "dark"):
        browser.set_theme(page, theme)
        for width, height in SCREENS:
            page.set_viewport_size({"width": width, "height": height})
            browser.wait_for_picture(page)
            page.locator(".clfuse-explorer").evaluate("element => element.scrollIntoView()")
            page.screenshot(path=folder / f"{width}x{height}_{theme}{suffix}.png", scale="css")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--screenshots", type=Path, help="only save screenshots, in this folder")
    shots = parser.parse_args().screenshots
    if not browser.find_chromium():
        parser.error(browser.NO_BROWSER)
    with (
        tempfile.TemporaryDirectory() as folder,
        browser.serve(Path(folder)) as server,
        browser.chromium() as chromium,
    ):
        page = browser.new_page(chromium, pixel_ratio=2 if shots else 1)
        sent = browser.messages_to_kernel(page)
        browser.write_notebook(server.folder / "explorer.ipynb", "", "")
        browser.open_notebook(page, server, "explorer.ipynb")
        if shots:
            return screenshots(page, shots)
        print(f"Chromium {chromium.version}, 1280×800, {os.cpu_count()} cores")
        for shape in SHAPES:
            print(slider(page, shape), flush=True)
        print(hover(page, sent), flush=True)
        for measure in (steps, zoom):
            print(measure(page), flush=True)
    before, after = leaks(_CHANGES)
    counts = ", ".join(f"{name} {before[name]} → {after[name]}" for name in before)
    return print(f"{_CHANGES} changes: {counts}")


if __name__ == "__main__":
    main()
