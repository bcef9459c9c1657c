"""With no OpenCL driver, everything but running works."""

import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import numpy as np
import clfuse as cf
from clfuse.plots import to_png

assert cf.devices() == []

def layer(a, b, bias):
    return np.floor(cf.relu(a @ b + bias))

arrays = [np.ones(shape, np.float32) for shape in [(37, 19), (19, 53), 53]]
prog = cf.fuse(layer, *arrays, tile=(4, 8))
"""

# pyopencl's wheel finds the Oclgrind wheel whatever OCL_ICD_VENDORS says, by way of this variable.
HIDE_WHEELS = "import os, pyopencl; os.environ.pop('PYOPENCL_HOME', None)"


@pytest.fixture
def without_driver(tmp_path):
    def run(code):
        (tmp_path / "vendors").mkdir()
        environment = os.environ | {"OCL_ICD_VENDORS": str(tmp_path / "vendors")}
        environment.pop("OCL_ICD_FILENAMES", None)
        done = subprocess.run(
            [sys.executable, "-c", HIDE_WHEELS + PRELUDE + textwrap.dedent(code)],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stderr

    return run


def test_source_tilings_costs_pictures_and_export_need_no_driver(without_driver):
    without_driver("""
        assert "__kernel" in prog.source
        assert prog.replace(boundary="guard").source != prog.source
        assert prog.options.device is None
        tiling = prog.kernels[0].tiling
        assert tiling.grid == (10, 7) and (tiling.store_counts == 1).all()
        assert repr(prog.cost()) != repr(prog.replace(boundary="pad").cost())
        assert "matmul" in repr(prog.explain())

        assert to_png(tiling.plot()).startswith(b"\\x89PNG")
        assert to_png(prog.replace(gemm="reshaped").plot_packing()).startswith(b"\\x89PNG")
        assert "<img" in cf.compare(prog, prog.replace(tile=(2, 4)))._repr_html_()
        assert '"made_for": null' in (prog.export("layer") / "manifest.json").read_text()
    """)


def test_running_says_what_to_install(without_driver):
    without_driver("""
        attempts = [
            lambda: prog(*arrays),
            lambda: prog.with_source(prog.source)(*arrays),
            lambda: prog.replace(device="gpu"),
            prog.check, prog.trace, prog.sweep, prog.time, prog.tune,
        ]
        for attempt in attempts:
            try:
                attempt()
            except cf.ClfuseError as error:
                assert "OpenCL device" in str(error) and "pocl" in str(error), error
            else:
                raise AssertionError(f"{attempt} ran")
    """)
