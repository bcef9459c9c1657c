"""JupyterLab or Voila on loopback, and Chromium to drive it: for the tests and the benchmark."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import nbformat
from playwright.sync_api import Browser, Page, sync_playwright

WAIT_SECONDS = 120
NO_BROWSER = "There is no Chromium on PATH. Install it, or set CHROMIUM to a browser's path."
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
_LAB = [
    "jupyterlab",
    "--allow-root",
    "--expose-app-in-browser",
    "--ServerApp.port_retries=0",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}


def find_chromium() -> str | None:
    names = (os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, filter(None, names))), None)


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()


def write_notebook(path: Path, *cells: str) -> None:
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in cells])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, path)


@dataclass(frozen=True)
class Server:
    folder: Path
    url: str
    token: str


def _own_folders(folder: Path) -> dict[str, str]:
    """Keep the user's Jupyter settings out, and ours out of theirs."""
    home = folder / ".jupyter"
    for name, values in _SETTINGS.items():
        path = home / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    return {
        "IPYTHONDIR": str(home / "ipython"),
        **{f"JUPYTER_{kind}_DIR": str(home / kind) for kind in ("CONFIG", "DATA", "RUNTIME")},
        "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
    }


@contextmanager
def serve(
    folder: Path, voila: bool = False, environment: Mapping[str, str] = {}
) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token, log = secrets.token_hex(16), folder / "server.log"
    command = [*_LAB, "--ip=127.0.0.1"]
    if voila:
        command = ["voila", "--Voila.ip=127.0.0.1", "--Voila.port_retries=0", f"--token={token}"]
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", *command, "--no-browser", f"--port={port}"],
            cwd=folder,
            env={**os.environ, **_own_folders(folder), "JUPYTER_TOKEN": token, **environment},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + WAIT_SECONDS
        while "is running at" not in log.read_text():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The server did not start:\n{log.read_text()}")
            time.sleep(0.1)
        yield Server(folder, f"http://127.0.0.1:{port}", token)
    finally:
        process.terminate()  # It then stops its kernels.
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def new_page(browser: Browser, pixel_ratio: int = 1) -> Page:
    page = browser.new_page(
        viewport={"width": 1280, "height": 800}, device_scale_factor=pixel_ratio
    )
    page.set_default_timeout(WAIT_SECONDS * 1000)
    return page


def messages_to_kernel(page: Page) -> list[object]:
    """A list that grows by each message that the page sends from now on."""
    sent: list[object] = []
    page.on("websocket", lambda link: link.on("framesent", lambda frame: sent.append(frame)))
    return sent


def command(page: Page, name: str, **arguments: str) -> None:
    """Run one of JupyterLab's commands, as its menus do."""
    script = "async call => { await jupyterapp.commands.execute(...call) }"
    page.evaluate(script, [name, arguments])


def set_theme(page: Page, theme: str) -> None:
    name = f"JupyterLab {theme.title()}"
    command(page, "apputils:change-theme", theme=name)
    page.locator(f"body[data-jp-theme-name='{name}']").wait_for(state="attached")
    page.locator("#jupyterlab-splash").wait_for(state="detached")


def open_notebook(page: Page, server: Server, name: str) -> None:
    page.goto(
        f"{server.url}/lab/workspaces/{secrets.token_hex(4)}/tree/{name}?token={server.token}"
    )
    wait_for_kernel(page)


def wait_for_kernel(page: Page) -> None:
    page.wait_for_function(
        """() => {
            const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel;
            return kernel?.connectionStatus === "connected" && kernel.status === "idle";
        }"""
    )
    page.locator("#jupyterlab-splash").wait_for(state="detached")


def restart_kernel(page: Page) -> None:
    page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    wait_for_kernel(page)


def scroll_to_explorer(page: Page) -> None:
    page.locator(".clfuse-explorer").first.evaluate("root => root.scrollIntoView()")


def run_cell(page: Page, place: int, code: str | None = None) -> None:
    """Run a cell, after putting `code` in it if any is given."""
    page.evaluate(
        """([place, code]) => {
            const notebook = jupyterapp.shell.currentWidget.content;
            notebook.activeCellIndex = place;
            if (code !== null) notebook.activeCell.model.sharedModel.setSource(code);
        }""",
        [place, code],
    )
    command(page, "notebook:run-cell")


def wait_for_picture(page: Page) -> None:
    """Until the picture has been drawn to fit its frame."""
    page.wait_for_function(
        """() => {
            const image = document.querySelector(".clfuse-image");
            if (!image?.complete || !image.naturalWidth) return false;
            // A small frame gets a larger picture, which the browser shrinks.
            const fits = (pixels, room, least) => {
                const drawn = pixels / devicePixelRatio;
                return Math.abs(drawn - room) < 4 || (room < drawn && drawn < least + 4);
            };
            return (
                fits(image.naturalWidth, Math.min(image.clientWidth, 1600), 380) &&
                fits(image.naturalHeight, image.clientHeight, 300)
            );
        }"""
    )
