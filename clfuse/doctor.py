"""`clfuse doctor`: list the devices, and try a small kernel on each."""

import contextlib
import json
import platform
import signal
import subprocess
import sys
import textwrap
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

import clfuse as cf
from clfuse.core.errors import DeviceError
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
    code = f"from clfuse.doctor import _answer; _answer(*{(function.__name__, *args)!r})"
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


def doctor() -> int:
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
