"""The replay update in Triton: one program per agent, with its weights held in registers.

A node vector is split into two power-of-two blocks (600 = 512 + 88 of 128), so that padding
costs little. Loads run ahead of the arithmetic: rows by one sample, their addresses by two.
"""

from typing import Any

import triton
import triton.language as tl

from rc_rl.kernels import replay
from rc_rl.kernels.random.cuda import below

TINY = tl.constexpr(replay.TINY)


def run(*arguments: Any) -> None:
    *tensors, batch_size = arguments
    features, *_, weights, _ = tensors
    agents, actions, nodes = weights.shape
    head = 1 << (nodes.bit_length() - 1)
    tail = triton.next_power_of_2(max(nodes - head, 1))
    padded_actions = triton.next_power_of_2(actions)
    warps = min(triton.next_power_of_2(triton.cdiv(padded_actions * (head + tail), 2048)), 16)
    update_kernel[(agents,)](
        *tensors,
        RING=features.shape[1],
        NODES=nodes,
        ACTIONS=actions,
        BATCH=batch_size,
        HEAD=head,
        TAIL=tail,
        PADDED_ACTIONS=padded_actions,
        num_warps=warps,
    )


@triton.jit
def _load_row(
    row: tl.tensor, wanted: tl.tensor, NODES: tl.constexpr, HEAD: tl.constexpr, TAIL: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    head, tail = tl.arange(0, HEAD)[None, :], HEAD + tl.arange(0, TAIL)[None, :]
    return tl.load(row + head, wanted, 0.0), tl.load(row + tail, wanted & (tail < NODES), 0.0)


@triton.jit
def update_kernel(
    features: tl.tensor,
    transitions: tl.tensor,
    oldest: tl.tensor,
    total: tl.tensor,
    learning: tl.tensor,
    alpha: tl.tensor,
    normalized: tl.tensor,
    keys: tl.tensor,
    weights: tl.tensor,
    td_error: tl.tensor,
    RING: tl.constexpr,
    NODES: tl.constexpr,
    ACTIONS: tl.constexpr,
    BATCH: tl.constexpr,
    HEAD: tl.constexpr,
    TAIL: tl.constexpr,
    PADDED_ACTIONS: tl.constexpr,
) -> None:
    b = tl.program_id(0).to(tl.int64)  # offsets into `features` pass 2³¹
    error_sum = tl.zeros((), tl.float32)
    if tl.load(learning + b):
        rows, entries = features + b * RING * NODES, transitions + b * RING * 4
        key, rate, divide = tl.load(keys + b), tl.load(alpha + b), tl.load(normalized + b)
        first, held = tl.load(oldest + b), tl.load(total + b) - tl.load(oldest + b)
        draw = (first + held) * BATCH
        actions = tl.arange(0, PADDED_ACTIONS)
        real = actions < ACTIONS
        own = weights + (b * ACTIONS + actions[:, None]) * NODES
        head, tail = tl.arange(0, HEAD)[None, :], HEAD + tl.arange(0, TAIL)[None, :]
        w_head = tl.load(own + head, real[:, None], 0.0)
        w_tail = tl.load(own + tail, real[:, None] & (tail < NODES), 0.0)

        entry = entries + (first + below(key, draw, held)) % RING * 4
        entry_ahead = entries + (first + below(key, draw + 1, held)) % RING * 4
        row, row_ahead = tl.load(entry).to(tl.int64), tl.load(entry_ahead).to(tl.int64)
        x_head, x_tail = _load_row(rows + row * NODES, row >= 0, NODES, HEAD, TAIL)
        y_head, y_tail = _load_row(rows + (row + 1) % RING * NODES, row >= 0, NODES, HEAD, TAIL)
        for k in range(BATCH):
            x0, x1 = x_head.to(tl.float32), x_tail.to(tl.float32)
            y0, y1 = y_head.to(tl.float32), y_tail.to(tl.float32)  # y is x′
            action, reward, discount = tl.load(entry + 1), tl.load(entry + 2), tl.load(entry + 3)

            more, row = tl.full((), BATCH, tl.int32) > k + 1, row_ahead
            x_head, x_tail = _load_row(rows + row * NODES, more, NODES, HEAD, TAIL)
            y_head, y_tail = _load_row(rows + (row + 1) % RING * NODES, more, NODES, HEAD, TAIL)
            entry = entry_ahead
            entry_ahead = entries + (first + below(key, draw + k + 2, held)) % RING * 4
            row_ahead = tl.load(entry_ahead).to(tl.int64)

            taken = actions == action.to(tl.int32)
            values = tl.sum(w_head * x0, 1) + tl.sum(w_tail * x1, 1)
            next_values = tl.sum(w_head * y0, 1) + tl.sum(w_tail * y1, 1)
            target = reward + discount * tl.max(tl.where(real, next_values, -float("inf")))
            delta = target - tl.sum(tl.where(taken, values, 0.0))
            norm = tl.sum(x0 * x0) + tl.sum(x1 * x1)
            step = tl.where(taken, delta * tl.where(divide, rate / (norm + TINY), rate), 0.0)
            w_head += step[:, None] * x0  # Eq. 6
            w_tail += step[:, None] * x1
            error_sum += tl.abs(delta)

        tl.store(own + head, w_head, real[:, None])
        tl.store(own + tail, w_tail, real[:, None] & (tail < NODES))
    tl.store(td_error + b, error_sum / BATCH)
