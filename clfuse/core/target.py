"""Frozen facts about a device, which are all that the generator knows of it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """The defaults describe a generic small GPU, which stands in when there is no driver."""

    name: str = "a generic GPU"
    kind: str = "gpu"  # "gpu", "cpu" or "simulator"
    compute_units: int = 8
    vector_bytes: int = 16
    max_work_group: int = 256
    local_bytes: int = 32 * 1024
    max_buffer_bytes: int = 2**34
    has_float64: bool = True
    # True where vloadN is split into scalar loads, so that only a pointer cast is really wide.
    casts_for_wide_access: bool = False
    # True where a long loop is only fast if some branch comes before it.
    needs_branch_before_loop: bool = False
