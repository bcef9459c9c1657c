"""Frozen facts about a device, which are all that the generator knows of it."""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Target:
    """The defaults describe a generic small GPU, which stands in when there is no driver."""

    name: str = "a generic GPU"
    kind: str = "gpu"  # "gpu", "cpu" or "simulator"
    compute_units: int = 8
    vector_bytes: int = 16
    max_work_group: int = 256  # and no more than the device allows along rows or columns
    local_bytes: int = 32 * 1024
    max_buffer_bytes: int = 2**34
    has_float64: bool = True
    has_float16: bool = False  # arithmetic in half that rounds to nearest and keeps denormals
    has_int64: bool = True
    has_fma: bool = True  # in hardware; emulated, it is many times slower than a * b + c
    keeps_denormals: bool = False  # OpenCL lets a device take a denormal float for zero.

    has_mma: bool = False  # whether the PTX of ir/warps.cl runs on it, and not the twins
    unreported_local_bytes: int = 0  # how much more than `local_bytes` it is known to give

    # Workarounds, each explained in runtime/quirks.py. Most of those for wrong results are on by
    # default, since source made for no device may be run on any.
    separates_huge_angles: bool = True  # in sin, cos and tan of a vector
    max_half_lanes: int = 4  # in one load or store of float16
    extends_sign_by_hand: bool = True  # from a signed integer to a wider unsigned one
    zeroes_nan_from_bytes: int = 8  # before saturating to an integer this wide, or from float64
    widens_int32_by_hand: bool = False  # to int64, and likewise a mask that selects 64-bit values
    converts_int8_through_int32: bool = False  # on the way to a float
    hides_float_zeros: bool = False  # a constant zero in arithmetic is worked out at run time
    hides_nans: bool = False  # likewise a constant NaN, and a divisor of zero that would make one
    casts_for_wide_access: bool = False  # a pointer cast in place of vloadN, where it is aligned
    casts_at_any_address: bool = False  # likewise everywhere, to a type that needs no alignment
    adds_to_pointers: bool = False  # *(a + i + j) in place of a[i + j]
    slow_functions: frozenset[str] = frozenset()  # to take from ir/elementary.py
    needs_branch_before_loop: bool = False  # a test for idle work-items, even if there are none
    group_stack_bytes: int | None = None  # if a work-group's private variables share one stack

    @property
    def mma_local_bytes(self) -> int:
        """The local memory that a kernel for the matrix unit may take."""
        return self.local_bytes + self.unreported_local_bytes

    def with_plain_accesses(self) -> Target:
        """The same device, with every access spelt as a[i], vloadN or vstoreN."""
        return replace(
            self, casts_for_wide_access=False, casts_at_any_address=False, adds_to_pointers=False
        )
