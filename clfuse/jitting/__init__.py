"""`cf.jit`: NumPy as people already wrote it."""

from clfuse.jitting.function import Jitted, jit

__all__ = ["Jitted", "jit"]
