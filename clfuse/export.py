"""Write what an engineer needs to run a program without Python."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from clfuse.plan import Plan
from clfuse.runtime.devices import Device


def export(
    plan: Plan, device: Device | None, folder: str | os.PathLike[str], arguments: Mapping[str, Any]
) -> Path:
    raise NotImplementedError
