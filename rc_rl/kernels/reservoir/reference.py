"""The reservoir step in plain torch."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from rc_rl.kernels.random.reference import normal_pair
from rc_rl.kernels.reservoir import (
    FINEST,
    FINEST_BITS,
    LAST_SEGMENT,
    OWN_NOISE_KEY,
    SEGMENT_SHIFT,
    SEPARATION,
    Coefficients,
)


def run(
    inputs: Tensor,  # [B, I]
    active: Tensor,  # [B] bool: false skips the agent
    continuing: Tensor,  # [B] bool: false for an episode's first input, to which the next two apply
    resets: Tensor,  # [B] bool: return to rest first
    washout: Tensor,  # [B] int64: extra mask periods
    mask: Tensor,  # [B / C, I + 1, N]: C rows in turn share one
    coefficients: Tensor,  # [B, 17]
    tables: Tensor,  # [T, 2 (LAST_SEGMENT + 1), 2]: G = [0] + [1] · d; or [1, 1, 2] for cos²
    table_of: Tensor,  # [B] int64: each row's
    substeps: Tensor,  # [B] int64
    keys: Tensor,  # [B] int64
    elapsed: Tensor,  # [B] int64, advanced: sub-steps so far
    history: Tensor,  # [B, ≥ L], advanced: a ring of the last L = delay · substeps + 1 values of x
    filters: Tensor,  # [B, 2] float64, advanced: low and high
    states: Tensor,  # [B, N], written: x at the end of each node
    delay: int,
) -> None:
    resting = active & ~continuing & resets
    history[resting], filters[resting] = 0, rest(coefficients, tables, table_of)[resting]
    periods = active * (1 + ~continuing * washout)
    c = Coefficients(*coefficients.T[..., None])
    phase = c.drive_gain * drive(inputs, mask, coefficients) + c.phase_shift
    for period in range(int(periods.max())):
        for count in substeps[periods > period].unique().tolist():
            (agents,) = torch.where((periods > period) & (substeps == count))
            ring, carried = history[agents, : delay * count + 1], filters[agents]
            fine_phase = phase[agents].repeat_interleave(count, 1)
            node = partial(_node, coefficients[agents], tables, table_of[agents])
            x = _period(
                node, fine_phase, coefficients[agents], keys[agents], elapsed[agents], ring, carried
            )
            history[agents, : ring.shape[1]], filters[agents] = ring, carried
            states[agents] = x[:, count - 1 :: count]
            elapsed[agents] += x.shape[1]


def drive(inputs: Tensor, mask: Tensor, coefficients: Tensor) -> Tensor:
    """The level u [B, N] of each node, as the DAC puts it out."""
    c = Coefficients(*coefficients.T[..., None])
    return quantize(c.mu * masked(inputs, c.bias, mask), c.dac_step, c.dac_range)


def masked(inputs: Tensor, bias: Tensor, mask: Tensor) -> Tensor:
    """M (s, b) of Eq. 1."""
    mask = mask.repeat_interleave(len(inputs) // len(mask), 0)
    return (torch.cat([inputs, bias], 1)[..., None] * mask).sum(1)


def rest(coefficients: Tensor, tables: Tensor, table_of: Tensor) -> Tensor:
    """The filters [B, 2] that give x = 0. A high-pass has then taken up all of the idle f."""
    c = Coefficients(*coefficients.T[..., None])
    idle = _node(coefficients, tables, table_of, c.phase_shift) + c.level
    return torch.where(c.high_rate > 0, idle, 0).double().expand(-1, 2)


def _node(coefficients: Tensor, tables: Tensor, table_of: Tensor, shift: Tensor) -> Tensor:
    """gain · G(shift)."""
    c = Coefficients(*coefficients.T[..., None])
    if tables.shape[1] == 1:
        return -c.gain * torch.sin(c.two_phi + shift) * torch.sin(shift)  # Eq. 7
    segment = ((shift.abs() + FINEST).view(torch.int32) - FINEST_BITS) >> SEGMENT_SHIFT
    line = tables[table_of[:, None], 2 * segment.clamp(0, LAST_SEGMENT) + (shift < 0)]
    return c.gain * (line[..., 0] + line[..., 1] * shift)


def quantize(signal: Tensor, step: Tensor, limit: Tensor) -> Tensor:
    """Round to the levels −limit, −limit + step, …, limit, wherever step > 0."""
    level = ((signal.clamp(-limit, limit) + limit) / step + 0.5).floor()
    return torch.where(step > 0, level * step - limit, signal)


def _period(
    node: Callable[[Tensor], Tensor],
    phase: Tensor,
    coefficients: Tensor,
    keys: Tensor,
    elapsed: Tensor,
    ring: Tensor,
    filters: Tensor,
) -> Tensor:
    """x at every sub-step of one period. Within one delay, f depends on known history only."""
    c = Coefficients(*coefficients.T[..., None])
    length, pieces = ring.shape[1], []
    filters -= c.level
    for block in phase.split(length - 1, 1):
        now = elapsed[:, None] + torch.arange(block.shape[1], device=elapsed.device)
        start = node(c.kappa * ring.gather(1, now % length) + block)
        end = node(c.kappa * ring.gather(1, (now + 1) % length) + block)
        shared, own = _normals(keys, now), _normals(keys ^ OWN_NOISE_KEY, now)
        own = own * (c.high_rate * SEPARATION > c.low_rate)
        low_push = c.low_rate * end + c.low_slope * (start - end) + c.low_noise * shared
        high_push = c.high_rate * end + c.high_slope * (start - end) + c.shared_noise * shared
        low = _low_pass(filters[:, :1], c.low_rate, low_push)
        high = _low_pass(filters[:, 1:], c.high_rate, high_push + c.high_noise * own)
        pieces.append((low - high).to(ring.dtype))
        ring.scatter_(1, now % length, pieces[-1])
        filters[:, 0], filters[:, 1] = low[:, -1], high[:, -1]
        elapsed = elapsed + block.shape[1]
    filters += c.level
    return torch.cat(pieces, 1)


def _normals(keys: Tensor, now: Tensor) -> Tensor:
    """One for each sub-step. Each pair serves two."""
    return torch.where(now % 2 == 0, *normal_pair(keys[:, None], now // 2))


def _low_pass(first: Tensor, rate: Tensor, push: Tensor) -> Tensor:
    """z ← (1 − rate) z + push along the last axis, in log₂ n passes."""
    z, keep, shift = torch.cat([first, push.double()], 1), 1 - rate.double(), 1
    while shift < z.shape[1]:
        z[:, shift:] += keep * z[:, :-shift]
        keep, shift = keep * keep, 2 * shift
    return z[:, 1:]
