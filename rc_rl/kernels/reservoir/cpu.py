"""The reservoir step in Numba, as a few SIMD passes over each block of sub-steps."""

from typing import Any

import numpy as np
from numba import njit, prange

from rc_rl.kernels.lanes import WIDTH, splat, store
from rc_rl.kernels.random.cpu import normal_pair
from rc_rl.kernels.reservoir import OWN_NOISE_KEY, SEPARATION
from rc_rl.kernels.reservoir.cpu_copies import are_plain, side_by_side
from rc_rl.kernels.reservoir.cpu_filters import in_lanes, one_by_one
from rc_rl.kernels.reservoir.cpu_nodes import cosine, evaluate
from rc_rl.kernels.simd import FUSED, UNCOUNTED, f32, on_tensors

BLOCK = 1024  # sub-steps at a time, so that the scratch rows stay in the L1 cache


@njit(parallel=True, **FUSED)
def _population(
    inputs: np.ndarray,
    active: np.ndarray,
    continuing: np.ndarray,
    resets: np.ndarray,
    washout: np.ndarray,
    mask: np.ndarray,
    coefficients: np.ndarray,
    tables: np.ndarray,
    table_of: np.ndarray,
    substeps: np.ndarray,
    keys: np.ndarray,
    elapsed: np.ndarray,
    history: np.ndarray,
    filters: np.ndarray,
    states: np.ndarray,
    delay: int,
) -> None:
    agents, columns, nodes = mask.shape
    copies = len(inputs) // agents
    room = 0 if copies < WIDTH else WIDTH * (columns + delay + 1 + nodes)
    for agent in prange(agents):
        given = inputs, active, continuing, resets, washout, coefficients, tables, table_of
        state = substeps, keys, elapsed, history, filters, states
        scratch = np.empty(nodes, f32), np.empty((6, 2 * BLOCK + 5 * WIDTH), f32)
        wide_scratch = np.empty(room + WIDTH, f32), np.empty((2, WIDTH))
        _copies(
            np.int64(agent) * copies,
            copies,
            mask[agent],
            given,
            state,
            delay,
            scratch,
            wide_scratch,
        )


@njit(**UNCOUNTED)
def _copies(
    first: int,
    copies: int,
    mask: np.ndarray,
    given: Any,
    state: Any,
    delay: int,
    scratch: Any,
    wide_scratch: Any,
) -> None:
    """The rows of one agent."""
    _, active, continuing, resets, _, coefficients, tables, table_of = given
    _, _, _, history, filters, _ = state
    for b in range(first, first + copies):
        if active[b] and resets[b] and not continuing[b]:
            _rest(coefficients[b], tables[table_of[b]], history[b], filters[b], scratch[1])
    for b in range(first, first + copies, WIDTH):
        end = min(b + WIDTH, first + copies)
        if end - b == WIDTH and are_plain(b, given, state, delay):
            side_by_side(b, mask, given, state, delay + 1, *wide_scratch)
        else:
            _in_turn(b, end, mask, given, state, delay, *scratch)


@njit(**UNCOUNTED)
def _in_turn(
    first: int,
    end: int,
    mask: np.ndarray,
    given: Any,
    state: Any,
    delay: int,
    phase: np.ndarray,
    scratch: np.ndarray,
) -> None:
    inputs, active, continuing, _, washout, coefficients, tables, table_of = given
    substeps, keys, elapsed, history, filters, states = state
    for b in range(first, end):
        if not active[b]:
            continue
        own, table = coefficients[b], tables[table_of[b]]
        _fill_phase(inputs[b], mask, own, phase)
        ring, count = history[b, : delay * substeps[b] + 1], substeps[b]
        for _ in range(1 if continuing[b] else 1 + washout[b]):
            _period(
                phase, own, table, count, keys[b], elapsed[b], ring, filters[b], states[b], scratch
            )
            elapsed[b] += len(phase) * count


@njit(**UNCOUNTED)
def _rest(
    coefficients: np.ndarray,
    table: np.ndarray,
    history: np.ndarray,
    filters: np.ndarray,
    scratch: np.ndarray,
) -> None:
    two_phi, gain, _, _, high_rate = coefficients[5:10]
    idle, level = scratch[0, :1], coefficients[16]
    idle[0] = coefficients[15]
    evaluate(idle, two_phi, table, scratch[4:])
    history[:] = 0
    filters[:] = gain * idle[0] + level if high_rate > 0 else 0


@njit(inline="always")
def quantize(signal: Any, step: Any, limit: Any) -> Any:
    if step > 0:
        level = np.floor((min(max(signal, -limit), limit) + limit) / step + f32(0.5))
        return level * step - limit
    return signal


@njit(**UNCOUNTED)
def _fill_phase(
    inputs: np.ndarray, mask: np.ndarray, coefficients: np.ndarray, u: np.ndarray
) -> None:
    """g u and the drift of φ, for each node."""
    mu, bias, step, limit = coefficients[:4]
    drive_gain, phase_shift = coefficients[14:16]
    u[:] = 0
    for k in range(len(mask)):
        value = inputs[k] if k < len(inputs) else bias
        if value != 0:  # most of a one-hot code is 0
            for i in range(len(u)):
                u[i] += value * mask[k, i]  # Eq. 1
    for i in range(len(u)):
        u[i] = drive_gain * quantize(mu * u[i], step, limit) + phase_shift


@njit(**UNCOUNTED)
def _period(
    phase: np.ndarray,
    coefficients: np.ndarray,
    table: np.ndarray,
    substeps: int,
    key: int,
    elapsed: int,
    ring: np.ndarray,
    filters: np.ndarray,
    states: np.ndarray,
    scratch: np.ndarray,
) -> None:
    kappa, two_phi, gain, low_rate, low_slope, high_rate, high_slope = coefficients[4:11]
    level, rates = coefficients[16], (low_rate, high_rate)
    low, high = filters[0] - level, filters[1] - level
    values, firsts = scratch[0], scratch[1]
    low_push, high_push = scratch[2, WIDTH:], scratch[3, WIDTH:]
    done, total = 0, len(phase) * substeps
    while done < total:
        slot = (elapsed + done) % len(ring)
        count = min(BLOCK, total - done, len(ring) - 1, len(ring) - slot)
        window, beyond = ring[slot : slot + count], ring[(slot + count) % len(ring)]
        first_node, into_node = divmod(done, substeps)
        padded = count + -count % WIDTH  # a loop over whole lanes has no slow end
        levels, ends = phase[first_node:], values[1 : padded + 1]
        _shifts(kappa, window, beyond, levels, substeps, into_node, values[1:])
        store(values, count + 1, splat(f32(0)))

        if low_slope == 0 and len(table) == 1:
            for j in range(padded):
                end = cosine(ends[j], two_phi, gain)
                low_push[j], high_push[j] = low_rate * end, high_rate * end
        else:
            # Within a node, a sub-step starts where the one before it ended.
            evaluate(ends, two_phi, table, scratch[4:])
            low_end, high_end = gain * (low_rate - low_slope), gain * (high_rate - high_slope)
            low_start, high_start = gain * low_slope, gain * high_slope
            values[0] = 0
            for j in range(padded):
                low_push[j] = low_end * ends[j] + low_start * values[j]
                high_push[j] = high_end * ends[j] + high_start * values[j]
            nodes = 0 if low_slope == 0 else (into_node + count + substeps - 1) // substeps
            for i in range(nodes):
                firsts[i] = kappa * window[max(i * substeps - into_node, 0)] + levels[i]
            firsts[nodes : nodes + WIDTH] = 0  # up to whole lanes, which is faster
            evaluate(firsts[: nodes + -nodes % WIDTH], two_phi, table, scratch[4:])
            for i in range(nodes):
                first = np.uint64(max(i * substeps - into_node, 0))
                low_push[first] = low_end * ends[first] + low_start * firsts[i]
                high_push[first] = high_end * ends[first] + high_start * firsts[i]
        if coefficients[11] > 0:
            _add_noise(coefficients, key, elapsed + done, low_push[:count], high_push, values)

        if substeps == 1:
            low, high = one_by_one(rates, low_push, high_push, low, high, window)
        else:
            low = in_lanes(low_rate, low, scratch[2], count, values)
            high = in_lanes(high_rate, high, scratch[3], count, values)
            for j in range(count):
                window[j] = low_push[j] - high_push[j]
        node_ends, finished = window[substeps - 1 - into_node :: substeps], states[first_node:]
        for i in range(len(node_ends)):
            finished[i] = node_ends[i]
        done += count
    filters[0], filters[1] = low + level, high + level


@njit(inline="always")
def _shifts(
    kappa: Any, window: Any, beyond: Any, levels: Any, substeps: int, into_node: int, shifts: Any
) -> None:
    """d at the end of each sub-step, from x one delay earlier. `shifts` has room to spare."""
    count, delayed = len(window), window[1:]
    if substeps == 1:
        for j in range(count - 1):
            shifts[j] = kappa * delayed[j] + levels[j]
        shifts[count - 1] = kappa * beyond + levels[count - 1]
        return
    for i in range((into_node + count + substeps - 1) // substeps):
        begin = i * substeps - into_node
        for j in range(max(begin, 0), min(begin + substeps, count), WIDTH):
            store(shifts, j, splat(levels[i]))
    for j in range(count - 1):
        shifts[j] += kappa * delayed[j]
    shifts[count - 1] += kappa * beyond


@njit(**UNCOUNTED)
def _add_noise(
    coefficients: np.ndarray, key: int, now: int, low_push: Any, high_push: Any, scratch: Any
) -> None:
    low_rate, _, high_rate, _, low_noise, shared_noise, high_noise = coefficients[7:14]
    shared = _normals(key, now, len(low_push), scratch)
    for j in range(len(low_push)):
        low_push[j] += low_noise * shared[j]
        high_push[j] += shared_noise * shared[j]
    if high_rate * SEPARATION > low_rate:
        own = _normals(key ^ OWN_NOISE_KEY, now, len(low_push), scratch)
        for j in range(len(low_push)):
            high_push[j] += high_noise * own[j]


@njit(inline="always")
def _normals(key: int, now: int, count: int, scratch: np.ndarray) -> np.ndarray:
    """For the sub-steps from `now` on. Each pair serves two."""
    for pair in range((count + 1) // 2 + 1):
        scratch[2 * pair], scratch[2 * pair + 1] = normal_pair(key, now // 2 + pair)
    return scratch[now % 2 :]


run = on_tensors(_population)
