"""The reservoir step in Triton: one warp per agent, and an associative scan for the filters."""

from typing import Any

import triton
import triton.language as tl

from rc_rl.kernels import reservoir
from rc_rl.kernels.random.cuda import normal_pair

FINEST, FINEST_BITS = tl.constexpr(reservoir.FINEST), tl.constexpr(reservoir.FINEST_BITS)
SEGMENT_SHIFT = tl.constexpr(reservoir.SEGMENT_SHIFT)
SEPARATION, OWN_NOISE_KEY = (
    tl.constexpr(reservoir.SEPARATION),
    tl.constexpr(reservoir.OWN_NOISE_KEY),
)


def run(*arguments: Any) -> None:
    *tensors, delay = arguments
    *_, mask, coefficients, tables, _, _, _, _, history, _, _ = tensors
    agents, rows, nodes = mask.shape
    period_kernel[(len(history),)](
        *tensors,
        history.shape[1],
        COPIES=len(history) // agents,
        COLUMNS=coefficients.shape[1],
        TABLE_ROWS=tables.shape[1],
        INPUTS=rows - 1,
        NODES=nodes,
        DELAY=delay,
        BLOCK=128,
        num_warps=1,
    )


@triton.jit
def _compose(
    rate_a: tl.tensor, push_a: tl.tensor, rate_b: tl.tensor, push_b: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Two steps z ← z − rate z + push as one. Storing 1 − rate would round a tiny rate away."""
    return rate_a + rate_b - rate_a * rate_b, push_a - rate_b * push_a + push_b


@triton.jit
def _low_pass(
    first: tl.tensor, rate: tl.tensor, push: tl.tensor, valid: tl.tensor, last: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """The filter after each sub-step of a block, and in float64 after the last."""
    rates, pushes = tl.associative_scan((tl.where(valid, rate, 0.0), push), 0, _compose)
    change = pushes - rates * first.to(tl.float32)
    return first.to(tl.float32) + change, first + tl.sum(tl.where(last, change, 0.0))


@triton.jit
def quantize(signal: tl.tensor, step: tl.tensor, limit: tl.tensor) -> tl.tensor:
    if step > 0:
        signal = tl.minimum(tl.maximum(signal, -limit), limit)
        signal = tl.floor((signal + limit) / step + 0.5) * step - limit
    return signal


@triton.jit
def _node(
    shift: tl.tensor,
    two_phi: tl.tensor,
    gain: tl.tensor,
    table: tl.tensor,
    TABLE_ROWS: tl.constexpr,
) -> tl.tensor:
    """gain · G(shift)."""
    if TABLE_ROWS == 1:
        value = -gain * tl.sin(two_phi + shift) * tl.sin(shift)  # Eq. 7
    else:
        pattern = (tl.abs(shift) + FINEST).to(tl.int32, bitcast=True) & 0x7FFF_FFFF  # even a NaN's
        segment = tl.minimum((pattern - FINEST_BITS) >> SEGMENT_SHIFT, TABLE_ROWS // 2 - 1)
        line = table + 4 * segment + tl.where(shift < 0, 2, 0)
        value = gain * (tl.load(line) + tl.load(line + 1) * shift)
    return value


@triton.jit
def _normals(key: tl.tensor, now: tl.tensor) -> tl.tensor:
    even, odd = normal_pair(key, now // 2)
    return tl.where(now % 2 == 0, even, odd)


# The ring's width depends on the other agents, so it must not select different code.
@triton.jit(do_not_specialize=["history_width"])
def period_kernel(
    inputs: tl.tensor,
    active: tl.tensor,
    continuing: tl.tensor,
    resets: tl.tensor,
    washout: tl.tensor,
    mask: tl.tensor,
    coefficients: tl.tensor,
    tables: tl.tensor,
    table_of: tl.tensor,
    substeps: tl.tensor,
    keys: tl.tensor,
    elapsed: tl.tensor,
    history: tl.tensor,
    filters: tl.tensor,
    states: tl.tensor,
    history_width: tl.tensor,
    COPIES: tl.constexpr,
    COLUMNS: tl.constexpr,
    TABLE_ROWS: tl.constexpr,
    INPUTS: tl.constexpr,
    NODES: tl.constexpr,
    DELAY: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    b = tl.program_id(0).to(tl.int64)
    c = coefficients + b * COLUMNS
    mu, bias, dac_step, dac_range = tl.load(c), tl.load(c + 1), tl.load(c + 2), tl.load(c + 3)
    kappa, two_phi, gain = tl.load(c + 4), tl.load(c + 5), tl.load(c + 6)
    low_rate, low_slope = tl.load(c + 7), tl.load(c + 8)
    high_rate, high_slope = tl.load(c + 9), tl.load(c + 10)
    low_noise, shared_noise, high_noise = tl.load(c + 11), tl.load(c + 12), tl.load(c + 13)
    drive_gain, phase_shift, level = tl.load(c + 14), tl.load(c + 15), tl.load(c + 16)
    table = tables + tl.load(table_of + b) * TABLE_ROWS * 2
    per_node = tl.load(substeps + b).to(tl.int32)
    key, now = tl.load(keys + b), tl.load(elapsed + b)
    low, high = tl.load(filters + 2 * b), tl.load(filters + 2 * b + 1)
    ring, length = history + b * history_width, DELAY * per_node + 1
    own_mask = mask + b // COPIES * (INPUTS + 1) * NODES
    lane = tl.arange(0, BLOCK)

    playing, beginning = tl.load(active + b), tl.load(continuing + b) == 0
    if playing & beginning & tl.load(resets + b):
        idle = _node(phase_shift, two_phi, gain, table, TABLE_ROWS) + level
        low = tl.where(high_rate > 0, idle, 0.0).to(tl.float64)
        high = low
        start = tl.zeros((), tl.int32)
        while start < history_width:
            tl.store(ring + start + lane, 0.0, start + lane < history_width)
            start += BLOCK
    tl.debug_barrier()  # other lanes will read these zeros, and overwrite what was loaded above

    low, high = low - level, high - level
    periods = tl.where(playing, 1 + tl.where(beginning, tl.load(washout + b), 0), 0)
    stop = now + periods * NODES * per_node
    head, done = (now % length).to(tl.int32), tl.zeros((), tl.int32)
    while now < stop:
        count = tl.minimum(tl.minimum(NODES * per_node - done, length - 1), BLOCK)
        valid, last = lane < count, lane == count - 1
        node = (done + lane) // per_node
        u = bias * tl.load(own_mask + INPUTS * NODES + node, valid, 0.0)
        for k in tl.range(INPUTS, loop_unroll_factor=4):
            row = tl.load(own_mask + k * NODES + node, valid, 0.0)
            u += tl.load(inputs + b * INPUTS + k) * row  # Eq. 1
        phase = drive_gain * quantize(mu * u, dac_step, dac_range) + phase_shift

        slot = tl.where(head + lane < length, head + lane, head + lane - length)
        following = tl.where(slot + 1 < length, slot + 1, 0)
        shift = tl.where(valid, kappa * tl.load(ring + following, valid) + phase, 0.0)
        end = _node(shift, two_phi, gain, table, TABLE_ROWS)
        low_push, high_push = low_rate * end, high_rate * end
        if low_slope != 0:
            shift = tl.where(valid, kappa * tl.load(ring + slot, valid) + phase, 0.0)
            fall = _node(shift, two_phi, gain, table, TABLE_ROWS) - end
            low_push += low_slope * fall
            high_push += high_slope * fall
        if low_noise > 0:
            shared = _normals(key, now + lane)
            low_push += low_noise * shared
            high_push += shared_noise * shared
            if high_rate * SEPARATION > low_rate:
                high_push += high_noise * _normals(key ^ OWN_NOISE_KEY, now + lane)

        lows, low = _low_pass(low, low_rate, low_push, valid, last)
        highs, high = _low_pass(high, high_rate, high_push, valid, last)
        tl.debug_barrier()  # a lane overwrites the slot that its neighbour has just read
        tl.store(ring + slot, lows - highs, valid)
        node_ends = valid & (done + lane + 1 == (node + 1) * per_node)
        tl.store(states + b * NODES + node, lows - highs, node_ends)
        tl.debug_barrier()  # the next block may read these slots
        now += count
        head, done = (head + count) % length, (done + count) % (NODES * per_node)

    tl.store(elapsed + b, now)
    tl.store(filters + 2 * b, low + level, playing)
    tl.store(filters + 2 * b + 1, high + level, playing)
