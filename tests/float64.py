"""Some devices have no float64."""

from clfuse.core.errors import UnsupportedError
from clfuse.runtime import devices


def is_for_lack_of_float64(error):
    """Never true on a device that has it."""
    if not isinstance(error, UnsupportedError):
        return False
    target = devices.target_of(devices.choose(None))
    return not target.has_float64 and f"float64, which {target.name} lacks" in str(error)
