"""Particles, patterns and lattices."""

import numpy as np

from benchmarks.functions.cases import whole


def _acceleration(pos, mass, G, softening):
    x, y, z = pos[:, 0:1], pos[:, 1:2], pos[:, 2:3]
    dx, dy, dz = x.T - x, y.T - y, z.T - z
    inv_r3 = dx**2 + dy**2 + dz**2 + softening**2
    inv_r3[inv_r3 > 0] = inv_r3[inv_r3 > 0] ** (-1.5)
    return np.hstack([G * (d * inv_r3) @ mass for d in (dx, dy, dz)])


def _bodies(rng, n, steps):
    return (
        rng.standard_normal((n, 3)),
        rng.standard_normal((n, 3)),
        rng.random((n, 1)) / n,
        0.01,
        steps,
    )


@whole(_bodies, (13, 2), (800, 5))
def nbody(pos, vel, mass, dt, steps, G=1.0, softening=0.1):
    energy = np.zeros(steps)
    acc = _acceleration(pos, mass, G, softening)
    for i in range(steps):
        vel += acc * dt / 2
        pos += vel * dt
        acc = _acceleration(pos, mass, G, softening)
        vel += acc * dt / 2
        energy[i] = 0.5 * np.sum(mass * vel**2)
    return energy


def _crystal(rng, side):
    sites = np.indices((side,) * 3).reshape(3, -1).T
    return 1.2 * sites + 0.1 * rng.random(sites.shape), 1.2 * side


@whole(_crystal, (3,), (10,))
def lennard_jones(r, box, cutoff=2.5):
    d = r[:, None, :] - r[None, :, :]
    d -= box * np.round(d / box)
    r2 = np.sum(d * d, axis=-1) + np.eye(len(r)) * 1e9
    inv6 = np.where(r2 < cutoff**2, 1 / r2**3, 0.0)
    forces = np.einsum("ij,ijk->ik", 24 * (2 * inv6**2 - inv6) / r2, d)
    return forces, np.triu(4 * (inv6**2 - inv6), 1).sum()


@whole(lambda rng, steps, *shape: (rng.random(shape) < 0.4, steps), (3, 11, 18), (30, 1000, 1000))
def game_of_life(board, generations):
    for _ in range(generations):
        neighbours = sum(
            np.roll(board, (i, j), axis=(0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j
        )
        board = (neighbours == 3) | (board & (neighbours == 2))
    return board


def _five_point(Z):
    return Z[:-2, 1:-1] + Z[1:-1, :-2] - 4 * Z[1:-1, 1:-1] + Z[1:-1, 2:] + Z[2:, 1:-1]


@whole(
    lambda rng, steps, *shape: (rng.random(shape), rng.random(shape) / 4, steps),
    (3, 10, 15),
    (50, 400, 400),
)
def gray_scott(U, V, steps, Du=0.16, Dv=0.08, F=0.035, k=0.065):
    u, v = U[1:-1, 1:-1], V[1:-1, 1:-1]
    for _ in range(steps):
        Lu, Lv = _five_point(U), _five_point(V)
        uvv = u * v * v
        u += Du * Lu - uvv + F * (1 - u)
        v += Dv * Lv + uvv - (F + k) * v


@whole(lambda rng, *sizes: sizes, (41, 29, 5), (600, 500, 40))
def mandelbrot(width, height, maxiter):
    cx, cy = np.meshgrid(np.linspace(-2, 0.6, width), np.linspace(-1.1, 1.1, height))
    x, y = np.zeros_like(cx), np.zeros_like(cy)
    count = np.zeros(cx.shape, dtype=np.int32)
    for n in range(maxiter):
        alive = x * x + y * y < 4
        count[alive] = n
        x[alive], y[alive] = (x * x - y * y + cx)[alive], (2 * x * y + cy)[alive]
    return count


def _spins(rng, sweeps, n):
    return rng.choice(np.int8([-1, 1]), (n, n)), rng.random((sweeps, n, n), np.float32), 0.44


@whole(_spins, (2, 10), (6, 700))
def ising(spins, uniforms, beta):
    """Metropolis sweeps, one colour of the checkerboard at a time."""
    i, j = np.indices(spins.shape)
    for draws in uniforms:
        for colour in 0, 1:
            field = (
                np.roll(spins, 1, 0)
                + np.roll(spins, -1, 0)
                + np.roll(spins, 1, 1)
                + np.roll(spins, -1, 1)
            )
            flip = (draws < np.exp(-2 * beta * spins * field)) & ((i + j) % 2 == colour)
            spins[flip] *= -1
    return spins.mean()


@whole(lambda rng, n: tuple(rng.uniform(-1.5, 1.5, (4, n))), (37,), (1_000_000,))
def haversine(lat1, lon1, lat2, lon2):
    a = (
        np.sin((lat2 - lat1) / 2) ** 2
        + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    )
    return 2 * 6371.0 * np.arctan2(np.sqrt(a), np.sqrt(1 - a))
