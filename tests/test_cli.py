"""`clfuse doctor` and `clfuse lab`."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import textwrap
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

import clfuse as cf
from clfuse import cli
from clfuse.exercises.classroom import assignment

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"
EMPTY = '{"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}'


@pytest.fixture
def doctor(tmp_path, monkeypatch, capsys):
    """Run doctor, with `fault` run first in each of its child processes."""

    def run(fault=""):
        (tmp_path / "sitecustomize.py").write_text(
            "import os, time, pyopencl as cl\n" + textwrap.dedent(fault)
        )
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
        return cli.main(["doctor"]), capsys.readouterr().out

    return run


def test_doctor_tries_every_device(doctor):
    status, text = doctor()
    assert status == 0
    assert text.count("Works") + text.count("FAILS") == len(cf.devices())
    assert f"clfuse runs on {cf.fuse(lambda x: -x, cf.Spec(1)).options.device.name.strip()}" in text


def test_doctor_outlives_a_device_that_crashes_and_tries_the_next(doctor):
    status, text = doctor("""
        import sys
        from clfuse.runtime import devices
        first = devices.choose(None)
        devices.devices = lambda: [first, first]
        if "'_try_device', 0" in sys.orig_argv[-1]:
            cl.Program.build = lambda *args, **options: os.kill(os.getpid(), 9)
    """)
    assert status == 1
    assert text.index("FAILS. The process crashed (Killed") < text.index("Works")
    assert "Pass device=" in text


def test_doctor_fails_a_device_that_computes_nothing(doctor):
    status, text = doctor("cl.enqueue_nd_range_kernel = lambda *args: None")
    assert status == 1
    assert "FAILS. Wrong." in text
    assert "No device works. Install" in text


def test_doctor_says_what_to_install_when_there_is_no_device(doctor):
    status, text = doctor("cl.get_platforms = list")
    assert status == 1
    assert "There is no OpenCL device" in text
    assert "pocl" in text


def test_doctor_gives_up_on_a_driver_that_hangs(doctor, monkeypatch):
    monkeypatch.setattr("clfuse.doctor._TIME_LIMIT", 0.2)
    status, text = doctor("time.sleep(600)")
    assert status == 1
    assert "cannot be listed. The driver gave no answer" in text


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def as_from_a_wheel(tmp_path, monkeypatch):
    for name in ["a.ipynb", "b.ipynb", "data/c.png", ".ipynb_checkpoints/a", "__pycache__/d.pyc"]:
        path = tmp_path / "site/clfuse/notebooks" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(EMPTY if name.endswith(".ipynb") else name)
    monkeypatch.setattr(assignment, "PACKAGE", tmp_path / "site/clfuse")


@pytest.mark.usefixtures("as_from_a_wheel")
def test_lab_copies_what_is_missing_and_never_over_a_users_file(tmp_path, capsys):
    folder = tmp_path / "my course"
    folder.mkdir()
    (folder / "a.ipynb").write_text("mine")
    assert cli.main(["lab", str(folder), "--copy-only"]) == 0
    assert files_in(folder) == {
        "a.ipynb": b"mine",
        "b.ipynb": EMPTY.encode(),
        "data/c.png": b"data/c.png",
    }
    assert "2 copied, 1 already there" in capsys.readouterr().out


@pytest.mark.usefixtures("as_from_a_wheel")
def test_lab_refuses_a_folder_that_is_a_file(tmp_path, capsys):
    (tmp_path / "file").write_text("mine")
    assert cli.main(["lab", str(tmp_path / "file")]) == 1
    assert "Cannot copy the notebooks" in capsys.readouterr().err
    assert (tmp_path / "file").read_text() == "mine"


def wait_for(server, port):
    """Jupyter prints its address a moment before it listens."""
    while server.poll() is None:
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port)).close()
        time.sleep(0.05)
    raise AssertionError(server.stderr.read())


def test_lab_serves_the_copied_notebooks_behind_a_token(tmp_path):
    private = ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTERLAB_WORKSPACES_DIR")
    environment = os.environ | dict.fromkeys(private, str(tmp_path / "jupyter"))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        options = ["--no-browser", "--ip=127.0.0.1", f"--port={spare.getsockname()[1]}"]
    command = [Path(sys.executable).with_name("clfuse"), "lab", "--", *options]
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            log = ""
            while "http://" not in log and (line := server.stderr.readline()):
                log += line
            address = re.search(r":(\d+)/lab/tree/00_explorer.ipynb\?token=(\w+)", log)
            assert address, log
            port, token = address.groups()
            wait_for(server, int(port))
            url = f"http://127.0.0.1:{port}/api/contents/00_explorer.ipynb"
            fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
            with fetch(f"{url}?token={token}") as reply:
                assert json.load(reply)["type"] == "notebook"
            with pytest.raises(urllib.error.HTTPError, match="403"):
                fetch(url)
        finally:
            server.kill()
    copied = {path.name for path in (tmp_path / "clfuse-notebooks").rglob("*.ipynb")}
    assert copied >= {path.name for path in NOTEBOOKS.glob("0[0-9]_*.ipynb")}
