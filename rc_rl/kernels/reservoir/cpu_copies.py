"""One period of 16 copies of a loop in Numba, side by side with a SIMD lane for each.

It is `cpu_held.py`'s scheme. There the passes of a small loop are short, and each node's filters
wait for the node before.
"""

from typing import Any

import numpy as np
from numba import njit

from rc_rl.kernels.lanes import WIDTH, load, store, to_double, to_single
from rc_rl.kernels.reservoir import cpu_held
from rc_rl.kernels.reservoir.cpu_nodes import cosine
from rc_rl.kernels.simd import UNCOUNTED
from rc_rl.kernels.squares import transpose


@njit(**UNCOUNTED)
def fit(first: int, given: Any, state: Any, delay: int) -> bool:
    """Whether 16 rows have equal cos² loops in step, that `cpu_held` could take, with no DAC."""
    _, active, continuing, _, washout, coefficients, tables, _ = given
    substeps, _, elapsed, _, _, states = state
    own = coefficients[first]
    _, _, dac_step = own[:3]
    plain = tables.shape[1] == 1 and cpu_held.fits(own) and dac_step == 0
    plain &= min(delay + 1, states.shape[1]) >= WIDTH
    for b in range(first, first + WIDTH):
        plain &= active[b] and substeps[b] == 1 and elapsed[b] == elapsed[first]
        plain &= washout[b] == 0 or continuing[b]
        for k in range(len(own)):
            plain &= coefficients[b, k] == own[k]
    return plain


@njit(**UNCOUNTED)
def period(first: int, mask: np.ndarray, given: Any, state: Any, length: int, scratch: Any) -> None:
    """Of the 16 rows from `first` on, whose rings have this `length`."""
    inputs, _, _, _, _, every_coefficient, _, _ = given
    _, _, elapsed, history, filters, states = state
    rows, (columns, nodes) = slice(first, first + WIDTH), mask.shape
    inputs, coefficients, elapsed = inputs[rows], every_coefficient[first], elapsed[rows]
    rings, filters, states = history[rows], filters[rows], states[rows]
    mu, bias, _, _, kappa, two_phi, gain, low_rate, _, high_rate = coefficients[:10]
    drive_gain, phase_shift, level = coefficients[14:17]
    values, ring, x, both = scratch[0], scratch[1], scratch[2], scratch[3].view(np.float64)

    for lane in range(WIDTH):
        both[lane], both[WIDTH + lane] = filters[lane, 0] - level, filters[lane, 1] - level
    for start in range(0, length, WIDTH):
        at = min(start, length - WIDTH)
        transpose(rings, at, rings.shape[1], ring, at * WIDTH, WIDTH)

    x[: nodes * WIDTH] = 0
    for k in range(columns):
        is_used = False
        for lane in range(WIDTH):
            values[lane] = inputs[lane, k] if k < columns - 1 else bias
            is_used |= values[lane] != 0
        if is_used:  # most of a one-hot code is 0
            some = load(values, 0)
            for node in range(nodes):
                store(x, node * WIDTH, load(x, node * WIDTH) + some * mask[k, node])  # Eq. 1
    for at in range(0, nodes * WIDTH, WIDTH):
        store(x, at, drive_gain * (mu * load(x, at)) + phase_shift)

    low, high, done = load(both, 0), load(both, WIDTH), 0
    while done < nodes:  # a block needs only known history, and does not go round the ring
        slot = (elapsed[0] + done) % length
        count = min(nodes - done, length - 1, length - slot)
        block = x[done * WIDTH :]
        for j in range(count):
            delayed = load(ring, (slot + j + 1 if slot + j + 1 < length else 0) * WIDTH)
            store(block, j * WIDTH, cosine(kappa * delayed + load(block, j * WIDTH), two_phi, gain))
        for j in range(count):
            end = load(block, j * WIDTH)
            low = (1.0 - low_rate) * low + to_double(low_rate * end)
            high = (1.0 - high_rate) * high + to_double(high_rate * end)
            store(ring, (slot + j) * WIDTH, to_single(low - high))
            store(block, j * WIDTH, to_single(low - high))
        done += count

    store(both, 0, low)
    store(both, WIDTH, high)
    for lane in range(WIDTH):
        filters[lane, 0], filters[lane, 1] = both[lane] + level, both[WIDTH + lane] + level
        elapsed[lane] += nodes
    _to_rows(ring, length, rings)
    _to_rows(x, nodes, states)


@njit(inline="always")
def _to_rows(columns: np.ndarray, count: int, rows: np.ndarray) -> None:
    for start in range(0, count, WIDTH):
        at = min(start, count - WIDTH)
        transpose(columns, at * WIDTH, WIDTH, rows, at, rows.shape[1])
