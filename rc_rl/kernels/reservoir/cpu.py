"""The reservoir step in Numba. Each of 16 SIMD lanes takes one of 16 nodes in a row.

A period goes in blocks that need only known history. `_evaluate` finds a block's f and `_draw` its
noise. `_multiply` applies the matrix to those sources, and `_filter` runs the two filters.
"""

from typing import Any

import numpy as np

from rc_rl.kernels.lanes import (
    WIDTH,
    lane,
    load,
    load_some,
    repeat,
    shifted,
    splat,
    store,
    store_some,
    to_single,
)
from rc_rl.kernels.random.cpu import normal_pairs
from rc_rl.kernels.reservoir import COLUMN, FILTERS, PAIR_SPACING
from rc_rl.kernels.reservoir.cpu_nodes import cosine_squared, look_up, quantize
from rc_rl.kernels.simd import aligned_rows, f32, helper, inlined, kernel

BLOCK = 128  # nodes, whose sources stay in the L1 cache


@kernel
def run(
    inputs: np.ndarray,
    active: np.ndarray,
    continuing: np.ndarray,
    resets: np.ndarray,
    washout: np.ndarray,
    mask: np.ndarray,
    coefficients: np.ndarray,
    tables: np.ndarray,
    table_of: np.ndarray,
    points: np.ndarray,
    matrices: np.ndarray,
    shifts: np.ndarray,
    sampling: np.ndarray,
    keys: np.ndarray,
    elapsed: np.ndarray,
    history: np.ndarray,
    filters: np.ndarray,
    states: np.ndarray,
    first_column: int,
) -> None:
    scratch = (
        aligned_rows(1, mask.shape[2] + WIDTH)[0],
        aligned_rows(matrices.shape[2], BLOCK),
        aligned_rows(matrices.shape[1] + 3, BLOCK),
        aligned_rows(1, 3 * BLOCK)[0],
        np.full((FILTERS, WIDTH + 1), np.nan),
        np.empty(inputs.shape[1], np.int64),
    )
    episodes = active, continuing, resets, washout
    loops = mask, coefficients, tables, table_of, points, matrices, shifts, sampling, keys
    _each_row(inputs, episodes, loops, (elapsed, history, filters, states, first_column), scratch)


@helper
def _each_row(inputs: np.ndarray, episodes: Any, loops: Any, state: Any, scratch: Any) -> None:
    active, continuing, resets, washout = episodes
    mask, coefficients, tables, table_of, points, matrices, shifts, sampling, keys = loops
    elapsed, history, filters, states, first_column = state
    phase, sources, products, spare, powers, nonzero = scratch
    copies, nodes, delay = len(inputs) // len(mask), mask.shape[2], history.shape[2]
    for b in range(len(inputs)):
        own_states = states[b, first_column : first_column + nodes]
        if not active[b]:
            own_states[:] = 0
            continue
        c, table, ring, p = coefficients[b], tables[table_of[b]], history[b], points[b]
        matrix, level, normals = matrices[b // copies], c[COLUMN.level], int(c[COLUMN.normals])
        if resets[b] and not continuing[b]:
            ring[:], phase[:WIDTH] = 0, c[COLUMN.phase_shift]
            _evaluate(c, table, (ring, 0), 1, (phase, 0), 1, sources, spare)
            filters[b] = sources[0, 0] + level if c[COLUMN.high_rate] > 0 else 0
        _drive(c, inputs[b], mask[b // copies], nonzero, phase)
        _fill_powers(c, powers)

        values, slot = (filters[b, 0] - level, filters[b, 1] - level), elapsed[b] % delay
        for _ in range(1 if continuing[b] else 1 + washout[b]):
            done = 0
            while done < nodes:
                count = min(nodes - done, delay - slot, BLOCK)
                delayed = ring, slot
                if shifts.shape[2] > 1:
                    count = _shift(shifts[b // copies], ring, slot, p, count, products)
                    delayed = products, 0
                _evaluate(c, table, delayed, p, (phase, done), count, sources, spare)
                _draw(c, keys[b], elapsed[b] + done, count, sources[p:], spare)
                _multiply(matrix, p, p + normals, count, sources, products)
                outputs = ring, slot, own_states, done
                values = _filter(matrix, p, count, products, powers, values, outputs)
                if sampling.shape[1] > 1:
                    _sample(sampling[b // copies], p, count, outputs)
                done, slot = done + count, slot + count if slot + count < delay else 0
            elapsed[b] += nodes
        filters[b, 0], filters[b, 1] = values[0] + level, values[1] + level


@inlined
def _drive(
    c: np.ndarray, inputs: np.ndarray, mask: np.ndarray, nonzero: np.ndarray, phase: np.ndarray
) -> None:
    """Write g u, plus the drift of φ, for each node."""
    nodes, count = mask.shape[1], 0
    for k in range(len(inputs)):  # most of a one-hot code is 0
        nonzero[count] = k
        count += inputs[k] != 0
    bias, mu, step = c[COLUMN.bias], c[COLUMN.mu], c[COLUMN.dac_step]
    for i in range(0, nodes, WIDTH):
        total = bias * load_some(mask, len(inputs) * nodes + i, nodes - i)
        for k in nonzero[:count]:
            total = total + repeat(inputs, k) * load_some(mask, k * nodes + i, nodes - i)  # Eq. 1
        store(phase, i, mu * total)
    limit, gain, shift = c[COLUMN.dac_range], c[COLUMN.drive_gain], c[COLUMN.phase_shift]
    for i in range(nodes if step > 0 else 0):
        phase[i] = quantize(phase[i], step, limit)
    for i in range(0, nodes, WIDTH):
        store(phase, i, gain * load(phase, i) + shift)


@helper
def _shift(
    weights: np.ndarray, ring: np.ndarray, slot: int, p: int, count: int, delayed: np.ndarray
) -> int:
    """Write the delayed x of up to `count` nodes, from each slot and the next. Returns how many."""
    length, most = ring.shape[1], len(weights)
    following = slot + 1 if slot + 1 < length else 0
    count = min(count, length - following, length - 1)
    for k in range(p):
        for i in range(0, count, WIDTH):
            total = splat(f32(0))
            for j in range(p):
                older = load_some(ring, j * length + slot + i, count - i)
                later = load_some(ring, j * length + following + i, count - i)
                total = total + repeat(weights, 2 * most * k + j) * older
                total = total + repeat(weights, 2 * most * k + most + j) * later
            store(delayed, k * BLOCK + i, total)
    return count


@helper
def _sample(weights: np.ndarray, p: int, count: int, outputs: Any) -> None:
    """Replace the states of a block by weighted sums of its x at the points."""
    ring, slot, states, first = outputs
    for i in range(0, count, WIDTH):
        total = splat(f32(0))
        for j in range(p):
            x = load_some(ring, j * ring.shape[1] + slot + i, count - i)
            total = total + repeat(weights, j) * x
        store_some(states, first + i, total, count - i)


@inlined
def _evaluate(
    c: np.ndarray,
    table: np.ndarray,
    delayed: tuple[np.ndarray, int],
    p: int,
    driven: tuple[np.ndarray, int],
    count: int,
    sources: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Write gain · G at each point of `count` nodes into the first p sources."""
    (ring, slot), (phase, first), kappa, gain = delayed, driven, c[COLUMN.kappa], c[COLUMN.gain]
    slope, bend = gain * c[COLUMN.slope], gain * c[COLUMN.bend]
    for k in range(p):
        for i in range(0, count, WIDTH):
            x = load_some(ring, k * ring.shape[1] + slot + i, count - i)
            store(sources, k * BLOCK + i, kappa * x + load(phase, first + i))
        if len(table) > 1:
            look_up(sources[k, : count + -count % WIDTH], gain, table, scratch)
        else:
            for i in range(k * BLOCK, k * BLOCK + count, WIDTH):
                store(sources, i, cosine_squared(load(sources, i), slope, bend))


@inlined
def _draw(
    c: np.ndarray, key: int, now: int, count: int, sources: np.ndarray, scratch: np.ndarray
) -> None:
    """Write the normal numbers of the intervals from `now` on into the first `sources`."""
    padded, noise = count + -count % WIDTH, c[COLUMN.noise]
    for pair in range((int(c[COLUMN.normals]) + 1) // 2):
        ones, others = sources[2 * pair, :padded], sources[2 * pair + 1, :padded]
        normal_pairs(key, pair * PAIR_SPACING + now, noise, ones, others, scratch.view(np.uint64))


@inlined
def _multiply(
    matrix: np.ndarray, p: int, used: int, count: int, sources: np.ndarray, products: np.ndarray
) -> None:
    """Apply the matrix to the first `used` sources. Four of its rows share each load."""
    last, width = FILTERS + p - 1, matrix.shape[1]
    for row in range(0, last + 1, 4):
        a, b = row * width + FILTERS, min(row + 1, last) * width + FILTERS
        c, d = min(row + 2, last) * width + FILTERS, min(row + 3, last) * width + FILTERS
        for i in range(0, count, WIDTH):
            of_a = of_b = of_c = of_d = splat(f32(0))
            for k in range(used):
                source = load(sources, k * BLOCK + i)
                of_a = of_a + repeat(matrix, a + k) * source
                of_b = of_b + repeat(matrix, b + k) * source
                of_c = of_c + repeat(matrix, c + k) * source
                of_d = of_d + repeat(matrix, d + k) * source
            for offset, total in enumerate((of_a, of_b, of_c, of_d)):
                store(products, (row + offset) * BLOCK + i, total)


@inlined
def _fill_powers(c: np.ndarray, powers: np.ndarray) -> None:
    """Write the share of each filter's value that is left after 0 to 16 intervals."""
    for row, rate in enumerate((c[COLUMN.low_rate], c[COLUMN.high_rate])):
        if powers[row, 1] != 1.0 - rate:  # the row before has usually left the same
            left = 1.0
            for n in range(WIDTH + 1):
                powers[row, n] = left
                left = left * (1.0 - rate) if left > 1e-10 else 0.0  # subnormal numbers are slow


@inlined
def _filter(
    matrix: np.ndarray,
    p: int,
    count: int,
    products: np.ndarray,
    powers: np.ndarray,
    values: tuple[float, float],
    outputs: Any,
) -> tuple[float, float]:
    """Write a block's x into the ring and the states, and return the filters' new `values`."""
    (ring, slot, states, first), (low, high) = outputs, values
    low_powers, high_powers = to_single(load(powers, 0)), to_single(load(powers, WIDTH + 1))
    for i in range(0, count, WIDTH):
        valid = min(count - i, WIDTH)
        low_push, high_push = load(products, i), load(products, BLOCK + i)
        low_starts, low_ends, pushed = _low_pass(f32(low), low_push, low_powers)
        low = powers[0, np.uint64(valid)] * low + lane(pushed, valid - 1)
        high_starts, high_ends, pushed = _low_pass(f32(high), high_push, high_powers)
        high = powers[1, np.uint64(valid)] * high + lane(pushed, valid - 1)
        store_some(states, first + i, low_ends - high_ends, valid)
        for j in range(p):
            at = (FILTERS + j) * matrix.shape[1]
            x = load(products, (FILTERS + j) * BLOCK + i) + repeat(matrix, at) * low_starts
            x = x + repeat(matrix, at + 1) * high_starts
            store_some(ring, j * ring.shape[1] + slot + i, x, valid)
    return low, high


@inlined
def _low_pass(first: Any, push: Any, powers: Any) -> Any:
    """Solve z ← keep z + push across the lanes, by doubling. Lane n of `powers` is keepⁿ.

    Returns z before and after each interval, and the part of the latter that is due to the pushes.
    """
    pushed = push + lane(powers, 1) * shifted(push, 1)
    pushed = pushed + lane(powers, 2) * shifted(pushed, 2)
    pushed = pushed + lane(powers, 4) * shifted(pushed, 4)
    pushed = pushed + lane(powers, 8) * shifted(pushed, 8)
    starts = shifted(pushed, 1) + first * powers
    return starts, push + lane(powers, 1) * starts, pushed
