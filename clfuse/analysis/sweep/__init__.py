"""Check a program at every leftover size, in several work-groups, and at its own shape."""

from clfuse.analysis.sweep.result import Sweep
from clfuse.analysis.sweep.run import sweep

__all__ = ["Sweep", "sweep"]
