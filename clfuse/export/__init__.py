"""Write what an engineer needs to run a program without Python. See docs/export.md."""

import json
import os
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from clfuse.analysis.check.samples import basic_samples
from clfuse.export.folder import as_folder, write_files
from clfuse.export.header import header
from clfuse.export.manifest import describe
from clfuse.lowering.plan import Plan
from clfuse.runtime.devices import Device


def export(
    plan: Plan,
    device: Device | None,
    folder: str | os.PathLike[str],
    arguments: Mapping[str, Any] | None,
) -> Path:
    """With no arguments, the tests are random values and then small integers, as in `check`."""
    path = as_folder(folder)
    if arguments is None:
        drawn = (sample.arguments(plan) for sample in basic_samples(plan))
        tests: dict[str, Mapping[str, Any]] = dict(zip(("random", "integers"), drawn, strict=False))
    else:
        tests = {"given": arguments}
    manifest, files = describe(plan, device, tests)
    files["manifest.json"] = (json.dumps(manifest, indent=2) + "\n").encode()
    files["program.h"] = header(manifest).encode()
    files["host.c"] = (resources.files(__name__) / "host.c").read_bytes()
    write_files(path, files)
    return path
