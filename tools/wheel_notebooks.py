"""Hatch's build hook: the wheel gets the notebooks as committed, not as someone left them."""

import runpy
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Notebooks(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        self.copy = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        root = Path(self.root)
        originals = runpy.run_path(str(root / "clfuse/exercises/classroom/originals.py"))
        folder = root / "notebooks"
        for name, content in (
            originals["committed"](folder) or originals["on_disk"](folder)
        ).items():
            path = Path(self.copy.name, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        build_data["force_include"][self.copy.name] = "clfuse/notebooks"

    def finalize(self, version: str, build_data: dict, artifact_path: str) -> None:
        self.copy.cleanup()
