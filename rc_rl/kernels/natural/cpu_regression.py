"""The twin of `regression.py` in Numba, for one agent."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from rc_rl.kernels import cholesky
from rc_rl.kernels.accumulate.cpu import accumulate
from rc_rl.kernels.lanes import WIDTH, load, prefetch, store
from rc_rl.kernels.natural import LEAST_VARIANCE, PROBES, RECENT_SHARE, SPARE_DAMPING
from rc_rl.kernels.project.cpu import project
from rc_rl.kernels.random.cpu import below
from rc_rl.kernels.simd import FUSED, REORDERED, UNCOUNTED, aligned_rows, f32
from rc_rl.kernels.squares import add_products

BLOCK = 256  # rows, of which two strips of 16 columns stay in the L1 cache


class Regression(NamedTuple):
    centred: np.ndarray  # [n, P]
    mean: np.ndarray
    played: int
    constant: int
    variance: np.ndarray


@njit(**FUSED)
def centre(x: np.ndarray, played: np.ndarray, constant: int, statistics: Any) -> Regression:
    """Centre the rows `x`, and add them to the `statistics`."""
    (updates, overall_mean, overall, recent), size = statistics, x.shape[1]
    mean, products = aligned_rows(1, size)[0], aligned_rows(size, size)
    strips = aligned_rows(size, BLOCK + 1).reshape(-1, BLOCK + 1, WIDTH)
    count = _average(x, played, mean)
    products[:] = 0
    for first in range(0, len(x), BLOCK):
        _add_block(x[first : first + BLOCK], played[first:], mean, strips, products)

    share, drift, variance = 1 / updates, np.empty(size), np.empty(size)
    recent_share = RECENT_SHARE if updates > 1 else 1.0
    for i in range(size):
        drift[i] = mean[i] - overall_mean[i]
        overall_mean[i] += share * drift[i]
        for j in range(i + 1):
            newest = products[i, j] * (1 / count)
            overall[i, j] += share * (newest + (1 - share) * drift[i] * drift[j] - overall[i, j])
            recent[i, j] += recent_share * (newest - recent[i, j])
        least = LEAST_VARIANCE * overall_mean[i] ** 2 + 1e-30
        variance[i] = max(overall[i, i], recent[i, i]) + least
    return Regression(x, mean, count, constant, variance)


@njit(**UNCOUNTED)
def _average(x: np.ndarray, played: np.ndarray, mean: np.ndarray) -> int:
    """Returns how many rows count, or 1."""
    mean[:], count = 0, 0
    for j in range(len(x)):
        if played[j]:
            count += 1
            for i in range(0, len(mean), WIDTH):
                prefetch(x[j], 4 * len(mean) + i)
                store(mean, i, load(mean, i) + load(x[j], i))
    for i in range(len(mean)):
        mean[i] /= f32(max(count, 1))
    return max(count, 1)


@njit(**UNCOUNTED)
def _add_block(
    x: np.ndarray, played: np.ndarray, mean: np.ndarray, strips: np.ndarray, products: np.ndarray
) -> None:
    """Centre the rows `x`, and add their products to the squares of the lower triangle."""
    size = len(mean)
    for j in range(len(x)):
        for i in range(0, size, WIDTH):
            centred = (load(x[j], i) - load(mean, i)) * played[j]
            store(x[j], i, centred)
            store(strips[i // WIDTH, j], 0, centred)
    for row in range(len(strips)):
        for column in range(row + 1):
            at = (row * size + column) * WIDTH
            add_products(products, at, size, strips[row], strips[column], len(x))


@njit(**FUSED)
def factor(x: Regression, covariance: np.ndarray, damping: float) -> np.ndarray:
    size = len(covariance)
    upper = aligned_rows(size, 2 * size).view(np.float64)
    if not cholesky.factor(covariance, damping, x.variance, upper):
        cholesky.factor(covariance, damping + SPARE_DAMPING * size, x.variance, upper)
    return upper


@njit(**REORDERED)
def level_of(x: Regression, weights: np.ndarray) -> float:
    """The output at the mean."""
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * x.mean[i]
    return total


@njit(**FUSED)
def weights_for(x: Regression, upper: np.ndarray, sums: np.ndarray, total: float) -> np.ndarray:
    """The fit to targets y, from Σ y · x and Σ y."""
    weights = np.empty(len(sums))
    for i in range(len(sums)):
        weights[i] = sums[i] / x.played
    cholesky.solve(upper, weights)
    weights[x.constant] += total / x.played - level_of(x, weights)
    return weights


@njit(**REORDERED)
def fit(x: Regression, upper: np.ndarray, targets: np.ndarray) -> np.ndarray:
    sums = aligned_rows(len(targets), len(upper))
    accumulate(x.centred, targets, sums)
    weights = np.empty(sums.shape)
    for k in range(len(targets)):
        total = 0.0
        for j in range(targets.shape[1]):
            total += targets[k, j]
        for i, weight in enumerate(weights_for(x, upper, sums[k], total)):
            weights[k, i] = weight
    return weights


@njit(**FUSED)
def outputs(x: Regression, weights: np.ndarray) -> np.ndarray:
    rounded = aligned_rows(len(weights), weights.shape[1])
    for k, i in np.ndindex(weights.shape):
        rounded[k, i] = weights[k, i]
    found = np.empty((len(weights), len(x.centred)), f32)
    project(x.centred, rounded, found)
    for k in range(len(found)):
        level = level_of(x, weights[k])
        for j in range(found.shape[1]):
            found[k, j] += level
    return found


@njit(**FUSED)
def rarity(x: Regression, upper: np.ndarray, key: int, statistics: Any) -> np.ndarray:
    """Each probe has a SIMD lane."""
    assert PROBES == WIDTH
    (updates, overall_mean, _, _), size = statistics, len(upper)
    directions, rounded, levels = (
        np.empty((size, WIDTH)),
        aligned_rows(size, WIDTH),
        np.zeros(WIDTH),
    )
    for i in range(size - 1, -1, -1):
        for k in range(WIDTH):
            directions[i, k] = 1 - 2 * below(key, (updates * size + i) * WIDTH + k, 2)
        total = load(directions, i * WIDTH)
        for j in range(i + 1, size):
            total = total - upper[i, j] * load(directions, j * WIDTH)
        store(directions, i * WIDTH, total * (1 / upper[i, i]))
        for k in range(WIDTH):
            rounded[i, k] = directions[i, k]
            levels[k] += directions[i, k] * (x.mean[i] - overall_mean[i])

    along, found = aligned_rows(WIDTH, WIDTH), np.zeros(len(x.centred))
    for first in range(0, len(found), WIDTH):
        along[:] = 0
        add_products(along, 0, WIDTH, x.centred[first : first + WIDTH].T, rounded, size)
        for j in range(WIDTH):
            squares = 0.0
            for k in range(WIDTH):
                squares += (along[j, k] + levels[k]) ** 2
            found[first + j] = np.sqrt(squares)
    return found
