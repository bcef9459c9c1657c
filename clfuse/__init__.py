"""clfuse."""
from clfuse.tiling import Tiling
