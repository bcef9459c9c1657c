"""Statistics, clustering and time series."""

import numpy as np

from benchmarks.functions.cases import looped, whole


def _table(rng, rows, columns):
    return (rng.standard_normal((rows, columns)) + rng.random(columns),)


@looped(_table, (15, 3), (60_000, 50))
def covariance(data):
    n, m = data.shape
    data -= np.mean(data, axis=0)
    cov = np.zeros((m, m), dtype=data.dtype)
    for i in range(m):
        cov[i:, i] = cov[i, i:] = data[:, i] @ data[:, i:] / (n - 1.0)
    return cov


@whole(_table, (23, 6), (30_000, 250))
def correlation(data):
    std = data.std(axis=0)
    std[std <= 0.1] = 1.0
    z = (data - data.mean(axis=0)) / std
    corr = z.T @ z / len(data)
    np.fill_diagonal(corr, 1.0)
    return corr


@whole(
    lambda rng, n, d, k, steps: (rng.random((n, d)), k, steps), (43, 3, 4, 2), (40_000, 8, 10, 5)
)
def kmeans(points, k, iterations):
    centroids = points[:k].copy()
    for _ in range(iterations):
        distances = np.linalg.norm(points[:, np.newaxis] - centroids, axis=2)
        labels = np.argmin(distances, axis=1)
        members = labels[:, None] == np.arange(k)
        centroids = (members.T @ points) / np.maximum(members.sum(axis=0), 1)[:, None]
    return centroids, labels


def _neighbours(rng, n, queries, d):
    return (
        rng.random((n, d), np.float32),
        rng.integers(0, 10, n),
        rng.random((queries, d), np.float32),
    )


@whole(_neighbours, (29, 11, 5), (8000, 2000, 16))
def nearest_neighbour(X_train, y_train, X):
    d2 = np.einsum("ij,ij->i", X, X)[:, None] - 2 * X @ X_train.T + np.sum(X_train**2, axis=1)
    return y_train[d2.argmin(axis=1)]


@whole(lambda rng, n, m: (rng.standard_normal(n), m, 0.3), (33, 18), (10_000, 800))
def kernel_density(samples, points, bandwidth):
    grid = np.linspace(-4, 4, points)
    z = (grid[:, None] - samples[None, :]) / bandwidth
    return np.exp(-0.5 * z**2).mean(axis=1) / (bandwidth * np.sqrt(2 * np.pi))


def _readings(rng, days, stations):
    x = rng.standard_normal((days, stations)) + 3
    x[rng.random(x.shape) < 0.1] = np.nan
    return (x,)


@whole(_readings, (21, 10), (3000, 2000))
def clean_readings(x, limit=1.5):
    """Fill the gaps with each station's mean, and clip the outliers."""
    missing = ~np.isfinite(x)
    x[missing] = 0
    mean = x.sum(axis=0) / np.count_nonzero(~missing, axis=0)
    np.copyto(x, mean, where=missing)
    spread = limit * x.std(axis=0, ddof=1)
    outliers = np.abs(x - mean) > spread
    np.clip(x, mean - spread, mean + spread, out=x)
    return {"missing": missing.sum(), "suspect": outliers.any(axis=1)}


@looped(_table, (6, 13), (1000, 20_000))
def exponential_smoothing(series, alpha=0.3):
    smooth = np.empty_like(series)
    smooth[0] = series[0]
    for t in range(1, len(series)):
        smooth[t] = alpha * series[t] + (1 - alpha) * smooth[t - 1]
    return smooth
