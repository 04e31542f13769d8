"""The reservoir step in Numba: SIMD for the nonlinearity, a scalar pass for the filters."""

from typing import Any

import numpy as np
from numba import njit, prange

from rc_rl.kernels.random.cpu import normal_pair
from rc_rl.kernels.reservoir import FINEST, FINEST_BITS, LAST_SEGMENT, SEGMENT_SHIFT
from rc_rl.kernels.simd import FUSED, f32, on_tensors, sine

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
    copies = len(inputs) // len(mask)
    for agent in prange(len(mask)):
        phase, scratch = np.empty(mask.shape[2], f32), np.empty((9, BLOCK + 16), f32)
        for b in range(np.int64(agent) * copies, np.int64(agent + 1) * copies):
            if not active[b]:
                continue
            table = tables[table_of[b]]
            if resets[b] and not continuing[b]:
                _rest(coefficients[b], table, history[b], filters[b])
            _fill_phase(inputs[b], mask[agent], coefficients[b], phase)
            ring = history[b, : delay * substeps[b] + 1]
            for _ in range(1 if continuing[b] else 1 + washout[b]):
                _period(
                    phase,
                    coefficients[b],
                    table,
                    substeps[b],
                    keys[b],
                    elapsed[b],
                    ring,
                    filters[b],
                    states[b],
                    scratch,
                )
                elapsed[b] += len(phase) * substeps[b]


@njit(**FUSED)
def _rest(
    coefficients: np.ndarray, table: np.ndarray, history: np.ndarray, filters: np.ndarray
) -> None:
    two_phi, gain, _, _, high_rate = coefficients[5:10]
    shift, level = coefficients[15:]
    idle = _cosine(shift, two_phi, gain) if len(table) == 1 else gain * _look_up(shift, table)
    history[:] = 0
    filters[:] = idle + level if high_rate > 0 else 0


@njit(inline="always")
def quantize(signal: Any, step: Any, limit: Any) -> Any:
    if step > 0:
        level = np.floor((min(max(signal, -limit), limit) + limit) / step + f32(0.5))
        return level * step - limit
    return signal


@njit(**FUSED)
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


@njit(inline="always")
def _cosine(shift: Any, two_phi: Any, gain: Any) -> Any:
    return -gain * sine(two_phi + shift) * sine(shift)  # Eq. 7


@njit(inline="always")
def _row_of(shift: Any) -> Any:
    pattern = f32(abs(shift) + f32(FINEST)).view(np.uint32)
    segment: Any = min(np.uint32(pattern - FINEST_BITS) >> SEGMENT_SHIFT, LAST_SEGMENT)
    return np.uint32(2 * segment + (shift < 0))


@njit(inline="always")
def _look_up(shift: Any, table: np.ndarray) -> Any:
    row = _row_of(shift)
    return table[row, 0] + table[row, 1] * shift


@njit(**FUSED)
def _look_up_all(shifts: np.ndarray, table: np.ndarray, scratch: np.ndarray) -> None:
    """In place. Only the middle pass cannot use SIMD, and it moves a whole row in one load."""
    rows, lines = scratch[0].view(np.uint32), scratch[1:3].ravel()
    whole_rows, whole_lines = table.ravel().view(np.uint64), lines.view(np.uint64)
    for j in range(len(shifts)):
        rows[j] = _row_of(shifts[j])
    for j in range(len(shifts)):
        whole_lines[j] = whole_rows[rows[j]]
    for j in range(len(shifts)):
        shifts[j] = lines[2 * j] + lines[2 * j + 1] * shifts[j]


@njit(**FUSED)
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
    low_noise, shared_noise, high_noise = coefficients[11:14]
    level = coefficients[16]
    low, high = filters[0] - level, filters[1] - level
    low_keep, high_keep = 1.0 - low_rate, 1.0 - high_rate
    delayed, fine_phase, low_push, high_push = scratch[0], scratch[1], scratch[2], scratch[3]
    done, total = 0, len(phase) * substeps
    while done < total:
        slot = (elapsed + done) % len(ring)
        count = min(BLOCK, total - done, len(ring) - 1, len(ring) - slot)
        window = ring[slot : slot + count]
        for j in range(count):
            delayed[j] = window[j]
        delayed[count] = ring[(slot + count) % len(ring)]
        first_node, into_node = divmod(done, substeps)
        if substeps == 1:
            levels = phase[done:]
        else:
            levels = fine_phase
            for i in range((into_node + count + substeps - 1) // substeps):
                begin = i * substeps - into_node
                levels[max(begin, 0) : min(begin + substeps, count)] = phase[first_node + i]

        if len(table) > 1:
            ends, starts = scratch[4, :count], scratch[5, :count]
            for j in range(count):
                ends[j] = kappa * delayed[j + 1] + levels[j]
            _look_up_all(ends, table, scratch[6:])
            if low_slope == 0:
                starts = ends
            else:  # within a node, a sub-step starts where the one before it ended
                later = starts[1:]
                for j in range(count - 1):
                    later[j] = ends[j]
                for j in range(-into_node, count, substeps):
                    first = max(j, 0)
                    starts[first] = _look_up(kappa * delayed[first] + levels[first], table)
            for j in range(count):
                end, fall = gain * ends[j], gain * (starts[j] - ends[j])
                low_push[j] = low_rate * end + low_slope * fall
                high_push[j] = high_rate * end + high_slope * fall
        elif low_slope == 0:
            for j in range(count):
                end = _cosine(kappa * delayed[j + 1] + levels[j], two_phi, gain)
                low_push[j], high_push[j] = low_rate * end, high_rate * end
        else:
            for j in range(count):
                end = _cosine(kappa * delayed[j + 1] + levels[j], two_phi, gain)
                fall = _cosine(kappa * delayed[j] + levels[j], two_phi, gain) - end
                low_push[j] = low_rate * end + low_slope * fall
                high_push[j] = high_rate * end + high_slope * fall
        if low_noise > 0:
            for j in range(count):
                shared, own = normal_pair(key, elapsed + done + j)
                low_push[j] += low_noise * shared
                high_push[j] += shared_noise * shared + high_noise * own

        for j in range(count):
            low = low_keep * low + low_push[j]
            high = high_keep * high + high_push[j]
            window[j] = low - high
        node_ends, finished = window[substeps - 1 - into_node :: substeps], states[first_node:]
        for i in range(len(node_ends)):
            finished[i] = node_ends[i]
        done += count
    filters[0], filters[1] = low + level, high + level


run = on_tensors(_population)
