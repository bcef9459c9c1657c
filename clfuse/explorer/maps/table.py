"""The table of maps, in the order of their buttons."""

from clfuse.explorer.maps import accesses, error, owners, predicted

MAPS = {
    kind.name: kind
    for kind in (
        predicted.WORK_ITEMS,
        predicted.REGIONS,
        predicted.COMPUTE_COUNTS,
        owners.OWNERS,
        accesses.ACCESSES,
        error.ERROR,
    )
}
