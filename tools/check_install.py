"""Install clfuse as a new user would, with no OpenCL driver, and try it. For x86-64 Linux.

The wheel is built from the working tree, and the git URL installs the last commit. Both have the
notebooks as committed, so only the first runs the whole course.
"""

import argparse
import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
SOURCES = ("wheel", "git")
EXPORT = "import clfuse as cf; cf.fuse(lambda x: -x, cf.Spec(3)).export('exported')"
OWN = 'from clfuse.exercises import Number, define\ndefine("own", Number(7, because="", hint=""))'


class User:
    """Runs commands in a new folder, out of sight of the checkout and the system's drivers."""

    def __init__(self, home: Path) -> None:
        self.home = home
        (home / "no-drivers").mkdir()
        hidden = ("PYTHON", "PYOPENCL_", "OCL_ICD_", "JUPYTER", "CONDA_", "VIRTUAL_ENV")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(hidden)} | {
            "OCL_ICD_VENDORS": str(home / "no-drivers"),
            "JUPYTER_DATA_DIR": str(home / "jupyter"),
            "PATH": f"{home / 'venv/bin'}{os.pathsep}{os.environ['PATH']}",
        }

    def run(self, step: str, *command: str | Path) -> str:
        print(f"  {step} ... ", end="", flush=True)
        start = time.monotonic()
        done = subprocess.run(
            command,
            cwd=self.home,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if done.returncode:
            sys.exit(f"failed with status {done.returncode}:\n{done.stdout}")
        print(f"{time.monotonic() - start:.0f} s")
        return done.stdout


def readme_examples() -> str:
    text = (CHECKOUT / "README.md").read_text()
    return "".join(re.findall(r"^```python\n(.*?)^```", text, re.M | re.S))


def install(user: User, source: str) -> None:
    user.run("make a venv", sys.executable, "-m", "venv", "venv")
    if source == "wheel":
        user.run("build the wheel", "pip", "wheel", "--no-deps", "--wheel-dir=dist", CHECKOUT)
        user.run("install it", "pip", "install", *user.home.glob("dist/*.whl"))
    else:
        user.run("install from git", "pip", "install", f"git+{CHECKOUT.as_uri()}")


def try_out(user: User) -> None:
    said = user.run("clfuse doctor", "clfuse", "doctor")
    if "clfuse runs on Oclgrind" not in said:
        sys.exit(f"The only driver should be the Oclgrind wheel:\n{said}")
    user.run("export", "python", "-c", EXPORT)  # The C host is a data file, easily left out.

    said = user.run("the README's examples", "python", "-c", readme_examples())
    if said.count("a simulator") != 1:
        sys.exit(f"The example should say once that it runs on a simulator:\n{said}")
    if "with no barrier for local memory between them" not in said:
        sys.exit(f"The kernel given as text should have been parsed, and its race found:\n{said}")


def names_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def try_lessons(user: User, lessons: list[str]) -> None:
    user.run("clfuse lab", "clfuse", "lab", "course", "--copy-only")
    user.run("clfuse handout", "clfuse", "handout", "handout")
    git = ["git", "ls-tree", "-r", "--name-only", "HEAD:notebooks"]
    course = set(subprocess.check_output(git, cwd=CHECKOUT, text=True).splitlines())
    handout = {name for name in course if not name.startswith("solutions/")}
    for folder, wanted in (("course", course), ("handout", handout)):
        if odd := names_in(user.home / folder) ^ wanted:
            sys.exit(f"The {folder} should lack or have these: {sorted(odd)}")
    for name in lessons:
        user.run(name, "jupyter", "execute", "--timeout=600", f"handout/{name}")


def try_marking(user: User, lessons: list[str]) -> None:
    """One student hands in the solutions, and another the first lesson untouched."""
    lessons = [name for name in lessons if name != "00_explorer.ipynb"]
    for student in ("solved", "untouched"):
        (user.home / "class" / student).mkdir(parents=True)
    shutil.copy(user.home / "handout" / lessons[0], user.home / "class/untouched")
    solutions = [(user.home / "course/solutions" / name).with_suffix(".py") for name in lessons]
    sources = ['import own\nattempt("own", 7)', *(path.read_text("utf-8") for path in solutions)]
    cells = [{"cell_type": "code", "metadata": {}, "source": source} for source in sources]
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    (user.home / "class/solved/all.ipynb").write_text(json.dumps(notebook))
    (user.home / "own.py").write_text(OWN)
    chosen = "--lessons=" + ",".join(name[:2] for name in lessons)
    user.run("clfuse mark", "clfuse", "mark", "class", chosen, "--own=own.py", "--time-limit=600")
    with (user.home / "marks.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    if unmarked := {*lessons, "own.py"} - {row["lesson"] for row in rows}:
        sys.exit(f"There are no marks for {sorted(unmarked)}.")
    if wrong := [row for row in rows if row["mark"] != str(int(row["student"] == "solved"))]:
        sys.exit("These marks are wrong:\n" + "\n".join(map(str, wrong)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SOURCES)
    parser.add_argument("--quick", action="store_true", help="run and mark only lesson 1")
    given = parser.parse_args()
    every = sorted(path.name for path in CHECKOUT.glob("notebooks/[0-9]*.ipynb"))
    for place, source in enumerate([given.only] if given.only else SOURCES):
        lessons = [name for name in every if name[:2] == "01" or not (given.quick or place)]
        print(f"From {source}:")
        with tempfile.TemporaryDirectory(prefix="clfuse-install-") as home:
            user = User(Path(home))
            install(user, source)
            try_out(user)
            try_lessons(user, lessons)
            try_marking(user, lessons)
    print("Installed, and it works.")


if __name__ == "__main__":
    main()
