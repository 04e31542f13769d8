"""The reservoir step in Numba: each agent goes to one thread, and each row to one of three paths.

`cpu_substeps.py` takes any loop. One sub-step per node, over which f is held and with no noise,
is the usual case: `cpu_held.py` is faster at that, and `cpu_copies.py` at 16 copies of it.
"""

from typing import Any

import numpy as np
from numba import njit, prange

from rc_rl.kernels.lanes import WIDTH
from rc_rl.kernels.reservoir import cpu_copies, cpu_held, cpu_substeps
from rc_rl.kernels.reservoir.cpu_nodes import LOOK_UPS, evaluate
from rc_rl.kernels.simd import FUSED, UNCOUNTED, aligned_rows, f32, on_tensors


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
    agents, _, nodes = mask.shape
    copies = len(inputs) // agents
    side_by_side = max(delay + 1, nodes) if copies >= WIDTH else 0
    finest = (history.shape[1] - 1) // delay
    room = max(
        nodes + -nodes % WIDTH, WIDTH * side_by_side, cpu_substeps.room(finest), 3 * LOOK_UPS
    )
    for agent in prange(agents):
        given = inputs, active, continuing, resets, washout, coefficients, tables, table_of
        state = substeps, keys, elapsed, history, filters, states
        scratch = aligned_rows(7, room + 2 * WIDTH)
        _agent(np.int64(agent) * copies, copies, mask[agent], given, state, delay, scratch)


@njit(**UNCOUNTED)
def _agent(
    first: int, copies: int, mask: np.ndarray, given: Any, state: Any, delay: int, scratch: Any
) -> None:
    _, active, continuing, resets, _, coefficients, tables, table_of = given
    _, _, _, history, filters, _ = state
    for b in range(first, first + copies):
        if active[b] and resets[b] and not continuing[b]:
            _rest(coefficients[b], tables[table_of[b]], history[b], filters[b], scratch)
    for group in range(first, first + copies, WIDTH):
        end = min(group + WIDTH, first + copies)
        if end - group == WIDTH and cpu_copies.fit(group, given, state, delay):
            cpu_copies.period(group, mask, given, state, delay + 1, scratch)
        else:
            for b in range(group, end):
                if active[b]:
                    _row(b, mask, given, state, delay, scratch)


@njit(**UNCOUNTED)
def _row(b: int, mask: np.ndarray, given: Any, state: Any, delay: int, scratch: Any) -> None:
    inputs, _, continuing, _, washout, coefficients, tables, table_of = given
    substeps, keys, elapsed, history, filters, states = state
    own, table, count = coefficients[b], tables[table_of[b]], substeps[b]
    phase, work = scratch[0], scratch[1:]
    _fill_phase(inputs[b], mask, own, phase[: mask.shape[1]])
    loop = history[b, : delay * count + 1], filters[b], states[b]
    for _ in range(1 if continuing[b] else 1 + washout[b]):
        if count == 1 and cpu_held.fits(own):
            cpu_held.period(phase, own, table, elapsed[b], loop, work)
        else:
            cpu_substeps.period(phase, own, table, count, keys[b], elapsed[b], loop, work)
        elapsed[b] += mask.shape[1] * count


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
    evaluate(idle, two_phi, table, scratch[1])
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


run = on_tensors(_population)
