"""Finite differences, stepped in time."""

import numpy as np

from benchmarks.functions.cases import looped, whole


def _two_grids(rng, steps, *shape):
    return steps, rng.random(shape), rng.random(shape)


@whole(_two_grids, (4, 37), (100, 400_000))
def jacobi_1d(steps, a, b):
    for _ in range(steps):
        b[1:-1] = (a[:-2] + a[1:-1] + a[2:]) / 3
        a[1:-1] = (b[:-2] + b[1:-1] + b[2:]) / 3


@whole(_two_grids, (3, 13, 19), (25, 700, 700))
def jacobi_2d(steps, A, B):
    for _ in range(steps):
        B[1:-1, 1:-1] = 0.2 * (
            A[1:-1, 1:-1] + A[1:-1, :-2] + A[1:-1, 2:] + A[2:, 1:-1] + A[:-2, 1:-1]
        )
        A[1:-1, 1:-1] = 0.2 * (
            B[1:-1, 1:-1] + B[1:-1, :-2] + B[1:-1, 2:] + B[2:, 1:-1] + B[:-2, 1:-1]
        )


@whole(lambda rng, steps, *shape: (rng.random(shape), 0.1, steps), (3, 11, 18), (40, 600, 600))
def laplace(u, h, iterations):
    """In place, and with the size of the last step."""
    h2 = h * h
    for _ in range(iterations):
        old = u.copy()
        u[1:-1, 1:-1] = ((u[2:, 1:-1] + u[:-2, 1:-1]) * h2 + (u[1:-1, 2:] + u[1:-1, :-2]) * h2) / (
            4 * h2
        )
    change = (u - old).ravel()
    return np.sqrt(np.dot(change, change))


@whole(lambda rng, steps, *shape: (rng.random(shape), 0.1, steps), (3, 6, 7, 11), (20, 80, 80, 80))
def heat_3d(T, alpha, nsteps):
    inner = (slice(1, -1),) * 3
    for _ in range(nsteps):
        T[inner] += alpha * (
            (T[2:, 1:-1, 1:-1] - 2 * T[inner] + T[:-2, 1:-1, 1:-1])
            + (T[1:-1, 2:, 1:-1] - 2 * T[inner] + T[1:-1, :-2, 1:-1])
            + (T[1:-1, 1:-1, 2:] - 2 * T[inner] + T[1:-1, 1:-1, :-2])
        )
    return T


def _fields(rng, steps, *shape):
    return *rng.random((3, *shape)), np.sin(0.3 * np.arange(steps))


@whole(_fields, (3, 10, 19), (30, 500, 600))
def fdtd_2d(ex, ey, hz, source):
    for t in range(len(source)):
        ey[0, :] = source[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


def _medium(rng, steps, *shape):
    return rng.uniform(1500, 3000, shape).astype(np.float32), 1e-3, 10.0, steps


@whole(_medium, (5, 12, 17), (60, 700, 700))
def wave_2d(velocity, dt, dx, nt):
    """A Ricker wavelet in the middle, and a row of receivers."""
    nz, nx = velocity.shape
    previous, current, following = (np.zeros((nz, nx), dtype=np.float32) for _ in range(3))
    seismogram = np.empty((nt, nx), dtype=np.float32)
    courant2 = (velocity * dt / dx) ** 2
    for it in range(nt):
        lap = (
            current[:-2, 1:-1]
            + current[2:, 1:-1]
            + current[1:-1, :-2]
            + current[1:-1, 2:]
            - 4 * current[1:-1, 1:-1]
        )
        following[1:-1, 1:-1] = (
            2 * current[1:-1, 1:-1] - previous[1:-1, 1:-1] + courant2[1:-1, 1:-1] * lap
        )
        arg = (np.pi * 25 * (it * dt - 0.02)) ** 2
        following[nz // 2, nx // 2] += (1 - 2 * arg) * np.exp(-arg)
        previous, current, following = current, following, previous
        seismogram[it] = current[nz // 2 - 1]
    return current, seismogram


def _haloed(rng, i, j, k):
    return rng.random((i + 4, j + 4, k)), np.zeros((i, j, k)), 0.1 * rng.random((i, j, k))


@whole(_haloed, (5, 6, 9), (192, 192, 80))
def horizontal_diffusion(phi, out, coeff):
    """Fourth order, with limited fluxes, as in weather models."""
    lap = 4.0 * phi[1:-1, 1:-1] - (phi[2:, 1:-1] + phi[:-2, 1:-1] + phi[1:-1, 2:] + phi[1:-1, :-2])
    flux_x = lap[1:, 1:-1] - lap[:-1, 1:-1]
    flux_x = np.where(flux_x * (phi[2:-1, 2:-2] - phi[1:-2, 2:-2]) > 0, 0, flux_x)
    flux_y = lap[1:-1, 1:] - lap[1:-1, :-1]
    flux_y[flux_y * (phi[2:-2, 2:-1] - phi[2:-2, 1:-2]) > 0] = 0
    out[...] = phi[2:-2, 2:-2] - coeff * (flux_x[1:] - flux_x[:-1] + flux_y[:, 1:] - flux_y[:, :-1])


def _columns(rng, i, j, k):
    return rng.random((i, j, k)), rng.random((i + 1, j, k)), rng.random((i, j, k)), 0.15


@looped(_columns, (4, 7, 6), (160, 160, 60))
def vertical_advection(u, w, tendency, dt):
    """Implicit, so each column has a tridiagonal system: one sweep down, and one up."""
    ni, nj, nk = u.shape
    c = np.ndarray((ni, nj, nk), dtype=u.dtype)
    d = np.ndarray((ni, nj, nk), dtype=u.dtype)
    for k in range(nk):
        below = -0.25 * (w[1:, :, k] + w[:-1, :, k]) if k > 0 else 0.0
        above = 0.25 * (w[1:, :, k + 1] + w[:-1, :, k + 1]) if k < nk - 1 else 0.0
        diagonal = 1 / dt - below - above
        rhs = u[:, :, k] / dt + tendency[:, :, k]
        if k > 0:
            diagonal = diagonal - c[:, :, k - 1] * below
            rhs -= d[:, :, k - 1] * below
        c[:, :, k] = above / diagonal
        d[:, :, k] = rhs / diagonal
    new = d[:, :, -1]
    tendency[:, :, -1] = (new - u[:, :, -1]) / dt
    for k in range(nk - 2, -1, -1):
        new = d[:, :, k] - c[:, :, k] * new
        tendency[:, :, k] = (new - u[:, :, k]) / dt


def _half_step(u, v, p, q, r):
    n = u.shape[0]
    v[0, 1:-1] = v[-1, 1:-1] = 1.0
    p[1:-1, 0] = 0.0
    q[1:-1, 0] = v[0, 1:-1]
    for j in range(1, n - 1):
        pivot = 1 + 2 * r - r * p[1:-1, j - 1]
        p[1:-1, j] = r / pivot
        q[1:-1, j] = (
            r * u[j, :-2] + (1 - 2 * r) * u[j, 1:-1] + r * u[j, 2:] + r * q[1:-1, j - 1]
        ) / pivot
    for j in reversed(range(1, n - 1)):
        v[j, 1:-1] = p[1:-1, j] * v[j + 1, 1:-1] + q[1:-1, j]


@looped(lambda rng, steps, n: (rng.random((n, n)), 0.4, steps), (1, 6), (1, 800))
def adi(u, r, steps):
    """Alternating directions: the second half step is the first, transposed."""
    v, p, q = u.copy(), np.empty_like(u), np.empty_like(u)
    for _ in range(steps):
        _half_step(u, v, p, q, r)
        _half_step(v.T, u.T, p, q, r)


@whole(
    lambda rng, steps, *shape: (*rng.random((2, *shape)), 1.5, steps), (2, 10, 14), (20, 800, 800)
)
def red_black_sor(phi, rho, omega, sweeps):
    ny, nx = phi.shape
    for _ in range(sweeps):
        for i, j in (1, 1), (2, 2), (1, 2), (2, 1):
            centre = phi[i : ny - 1 : 2, j : nx - 1 : 2]
            around = (
                phi[i - 1 : ny - 2 : 2, j : nx - 1 : 2]
                + phi[i + 1 : ny : 2, j : nx - 1 : 2]
                + phi[i : ny - 1 : 2, j - 1 : nx - 2 : 2]
                + phi[i : ny - 1 : 2, j + 1 : nx : 2]
            )
            centre += omega * (0.25 * (around - rho[i : ny - 1 : 2, j : nx - 1 : 2]) - centre)
