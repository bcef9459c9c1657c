"""Linear algebra and dynamic programming, often a row at a time."""

import numpy as np

from benchmarks.functions.cases import looped, whole


def _gemver(rng, n):
    return 1.5, 1.2, rng.random((n, n)), *(rng.random(n) for _ in range(8))


@whole(_gemver, (19,), (2500,))
def gemver(alpha, beta, A, u1, v1, u2, v2, w, x, y, z):
    A += np.outer(u1, v1) + np.outer(u2, v2)
    x += beta * y @ A + z
    w += alpha * A @ x


@whole(lambda rng, m, n: (rng.random((m, n)), rng.random(n)), (13, 21), (9000, 9000))
def atax(A, x):
    return A.T @ (A @ x)


def _gemm(rng, m, n, k):
    return 1.5, 1.2, rng.random((m, n)), rng.random((m, k)), rng.random((k, n))


@whole(_gemm, (9, 14, 11), (1300, 1400, 1500))
def gemm(alpha, beta, C, A, B):
    C[:] = alpha * A @ B + beta * C


@whole(lambda rng, r, q, p: (rng.random((r, q, p)), rng.random((p, p))), (3, 5, 7), (150, 160, 128))
def doitgen(A, C4):
    nr, nq, n = A.shape
    A[:] = np.reshape(np.reshape(A, (nr, nq, 1, n)) @ C4, (nr, nq, n))


def _positive_definite(rng, n):
    a = rng.random((n, n))
    return (a + a.T) / 2 + n * np.eye(n)


@whole(
    lambda rng, n, steps: (_positive_definite(rng, n), rng.random(n), steps), (17, 2), (3500, 20)
)
def conjugate_gradient(A, b, iterations):
    x = np.zeros_like(b)
    r = b.copy()
    p = r.copy()
    rs = r.dot(r)
    for _ in range(iterations):
        Ap = A.dot(p)
        alpha = rs / p.dot(Ap)
        x += alpha * p
        r -= alpha * Ap
        rs, before = r.dot(r), rs
        p = r + (rs / before) * p
    return x


@looped(lambda rng, n, m: (1.5, 1.2, rng.random((n, n)), rng.random((n, m))), (3, 3), (50, 600))
def syrk(alpha, beta, C, A):
    for i in range(A.shape[0]):
        C[i, : i + 1] *= beta
        for k in range(A.shape[1]):
            C[i, : i + 1] += alpha * A[i, k] * A[: i + 1, k]


@looped(lambda rng, m, n: (1.5, rng.random((m, m)), rng.random((m, n))), (4, 9), (60, 120_000))
def trmm(alpha, A, B):
    for i in range(B.shape[0]):
        B[i, :] += np.dot(A[i + 1 :, i], B[i + 1 :, :])
    B *= alpha


def _triangular(rng, n, m):
    return np.tril(_positive_definite(rng, n)), rng.random((n, m))


@looped(_triangular, (4, 5), (60, 150_000))
def forward_substitution(L, b):
    x = np.zeros_like(b)
    for i in range(len(b)):
        x[i] = (b[i] - L[i, :i] @ x[:i]) / L[i, i]
    return x


@looped(lambda rng, n: (_positive_definite(rng, n),), (3,), (1200,))
def cholesky(A):
    for j in range(A.shape[0]):
        A[j, j] = np.sqrt(A[j, j] - np.dot(A[j, :j], A[j, :j]))
        A[j + 1 :, j] = (A[j + 1 :, j] - A[j + 1 :, :j] @ A[j, :j]) / A[j, j]
    return np.tril(A)


@looped(lambda rng, m, n: (rng.standard_normal((m, n)),), (11, 4), (20_000, 40))
def gram_schmidt(A):
    n = A.shape[1]
    Q = np.zeros_like(A)
    R = np.zeros((n, n), dtype=A.dtype)
    for k in range(n):
        R[k, k] = np.linalg.norm(A[:, k])
        Q[:, k] = A[:, k] / R[k, k]
        for j in range(k + 1, n):
            R[k, j] = np.dot(Q[:, k], A[:, j])
            A[:, j] -= Q[:, k] * R[k, j]
    return Q, R


@looped(lambda rng, n: (rng.integers(1, 999, (n, n), np.int32),), (9,), (500,))
def floyd_warshall(path):
    for k in range(path.shape[0]):
        path[:] = np.minimum(path, np.add.outer(path[:, k], path[k, :]))


def _items(rng, n, capacity):
    return rng.integers(1, capacity // 2, n).tolist(), rng.integers(1, 100, n), capacity


@looped(_items, (4, 20), (50, 1_000_000))
def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1, dtype=int)
    for weight, value in zip(weights, values, strict=True):
        best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
    return best[-1]
