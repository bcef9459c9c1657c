"""Why clfuse does not take one of NumPy's functions or methods, by its name."""

ELSEWHERE = "Do that step in NumPy, before or after the call"

# Each cause with its remedy, and the names or whole modules that it holds for.
_CAUSES = {
    ("it sorts, and no kernel of clfuse does", ELSEWHERE): """
        sort argsort lexsort partition argpartition sort_complex median nanmedian percentile
        nanpercentile quantile nanquantile""",
    (
        "the shape of its result depends on the values",
        "Keep the shape with np.where(mask, a, b), or do that step in NumPy",
    ): """
        nonzero flatnonzero argwhere extract compress trim_zeros unique unique_all unique_counts
        unique_inverse unique_values intersect1d union1d setdiff1d setxor1d bincount""",
    ("the values decide which cell each term goes to, so work-items would race", ELSEWHERE): """
        histogram histogram2d histogramdd at""",
    ("it factorises a matrix, in steps that depend on its values", ELSEWHERE): """
        linalg.solve linalg.inv linalg.pinv linalg.lstsq linalg.det linalg.slogdet linalg.cholesky
        linalg.qr linalg.svd linalg.svdvals linalg.eig linalg.eigh linalg.eigvals linalg.eigvalsh
        linalg.cond linalg.matrix_rank linalg.tensorsolve linalg.tensorinv polyfit roots""",
    ("it works in complex numbers, and kernels hold only real ones", ELSEWHERE): """
        fft lib.scimath""",
    ("it is for dates and times, which kernels do not hold", ELSEWHERE): "isnat",
}
_BY_NAME = {name: cause for cause, names in _CAUSES.items() for name in names.split()}


def why_not(name: str) -> tuple[str, str]:
    """The cause and the remedy, for a name such as "sort" or "linalg.solve"."""
    unlisted = ("it is not among the operators in docs/operators.md", ELSEWHERE)
    return _BY_NAME.get(name) or _BY_NAME.get(name.rpartition(".")[0], unlisted)
