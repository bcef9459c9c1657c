"""The `clfuse` command: `doctor` tries each device, and `lab` opens a copy of the notebooks."""

import argparse
import contextlib
import json
import os
import platform
import signal
import subprocess
import sys
import textwrap
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import clfuse as cf
from clfuse.core.errors import DeviceError, OptionError
from clfuse.runtime import devices
from clfuse.runtime.clock import TICK_SECONDS, Clock

_TIME_LIMIT = 120
_ANSWER = "clfuse answers: "


def _survey() -> dict[str, Any]:
    found = devices.devices()
    listed = [
        {
            "name": devices.describe(device),
            "kind": devices.target_of(device).kind,
            "version": device.platform.version.strip(),
        }
        for device in found
    ]
    try:
        default = devices.choose(None)
    except cf.ClfuseError as error:
        return {"devices": listed, "default": None, "problem": str(error)}
    return {"devices": listed, "default": found.index(default) if default else None}


def _try_device(place: int) -> None:
    def layer(a: Any, b: Any, bias: Any) -> Any:
        return np.floor(cf.relu(a @ b + bias))

    specs = cf.Spec((13, 9)), cf.Spec((9, 11)), cf.Spec(11)
    cf.fuse(layer, *specs, tile=(4, 4), device=devices.devices()[place]).check().raise_if_wrong()


def _answer(name: str, *args: int) -> None:
    """The child's side of `_in_child`."""
    try:
        reply = {"value": globals()[name](*args)}
    except cf.ClfuseError as error:
        reply = {"error": str(error)}
    print(f"\n{_ANSWER}{json.dumps(reply)}")  # Drivers print things too.


def _run_within_limit(command: Sequence[str]) -> subprocess.CompletedProcess[str]:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, errors="replace"
    ) as process:
        try:
            clock = Clock(process.pid)
            while clock.seconds() < _TIME_LIMIT:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    output, errors = process.communicate(timeout=TICK_SECONDS)
                    return subprocess.CompletedProcess(command, process.returncode, output, errors)
        finally:
            process.kill()
    raise DeviceError(f"The driver gave no answer in {_TIME_LIMIT} s.")


def _in_child(function: Callable[..., Any], *args: int) -> Any:
    """Call a function of this module in a new process, since a driver may crash or hang."""
    code = f"from clfuse.cli import _answer; _answer(*{(function.__name__, *args)!r})"
    # -P: a numpy.py in the user's folder must not be mistaken for a broken driver.
    done = _run_within_limit([sys.executable, "-P", "-c", code])
    if (status := done.returncode) or _ANSWER not in done.stdout:
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        last_words = done.stderr.strip().splitlines()[-3:]
        raise DeviceError("\n".join([f"The process crashed ({cause}).", *last_words]))
    reply = json.loads(done.stdout.partition(_ANSWER)[2].splitlines()[0])
    if "error" in reply:
        raise DeviceError(reply["error"])
    return reply["value"]


def _works(place: int) -> bool:
    try:
        _in_child(_try_device, place)
    except DeviceError as error:
        print(textwrap.indent(f"FAILS. {error}", "   "))
        return False
    print("   Works: floor(relu(a @ b + bias)) builds, runs and agrees with NumPy.")
    return True


def _doctor() -> int:
    """Succeed if the device that clfuse takes by default works."""
    packages = ", ".join(f"{name} {version(name)}" for name in ("clfuse", "pyopencl", "numpy"))
    print(f"{packages}, Python {platform.python_version()}, {sys.platform} {platform.machine()}\n")
    try:
        survey = _in_child(_survey)
    except DeviceError as error:
        print(f"The devices cannot be listed. {error}")
        print("One of the installed OpenCL drivers is broken. Update it or remove it.")
        return 1

    found, default, working = survey["devices"], survey["default"], []
    for place, device in enumerate(found):
        print(f"{place}: {device['name']}\n   {device['kind']}, {device['version']}", flush=True)
        if _works(place):
            working.append(place)
        print()

    hint = devices.INSTALL_HINT.partition(" `clfuse doctor`")[0]  # They are running it already.
    if not working:
        print(f"{'No device works' if found else 'There is no OpenCL device'}. {hint}")
        return 1
    if default not in working:
        print(survey.get("problem", "The device that clfuse takes by default does not work."))
        print(f"Pass device={found[working[0]]['name']!r} to cf.fuse, or set PYOPENCL_CTX.")
        return 1
    print(f"clfuse runs on {found[default]['name']}.")
    if all(found[place]["kind"] == "simulator" for place in working):
        print(f"That is a simulator, thousands of times slower than a real device. {hint}")
    return 0


def _notebooks() -> dict[Path, bytes]:
    """A wheel has them inside the package, and a checkout beside it."""
    package = Path(__file__).resolve().parent
    root = (
        package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"
    )
    names = (path.relative_to(root) for path in sorted(root.rglob("*")) if path.is_file())
    return {
        name: (root / name).read_bytes()
        for name in names
        if not any(part.startswith(".") or part == "__pycache__" for part in name.parts)
    }


def _create(path: Path, content: bytes) -> bool:
    """Write a new file, or return False if the name is taken."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if os.path.lexists(path):
        return False
    file = path.open("xb")
    try:
        with file:
            file.write(content)
    except BaseException:
        path.unlink()  # Half a notebook would pass for the user's own next time.
        raise
    return True


def _copy_notebooks(folder: Path) -> None:
    try:
        created = [_create(folder / name, content) for name, content in _notebooks().items()]
    except OSError as error:
        raise OptionError(
            f"Cannot copy the notebooks to {folder}: {error}. Give a folder that you can write in."
        ) from None
    print(f"{folder}: {created.count(True)} copied, {created.count(False)} already there and kept.")


def _open_lab(folder: Path, options: Sequence[str]) -> None:
    from jupyterlab.labapp import LabApp  # It takes a second to import.

    defaults = [
        f"--ServerApp.root_dir={folder}",
        "--LabApp.default_url=/lab/tree/00_explorer.ipynb",
        "--allow-root",  # Containers often have no other user. The token stays on.
    ]
    argv = [*(each for each in defaults if each not in options), *options]
    LabApp.launch_instance(argv)  # type: ignore[no-untyped-call]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="clfuse", description=cf.__doc__)
    parser.add_argument("--version", action="version", version=f"clfuse {version('clfuse')}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("doctor", help="list the OpenCL devices, and try a small kernel on each")
    lab = commands.add_parser(
        "lab",
        help="copy the notebooks to a folder, and open them in JupyterLab",
        description="Copy the notebooks, never over a file of yours, and open them in JupyterLab.",
        epilog="Options after -- go to JupyterLab, as in: clfuse lab -- --no-browser --port=8899",
    )
    lab.add_argument("folder", nargs="?", default="clfuse-notebooks", help="default: %(default)s")
    lab.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    end = words.index("--") if "--" in words else len(words)
    given = _parser().parse_args(words[:end])
    try:
        if given.command == "doctor":
            return _doctor()
        folder = Path(os.path.abspath(os.path.expanduser(given.folder)))
        _copy_notebooks(folder)
        if not given.copy_only:
            _open_lab(folder, words[end + 1 :])
    except cf.ClfuseError as error:
        print(f"clfuse: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
