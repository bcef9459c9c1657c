"""Install the lowest versions that pyproject.toml allows, together, and try them.

It is for x86-64 Linux and the oldest Python that clfuse takes, for which they have wheels.
"""

import sys
import tempfile
import tomllib
from pathlib import Path

from check_install import CHECKOUT, User, readme_examples

CHECKS = """
import numpy as np
import clfuse as cf

prog = cf.fuse(lambda a, b: cf.relu(a @ b), cf.Spec((5, 7)), cf.Spec((7, 9)), tile=(2, 4))
prog.check().raise_if_wrong()
prog.trace().plot().savefig("trace.png")
prog.with_source(prog.source).check().raise_if_wrong()
"""

EXPLORER = f"""
import sys
from pathlib import Path

sys.path.append({str(CHECKOUT / "benchmarks")!r})
import browser

with browser.chromium() as chromium, browser.serve(Path.cwd()) as server:
    page = browser.new_page(chromium)
    browser.write_notebook(server.folder / "explorer.ipynb", "import clfuse; clfuse.explore()", "")
    browser.open_notebook(page, server, "explorer.ipynb")
    browser.run_cell(page, 0)
    browser.wait_for_picture(page)
    page.locator(".clfuse-tile-rows .noUi-handle").press("ArrowRight")
    page.locator(".clfuse-lines .clfuse-changed").first.wait_for()
    page.screenshot(path="explorer.png")
"""


def lowest_versions() -> list[str]:
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    return [requirement.replace(">=", "==") for requirement in project["dependencies"]]


def try_out(user: User) -> None:
    user.run("the README's examples", "python", "-c", readme_examples())
    user.run("checks and a trace", "python", "-c", CHECKS)
    user.run("the explorer in JupyterLab", "python", "-c", EXPLORER)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="clfuse-lowest-") as home:
        user = User(Path(home))
        user.run("make a venv", sys.executable, "-m", "venv", "venv")
        wanted = CHECKOUT, "playwright", *lowest_versions()
        user.run("install", "pip", "install", "--only-binary=:all:", "--no-compile", *wanted)
        try_out(user)
    print("The lowest versions work together.")


if __name__ == "__main__":
    main()
