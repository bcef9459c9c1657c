"""Install clfuse as a new user would, with no OpenCL driver, and try it. For x86-64 Linux.

The wheel is built from the working tree, and the git URL installs the last commit.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
SOURCES = ("wheel", "git")
LESSONS = ("01", "02", "03", "04")
EXPORT = "import clfuse as cf; cf.fuse(lambda x: -x, cf.Spec(3)).export('exported')"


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

    user.run("clfuse lab", "clfuse", "lab", "course", "--copy-only")
    for number in LESSONS:
        lessons = list(user.home.glob(f"course/{number}_*.ipynb"))
        if not lessons:
            sys.exit(f"clfuse lab copied no lesson {number}.")
        user.run(lessons[0].name, "jupyter", "execute", "--timeout=600", lessons[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SOURCES)
    only = parser.parse_args().only
    for source in [only] if only else SOURCES:
        print(f"From {source}:")
        with tempfile.TemporaryDirectory(prefix="clfuse-install-") as home:
            user = User(Path(home))
            install(user, source)
            try_out(user)
    print("Installed, and it works.")


if __name__ == "__main__":
    main()
