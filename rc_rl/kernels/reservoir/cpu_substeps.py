"""One period of any loop in Numba, 16 nodes at a time, with a SIMD lane for each.

Within one delay, f depends on known history only. And the filters are linear, so each node's can
start from 0, and get what the node before left them afterwards.

A block is turned into *lanes*, [sub-step, node], and back into a *line*, in the order of time.
"""

from typing import Any

import numpy as np
from numba import njit

from rc_rl.kernels.lanes import WIDTH, load, prefetch, splat, store
from rc_rl.kernels.random.cpu import normal_pair
from rc_rl.kernels.reservoir import OWN_NOISE_KEY, SEPARATION
from rc_rl.kernels.reservoir.cpu_nodes import evaluate
from rc_rl.kernels.simd import UNCOUNTED, f32
from rc_rl.kernels.squares import transpose


@njit(inline="always")
def room(substeps: int) -> int:
    """For each row of the scratch."""
    return WIDTH * (substeps + WIDTH)


@njit(**UNCOUNTED)
def period(
    phase: np.ndarray,
    coefficients: np.ndarray,
    table: np.ndarray,
    substeps: int,
    key: int,
    elapsed: int,
    loop: Any,
    scratch: np.ndarray,
) -> None:
    ring, filters, states = loop
    kappa, two_phi, _, low_rate, _, high_rate, _, low_noise = coefficients[4:12]
    line, x, shared, own, ends = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    low_left, high_left = _powers(1.0 - low_rate, 1.0 - high_rate, substeps, scratch[5])
    level, most = coefficients[16], min(WIDTH, (len(ring) - 1) // substeps)
    low, high, slot = filters[0] - level, filters[1] - level, elapsed % len(ring)
    has_own_noise = low_noise > 0 and high_rate * SEPARATION > low_rate
    for first in range(0, len(states), most):
        nodes = min(most, len(states) - first)
        count, now = nodes * substeps, elapsed + first * substeps
        if low_noise > 0:
            _into_lanes(_normals(key, now, count, line), substeps, substeps, shared)
        if has_own_noise:
            _into_lanes(_normals(key ^ OWN_NOISE_KEY, now, count, line), substeps, substeps, own)

        before_the_end = min(count + 1, len(ring) - slot)
        if slot + room(substeps) <= len(ring):
            _into_lanes(ring[slot:], substeps, substeps + 1, x)
        else:
            _copy(ring[slot:], before_the_end, line)
            _copy(ring, count + 1 - before_the_end, line[before_the_end:])
            line[count + 1 : WIDTH * (substeps + 1)] = 0
            _into_lanes(line, substeps, substeps + 1, x)
        levels = load(phase, first)
        for j in range(0, (substeps + 1) * WIDTH, WIDTH):
            prefetch(ring, slot + count + j)  # for the next block
            store(x, j, kappa * load(x, j) + levels)
        evaluate(x[: (substeps + 1) * WIDTH], two_phi, table, line)

        _filter(coefficients, substeps, x, shared, own, has_own_noise, ends)
        for node in range(nodes):  # each lane's last values give way to its first ones
            low, ends[node] = low_left * low + ends[node], low
            high, ends[WIDTH + node] = high_left * high + ends[WIDTH + node], high
        lows, highs, powers = load(ends, 0), load(ends, WIDTH), scratch[5]
        for j in range(substeps):
            fresh = load(x, j * WIDTH)
            store(x, j * WIDTH, fresh + powers[2 * j] * lows - powers[2 * j + 1] * highs)

        _copy(x[(substeps - 1) * WIDTH :], nodes, states[first:])
        for j in range((substeps - 1) // WIDTH * WIDTH, -1, -WIDTH):  # the last square overhangs
            transpose(x, j * WIDTH, WIDTH, line, j, substeps)
        before_the_end = min(count, before_the_end)
        _copy(line, before_the_end, ring[slot:])
        _copy(line[before_the_end:], count - before_the_end, ring)
        slot = slot + count if slot + count < len(ring) else slot + count - len(ring)
    filters[0], filters[1] = low + level, high + level


@njit(inline="always")
def _powers(low_keep: float, high_keep: float, substeps: int, powers: np.ndarray) -> Any:
    """What is left of the two filters' values after each sub-step, in pairs; and after the last."""
    low, high = 1.0, 1.0
    for j in range(substeps):
        low, high = low * low_keep, high * high_keep
        low = low if low > 1e-20 else 0.0  # subnormal numbers are slow
        powers[2 * j], powers[2 * j + 1] = low, high
    return low, high


@njit(**UNCOUNTED)
def _filter(
    coefficients: np.ndarray,
    substeps: int,
    x: np.ndarray,
    shared: np.ndarray,
    own: np.ndarray,
    has_own_noise: bool,
    ends: np.ndarray,
) -> None:
    """Turn G into low − high, both from 0. Their last values go to `ends`."""
    gain, low_rate, low_slope, high_rate, high_slope = coefficients[6:11]
    low_noise, shared_noise, high_noise = coefficients[11:14]
    low_start, low_end = gain * low_slope, gain * (low_rate - low_slope)
    high_start, high_end = gain * high_slope, gain * (high_rate - high_slope)
    low_keep, high_keep = f32(1) - low_rate, f32(1) - high_rate
    low = high = splat(f32(0))
    for j in range(0, substeps * WIDTH, WIDTH):
        end = load(x, j + WIDTH)
        start = load(x, j) if low_slope else end  # where f is held, the start may have no value
        low_push, high_push = low_end * end + low_start * start, high_end * end + high_start * start
        if low_noise > 0:
            low_push = low_push + low_noise * load(shared, j)
            high_push = high_push + shared_noise * load(shared, j)
        if has_own_noise:
            high_push = high_push + high_noise * load(own, j)
        low, high = low_keep * low + low_push, high_keep * high + high_push
        store(x, j, low - high)
    store(ends, 0, low)
    store(ends, WIDTH, high)


@njit(inline="always")
def _into_lanes(line: np.ndarray, substeps: int, rows: int, lanes: np.ndarray) -> None:
    for j in range(0, rows, WIDTH):
        transpose(line, j, substeps, lanes, j * WIDTH, WIDTH)


@njit(inline="always")
def _copy(source: np.ndarray, count: int, target: np.ndarray) -> None:
    if count < WIDTH:
        for j in range(count):
            target[j] = source[j]
    else:
        for j in range(0, count - WIDTH, WIDTH):
            store(target, j, load(source, j))
        store(target, count - WIDTH, load(source, count - WIDTH))


@njit(inline="always")
def _normals(key: int, now: int, count: int, scratch: np.ndarray) -> np.ndarray:
    """For the sub-steps from `now` on. Each pair serves two."""
    pairs = (count + now % 2 + 1) // 2
    for pair in range(pairs + -pairs % WIDTH):
        scratch[2 * pair], scratch[2 * pair + 1] = normal_pair(key, now // 2 + pair)
    return scratch[now % 2 :]
