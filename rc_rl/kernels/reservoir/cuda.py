"""The reservoir step in Triton: one warp per row, a lane per node, and a scan for the filters."""

from typing import Any

import triton
import triton.language as tl

from rc_rl.kernels import reservoir
from rc_rl.kernels.programs import launch
from rc_rl.kernels.random.cuda import normal_pair

COLUMN, FILTERS = tl.constexpr(reservoir.COLUMN), tl.constexpr(reservoir.FILTERS)
FINEST, FINEST_BITS = tl.constexpr(reservoir.FINEST), tl.constexpr(reservoir.FINEST_BITS)
SEGMENT_SHIFT = tl.constexpr(reservoir.SEGMENT_SHIFT)
PAIR_SPACING = tl.constexpr(reservoir.PAIR_SPACING)
PASS_COST = 16  # the fixed cost of one pass, counted in lanes


def run(*arguments: Any) -> None:
    *tensors, first_column = arguments
    *_, mask, coefficients, tables, _, _, matrices, shifts, sampling, _, _, history, _, states = (
        tensors
    )
    (agents, columns, nodes), (rows, most_points, delay) = mask.shape, history.shape
    # A pass takes at most one delay, and its idle lanes cost as much as the others.
    block = min((128, 64, 32), key=lambda n: triton.cdiv(nodes, min(n, delay)) * (n + PASS_COST))
    scratch = history.new_empty((rows, matrices.shape[2], block))
    sizes = first_column, states.shape[1], most_points, nodes, delay
    constants = rows // agents, coefficients.shape[1], tables.shape[1], columns - 1, block
    timing = int(shifts.shape[2] > 1), int(sampling.shape[1] > 1)
    launch(period_kernel, rows, *tensors, scratch, *sizes, *constants, *timing)


@triton.jit
def _compose(
    rate_a: tl.tensor, push_a: tl.tensor, rate_b: tl.tensor, push_b: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Join two steps z ← z − rate z + push. Storing 1 − rate would round a tiny rate away."""
    return rate_a + rate_b - rate_a * rate_b, push_a - rate_b * push_a + push_b


@triton.jit
def low_pass(
    first: tl.tensor, rate: tl.tensor, push: tl.tensor, valid: tl.tensor, last: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Return a filter before and after each interval of a pass, and in float64 after the last."""
    rates, pushes = tl.associative_scan((tl.where(valid, rate, 0.0), push), 0, _compose)
    change = pushes - rates * first.to(tl.float32)
    ends, lane = first.to(tl.float32) + change, tl.arange(0, push.shape[0])
    starts = tl.where(lane > 0, tl.gather(ends, tl.maximum(lane - 1, 0), 0), first.to(tl.float32))
    return starts, ends, first + tl.sum(tl.where(last, change, 0.0))


@triton.jit
def quantize(signal: tl.tensor, step: tl.tensor, limit: tl.tensor) -> tl.tensor:
    if step > 0:
        signal = tl.minimum(tl.maximum(signal, -limit), limit)
        signal = tl.floor((signal + limit) / step + 0.5) * step - limit
    return signal


@triton.jit
def _node(shift: tl.tensor, c: tl.tensor, table: tl.tensor, TABLE_ROWS: tl.constexpr) -> tl.tensor:
    """Return gain · G(shift). `c` points to the coefficients."""
    if TABLE_ROWS == 1:
        slope, bend = tl.load(c + COLUMN.value.slope), tl.load(c + COLUMN.value.bend)
        value = tl.sin(shift) * (slope * tl.cos(shift) + bend * tl.sin(shift))  # Eq. 7
    else:
        pattern = (tl.abs(shift) + FINEST).to(tl.int32, bitcast=True) & 0x7FFF_FFFF  # even a NaN's
        segment = tl.minimum((pattern - FINEST_BITS) >> SEGMENT_SHIFT, TABLE_ROWS // 2 - 1)
        line = table + 4 * segment + tl.where(shift < 0, 2, 0)
        value = tl.load(line) + tl.load(line + 1) * shift
    return tl.load(c + COLUMN.value.gain) * value


@triton.jit
def _weighted_sum(
    weights: tl.tensor, sources: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr
) -> tl.tensor:
    total = tl.zeros((BLOCK,), tl.float32)
    for k in range(count):
        total += tl.load(weights + k) * tl.load(sources + k * BLOCK)
    return total


# `most_points` depends on the other agents, so it must not select different code. Nor do the
# other sizes, so that a small self-check proves the code that then trains.
@triton.jit(do_not_specialize=["first_column", "state_columns", "most_points", "nodes", "delay"])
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
    points: tl.tensor,
    matrices: tl.tensor,
    shifts: tl.tensor,
    sampling: tl.tensor,
    keys: tl.tensor,
    elapsed: tl.tensor,
    history: tl.tensor,
    filters: tl.tensor,
    states: tl.tensor,
    scratch: tl.tensor,
    first_column: tl.tensor,
    state_columns: tl.tensor,
    most_points: tl.tensor,
    nodes: tl.tensor,
    delay: tl.tensor,
    COPIES: tl.constexpr,
    COLUMNS: tl.constexpr,
    TABLE_ROWS: tl.constexpr,
    INPUTS: tl.constexpr,
    BLOCK: tl.constexpr,
    IS_SHIFTED: tl.constexpr,
    IS_SAMPLED: tl.constexpr,
) -> None:
    b, lane = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    c, width = coefficients + b * COLUMNS, 2 * (FILTERS + most_points)
    mu, bias = tl.load(c + COLUMN.value.mu), tl.load(c + COLUMN.value.bias)
    dac_step, dac_range = tl.load(c + COLUMN.value.dac_step), tl.load(c + COLUMN.value.dac_range)
    drive_gain, kappa = tl.load(c + COLUMN.value.drive_gain), tl.load(c + COLUMN.value.kappa)
    low_rate, high_rate = tl.load(c + COLUMN.value.low_rate), tl.load(c + COLUMN.value.high_rate)
    level, noise = tl.load(c + COLUMN.value.level), tl.load(c + COLUMN.value.noise)
    phase_shift = tl.load(c + COLUMN.value.phase_shift)
    table, p = tables + tl.load(table_of + b) * TABLE_ROWS * 2, tl.load(points + b).to(tl.int32)
    matrix = matrices + b // COPIES * (FILTERS + most_points) * width
    own_mask, ring = mask + b // COPIES * (INPUTS + 1) * nodes, history + b * most_points * delay
    own_states = states + b * state_columns + first_column
    sources = scratch + b * width * BLOCK + lane
    key, now = tl.load(keys + b), tl.load(elapsed + b)
    low, high = tl.load(filters + 2 * b), tl.load(filters + 2 * b + 1)
    normals = tl.load(c + COLUMN.value.normals).to(tl.int32)
    pairs, used = (normals + 1) // 2, p + normals

    playing, beginning = tl.load(active + b), tl.load(continuing + b) == 0
    for start in range(0, tl.where(playing, 0, nodes), BLOCK):
        tl.store(own_states + start + lane, 0.0, start + lane < nodes)
    if playing & beginning & tl.load(resets + b):
        idle = _node(phase_shift, c, table, TABLE_ROWS) + level
        low = tl.where(high_rate > 0, idle, 0.0).to(tl.float64)
        high = low
        for start in range(0, most_points * delay, BLOCK):
            tl.store(ring + start + lane, 0.0, start + lane < most_points * delay)
    tl.debug_barrier()  # other lanes will read these zeros, and overwrite what was loaded above

    low, high = low - level, high - level
    stop = now + nodes * tl.where(playing, 1 + tl.where(beginning, tl.load(washout + b), 0), 0)
    head, done = (now % delay).to(tl.int32), tl.zeros((), tl.int32)
    while now < stop:
        count = tl.minimum(tl.minimum(nodes - done, delay - IS_SHIFTED), BLOCK)
        valid, last, node = lane < count, lane == count - 1, done + lane
        slot = tl.where(head + lane < delay, head + lane, head + lane - delay)
        u = bias * tl.load(own_mask + INPUTS * nodes + node, valid, 0.0)
        for k in tl.range(INPUTS, loop_unroll_factor=4):
            row = tl.load(own_mask + k * nodes + node, valid, 0.0)
            u += tl.load(inputs + b * INPUTS + k) * row  # Eq. 1
        phase = drive_gain * quantize(mu * u, dac_step, dac_range) + phase_shift

        for k in range(p):
            if IS_SHIFTED:
                row_of_shifts = shifts + (b // COPIES * most_points + k) * 2 * most_points
                following, delayed = (slot + 1) % delay, tl.zeros((BLOCK,), tl.float32)
                for j in range(p):
                    older = tl.load(ring + j * delay + slot, valid, 0.0)
                    later = tl.load(ring + j * delay + following, valid, 0.0)
                    delayed += tl.load(row_of_shifts + j) * older
                    delayed += tl.load(row_of_shifts + most_points + j) * later
            else:
                delayed = tl.load(ring + k * delay + slot, valid)
            shift = tl.where(valid, kappa * delayed + phase, 0.0)
            tl.store(sources + k * BLOCK, _node(shift, c, table, TABLE_ROWS))
        for pair in range(pairs):
            one, other = normal_pair(key, tl.cast(pair, tl.int64) * PAIR_SPACING + now + lane)
            tl.store(sources + (p + 2 * pair) * BLOCK, noise * one)
            tl.store(sources + (p + 2 * pair + 1) * BLOCK, noise * other)
        tl.debug_barrier()  # the compiler may give a node to another lane for what follows

        push = _weighted_sum(matrix + FILTERS, sources, used, BLOCK)
        low_starts, low_ends, low = low_pass(low, low_rate, push, valid, last)
        push = _weighted_sum(matrix + width + FILTERS, sources, used, BLOCK)
        high_starts, high_ends, high = low_pass(high, high_rate, push, valid, last)
        sample = tl.zeros((BLOCK,), tl.float32) if IS_SAMPLED else low_ends - high_ends
        for j in range(p):
            weights = matrix + (FILTERS + j) * width
            x = tl.load(weights) * low_starts + tl.load(weights + 1) * high_starts
            x += _weighted_sum(weights + FILTERS, sources, used, BLOCK)
            tl.store(ring + j * delay + slot, x, valid)
            if IS_SAMPLED:
                sample += tl.load(sampling + b // COPIES * most_points + j) * x
        tl.store(own_states + node, sample, valid)
        tl.debug_barrier()  # the next pass may read these slots
        now += count
        head, done = (head + count) % delay, (done + count) % nodes

    tl.store(elapsed + b, now)
    tl.store(filters + 2 * b, low + level, playing)
    tl.store(filters + 2 * b + 1, high + level, playing)
