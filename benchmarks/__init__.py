"""Speed and memory, as ratios to peers in the same run. See docs/performance.md."""

import os

# Where set, these can halve NumPy's speed. OpenBLAS reads them when it is loaded.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)
