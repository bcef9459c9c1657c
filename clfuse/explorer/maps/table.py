"""The table of maps, in the order of their buttons."""

from clfuse.explorer.maps import (
    accesses,
    banks,
    coalescing,
    divergence,
    error,
    fragments,
    owners,
    predicted,
    races,
)

MAPS = {
    kind.name: kind
    for kind in (
        predicted.WORK_ITEMS,
        predicted.REGIONS,
        predicted.COMPUTE_COUNTS,
        owners.OWNERS,
        accesses.ACCESSES,
        error.ERROR,
        races.RACES,
        banks.BANKS,
        divergence.DIVERGENCE,
        coalescing.COALESCING,
        fragments.FRAGMENTS,
    )
}
