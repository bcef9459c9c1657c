"""Fluid solvers, with their helpers and boundary conditions."""

import numpy as np

from benchmarks.functions.cases import whole


def _ddx(f, dx):
    return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * dx)


def _ddy(f, dy):
    return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * dy)


def _poisson(p, b, dx, dy, nit):
    for _ in range(nit):
        pn = p.copy()
        p[1:-1, 1:-1] = (
            (pn[1:-1, 2:] + pn[1:-1, :-2]) * dy**2 + (pn[2:, 1:-1] + pn[:-2, 1:-1]) * dx**2
        ) / (2 * (dx**2 + dy**2)) - dx**2 * dy**2 / (2 * (dx**2 + dy**2)) * b[1:-1, 1:-1]
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[:, 0] = p[:, 1]
        p[-1, :] = 0


def _transport(f, u, v, dx, dy, nu):
    c = f[1:-1, 1:-1]
    advection = u[1:-1, 1:-1] * (c - f[1:-1, :-2]) / dx + v[1:-1, 1:-1] * (c - f[:-2, 1:-1]) / dy
    diffusion = (f[1:-1, 2:] - 2 * c + f[1:-1, :-2]) / dx**2 + (
        f[2:, 1:-1] - 2 * c + f[:-2, 1:-1]
    ) / dy**2
    return nu * diffusion - advection


def _flow(rng, nt, nit, ny, nx):
    u, v, p = (0.1 * rng.random((ny, nx)) for _ in range(3))
    dx, dy = 2 / (nx - 1), 2 / (ny - 1)
    return nt, nit, u, v, p, 0.1 * dx * dy, dx, dy, 1.0, 0.1


@whole(_flow, (2, 2, 9, 12), (5, 20, 400, 400))
def cavity_flow(nt, nit, u, v, p, dt, dx, dy, rho, nu):
    b = np.zeros(p.shape)
    for _ in range(nt):
        un, vn = u.copy(), v.copy()
        ux, uy, vx, vy = _ddx(u, dx), _ddy(u, dy), _ddx(v, dx), _ddy(v, dy)
        b[1:-1, 1:-1] = rho * ((ux + vy) / dt - ux**2 - 2 * uy * vx - vy**2)
        _poisson(p, b, dx, dy, nit)
        u[1:-1, 1:-1] += dt * (_transport(un, un, vn, dx, dy, nu) - _ddx(p, dx) / rho)
        v[1:-1, 1:-1] += dt * (_transport(vn, un, vn, dx, dy, nu) - _ddy(p, dy) / rho)
        for f in u, v:
            f[0, :] = 0
            f[:, 0] = 0
            f[:, -1] = 0
        u[-1, :] = 1  # the lid
        v[-1, :] = 0
    return u, v, p


def _periodic(f):
    """With a ghost column on each side."""
    return np.concatenate([f[:, -1:], f, f[:, :1]], axis=1)


@whole(_flow, (2, 2, 8, 11), (5, 20, 400, 400))
def channel_flow(nt, nit, u, v, p, dt, dx, dy, rho, nu, force=1.0):
    for _ in range(nt):
        un, vn = _periodic(u), _periodic(v)
        b = rho * (_ddx(un, dx) + _ddy(vn, dy)) / dt
        for _ in range(nit):
            pn = _periodic(p)
            sides = (pn[1:-1, 2:] + pn[1:-1, :-2]) / dx**2 + (pn[2:, 1:-1] + pn[:-2, 1:-1]) / dy**2
            p[1:-1] = (sides - b) / (2 / dx**2 + 2 / dy**2)
            p[0], p[-1] = p[1], p[-2]
        pn = _periodic(p)
        u[1:-1] += dt * (_transport(un, un, vn, dx, dy, nu) - _ddx(pn, dx) / rho + force)
        v[1:-1] += dt * (_transport(vn, un, vn, dx, dy, nu) - _ddy(pn, dy) / rho)
        u[[0, -1]] = 0
        v[[0, -1]] = 0
    return (np.sum(u) - np.sum(un[:, 1:-1])) / np.sum(u) < 1e-3


CX = np.array([0, 0, 1, 1, 1, 0, -1, -1, -1])
CY = np.array([0, 1, 1, 0, -1, -1, -1, 0, 1])
WEIGHTS = np.array([4 / 9] + [1 / 9, 1 / 36] * 4)
OPPOSITE = [0, 5, 6, 7, 8, 1, 2, 3, 4]


def _cylinder(rng, steps, ny, nx):
    y, x = np.ogrid[:ny, :nx]
    solid = (x - nx / 4) ** 2 + (y - ny / 2) ** 2 < (ny / 4) ** 2
    return WEIGHTS[:, None, None] * (1 + 0.1 * rng.random((9, ny, nx))), solid, 0.6, steps


@whole(_cylinder, (2, 7, 12), (10, 200, 600))
def lattice_boltzmann(f, solid, tau, steps):
    for _ in range(steps):
        rho = f.sum(axis=0)
        ux = np.sum(f * CX[:, None, None], axis=0) / rho
        uy = np.sum(f * CY[:, None, None], axis=0) / rho
        feq = np.zeros(f.shape)
        for i, (cx, cy, w) in enumerate(zip(CX, CY, WEIGHTS, strict=True)):
            cu = 3 * (cx * ux + cy * uy)
            feq[i] = rho * w * (1 + cu + 0.5 * cu**2 - 1.5 * (ux**2 + uy**2))
        out = np.where(solid, f[OPPOSITE], f - (f - feq) / tau)
        for i in range(9):
            f[i] = np.roll(np.roll(out[i], CX[i], axis=1), CY[i], axis=0)
    return rho


def _basin(rng, steps, ny, nx):
    return 0.1 * rng.random((ny, nx)), np.zeros((ny, nx + 1)), np.zeros((ny + 1, nx)), steps


@whole(_basin, (3, 9, 14), (30, 500, 500))
def shallow_water(eta, u, v, steps, g=9.81, depth=10.0, dt=0.02, dx=1.0):
    """On a staggered grid, with upwind heights."""
    for _ in range(steps):
        u[:, 1:-1] -= g * dt / dx * np.diff(eta, axis=1)
        v[1:-1, :] -= g * dt / dx * np.diff(eta, axis=0)
        h = np.pad(eta, 1, mode="edge") + depth
        flux_x = u * np.where(u > 0, h[1:-1, :-1], h[1:-1, 1:])
        flux_y = v * np.where(v > 0, h[:-1, 1:-1], h[1:, 1:-1])
        eta -= dt / dx * (np.diff(flux_x, axis=1) + np.diff(flux_y, axis=0))
    return np.abs(eta).max()


def _minmod(a, b):
    return 0.5 * (np.sign(a) + np.sign(b)) * np.minimum(np.abs(a), np.abs(b))


@whole(lambda rng, steps, n: (rng.random(n), 0.01, steps), (3, 41), (20, 300_000))
def burgers(u, dx, steps):
    """Finite volumes, with a time step that follows the fastest wave."""
    t = 0.0
    for _ in range(steps):
        dt = 0.4 * dx / np.max(np.abs(u))
        slope = _minmod(u - np.roll(u, 1), np.roll(u, -1) - u)
        left, right = u + slope / 2, np.roll(u - slope / 2, -1)
        flux = (left**2 + right**2) / 4 - np.maximum(abs(left), abs(right)) * (right - left) / 2
        u = u - dt / dx * (flux - np.roll(flux, 1))
        t += dt
    return u, t
