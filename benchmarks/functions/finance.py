"""Option pricing and risk."""

import math

import numpy as np

from benchmarks.functions.cases import looped, whole


def _normal_cdf(d):
    """Abramowitz and Stegun's 26.2.17."""
    k = 1.0 / (1.0 + 0.2316419 * np.abs(d))
    series = k * (
        0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429)))
    )
    tail = np.exp(-0.5 * d * d) / math.sqrt(2 * math.pi) * series
    return np.where(d > 0, 1.0 - tail, tail)


def _options(rng, n):
    return rng.uniform(10, 50, n), rng.uniform(10, 50, n), rng.uniform(0.25, 2, n), 0.03, 0.2


@whole(_options, (45,), (1_500_000,))
def black_scholes(S, K, T, r, sigma):
    d1 = (np.log(S / K) + (r + 0.5 * sigma**2) * T) / (sigma * np.sqrt(T))
    d2 = d1 - sigma * np.sqrt(T)
    discounted = K * np.exp(-r * T)
    call = S * _normal_cdf(d1) - discounted * _normal_cdf(d2)
    return call, call - S + discounted


@looped(
    lambda rng, n, levels: (100.0, rng.uniform(80, 120, n), 1.0, 0.05, 0.2, levels),
    (7, 4),
    (25_000, 50),
)
def binomial_tree(S0, strikes, T, r, sigma, N):
    """American puts. The loop walks the tree's levels, each shorter than the last."""
    dt = T / N
    u = math.exp(sigma * math.sqrt(dt))
    p = (math.exp(r * dt) - 1 / u) / (u - 1 / u)
    prices = S0 * u ** np.arange(-N, N + 1, 2)[:, None]
    values = np.maximum(strikes - prices, 0)
    for _ in range(N):
        prices = prices[:-1] * u
        values = math.exp(-r * dt) * (p * values[1:] + (1 - p) * values[:-1])
        values = np.maximum(values, strikes - prices)
    return values[0]


@whole(
    lambda rng, *shape: (rng.standard_normal(shape), 100.0, 95.0, 0.05, 0.2),
    (31, 12),
    (30_000, 252),
)
def monte_carlo(normals, S0, K, r, sigma, T=1.0, barrier=130.0):
    """An Asian call that is knocked out at a barrier: its price, and that price's error."""
    paths, steps = normals.shape
    dt = T / steps
    S = S0 * np.exp(np.cumsum((r - sigma**2 / 2) * dt + sigma * np.sqrt(dt) * normals, axis=1))
    payoff = np.exp(-r * T) * np.maximum(S.mean(axis=1) - K, 0) * np.all(barrier > S, axis=1)
    return payoff.mean(), payoff.std() / np.sqrt(paths)


@whole(lambda rng, *shape: (0.05 * rng.standard_normal(shape),), (19, 6), (2500, 2000))
def drawdown(returns):
    wealth = np.cumprod(1 + returns, axis=0)
    peak = np.maximum.accumulate(wealth, axis=0)
    loss = 1 - wealth / peak
    return loss.max(axis=0), loss.argmax(axis=0)
