"""The replay update in Triton: one program per agent.

Weights that fit stay in registers for the whole minibatch, while the rows of later samples are
copied into shared memory. Larger weights stay in global memory, and pass through in blocks.
"""

from typing import Any

import triton
import triton.language as tl

from rc_rl.kernels import replay
from rc_rl.kernels.programs import launch
from rc_rl.kernels.random.cuda import below

TINY = tl.constexpr(replay.TINY)

STAGES = tl.constexpr(5)  # the sample in use, and four on their way
MAX_HELD_NODES = 1280  # so that the rows in flight fit the 48 kB of shared memory of any GPU
MAX_HELD_ACTIONS, MAX_HELD_WEIGHTS = 32, 20_480  # with padding; more spill out of the registers
WEIGHTS_PER_WARP, MAX_WARPS = 2048, 8


def run(*arguments: Any) -> None:
    *tensors, batch_size = arguments
    features, *_, weights, _, allowed = tensors
    agents, actions, nodes = weights.shape
    sizes = {"RING": features.shape[1], "NODES": nodes, "ACTIONS": actions, "BATCH": batch_size}
    sizes["HAS_MASKS"] = allowed.shape[1] > 1
    # Two power-of-two blocks pad less than one: 600 nodes are 512, and 88 of 128.
    head = 1 << (nodes.bit_length() - 1)
    tail = triton.next_power_of_2(max(nodes - head, 1))
    padded_actions = triton.next_power_of_2(actions)
    held = padded_actions * (head + tail)
    warps = min(triton.next_power_of_2(triton.cdiv(held, WEIGHTS_PER_WARP)), MAX_WARPS)
    is_held = nodes <= MAX_HELD_NODES and actions <= MAX_HELD_ACTIONS and held <= MAX_HELD_WEIGHTS
    if not is_held:  # a block smaller than the 128 threads would let two update the same weight
        head, warps = min(max(triton.next_power_of_2(nodes), 128), 1024), 4
    sizes |= {"IS_HELD": is_held, "HEAD": head, "TAIL": tail, "PADDED_ACTIONS": padded_actions}
    # A product fused into a sum's first addition would round differently in each of the threads
    # that hold a copy of that sum, and the bits would depend on which of them wrote last.
    launch(update_kernel, agents, *tensors, **sizes, warps=warps, enable_fp_fusion=False)


@triton.jit
def _sample(
    entries: tl.tensor,
    key: tl.tensor,
    first: tl.tensor,
    end: tl.tensor,
    k: tl.tensor,
    RING: tl.constexpr,
    BATCH: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Sample k of the transitions first … end − 1: its row, action, reward and discount."""
    entry = entries + (first + below(key, end * BATCH + k, end - first)) % RING * 4
    row, action = tl.load(entry).to(tl.int64), tl.load(entry + 1).to(tl.int32)
    return row, action, tl.load(entry + 2), tl.load(entry + 3)


@triton.jit
def _dot(left: tl.tensor, right: tl.tensor, NODES: tl.constexpr, BLOCK: tl.constexpr) -> tl.tensor:
    products = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, NODES, BLOCK):
        node = start + tl.arange(0, BLOCK)
        one = tl.load(left + node, node < NODES, 0.0).to(tl.float32)
        products = tl.fma(one, tl.load(right + node, node < NODES, 0.0).to(tl.float32), products)
    return tl.sum(products)


@triton.jit
def update_kernel(
    features: tl.tensor,
    transitions: tl.tensor,
    oldest: tl.tensor,
    total: tl.tensor,
    active: tl.tensor,
    continuing: tl.tensor,
    paused: tl.tensor,
    alpha: tl.tensor,
    normalized: tl.tensor,
    keys: tl.tensor,
    weights: tl.tensor,
    td_error: tl.tensor,
    allowed: tl.tensor,
    RING: tl.constexpr,
    NODES: tl.constexpr,
    ACTIONS: tl.constexpr,
    BATCH: tl.constexpr,
    HAS_MASKS: tl.constexpr,
    IS_HELD: tl.constexpr,
    HEAD: tl.constexpr,
    TAIL: tl.constexpr,
    PADDED_ACTIONS: tl.constexpr,
) -> None:
    b = tl.program_id(0).to(tl.int64)  # offsets into `features` pass 2³¹
    if not (tl.load(active + b) & tl.load(continuing + b) & (tl.load(paused + b) == 0)):
        tl.store(td_error + b, 0.0)
        return

    first, end = tl.load(oldest + b), tl.load(total + b)
    error_sum = tl.zeros((), tl.float32)
    rows, entries = features + b * RING * NODES, transitions + b * RING * 4
    key, rate, divide = tl.load(keys + b), tl.load(alpha + b), tl.load(normalized + b)
    if IS_HELD:
        actions = tl.arange(0, PADDED_ACTIONS)
        real = actions < ACTIONS
        own = weights + (b * ACTIONS + actions[:, None]) * NODES
        head, tail = tl.arange(0, HEAD)[None, :], HEAD + tl.arange(0, TAIL)[None, :]
        w_head = tl.load(own + head, real[:, None], 0.0)
        w_tail = tl.load(own + tail, real[:, None] & (tail < NODES), 0.0)

        for k in tl.range(BATCH, num_stages=STAGES):
            row, action, reward, discount = _sample(entries, key, first, end, k, RING, BATCH)
            x, y = rows + row * NODES, rows + (row + 1) % RING * NODES  # y is x′
            x_head, y_head = tl.load(x + head).to(tl.float32), tl.load(y + head).to(tl.float32)
            x_tail = tl.load(x + tail, tail < NODES, 0.0).to(tl.float32)
            y_tail = tl.load(y + tail, tail < NODES, 0.0).to(tl.float32)

            taken = actions == action
            values = tl.sum(w_head * x_head, 1) + tl.sum(w_tail * x_tail, 1)
            next_values = tl.sum(w_head * y_head, 1) + tl.sum(w_tail * y_tail, 1)
            counts = real
            if HAS_MASKS:
                counts = (
                    tl.load(allowed + (b * RING + (row + 1) % RING) * ACTIONS + actions, real, 0)
                    != 0
                )
            target = reward + discount * tl.max(tl.where(counts, next_values, -float("inf")))
            delta = target - tl.sum(tl.where(taken, values, 0.0))
            norm = tl.sum(x_head * x_head) + tl.sum(x_tail * x_tail)
            step = tl.where(taken, delta * tl.where(divide, rate / (norm + TINY), rate), 0.0)
            w_head = tl.fma(step[:, None], x_head, w_head)  # Eq. 6
            w_tail = tl.fma(step[:, None], x_tail, w_tail)
            error_sum += tl.abs(delta)

        tl.store(own + head, w_head, real[:, None])
        tl.store(own + tail, w_tail, real[:, None] & (tail < NODES))
    else:
        own = weights + b * ACTIONS * NODES
        for k in range(BATCH):
            row, action, reward, discount = _sample(entries, key, first, end, k, RING, BATCH)
            x, x_next = rows + row * NODES, rows + (row + 1) % RING * NODES
            best = tl.full((), -float("inf"), tl.float32)
            for a in range(ACTIONS):
                value = _dot(own + a * NODES, x_next, NODES, HEAD)
                if HAS_MASKS:
                    counts = tl.load(allowed + (b * RING + (row + 1) % RING) * ACTIONS + a) != 0
                    value = tl.where(counts, value, best)
                best = tl.maximum(best, value)
            w = own + action * NODES
            delta = reward + discount * best - _dot(w, x, NODES, HEAD)
            step = delta * tl.where(divide, rate / (_dot(x, x, NODES, HEAD) + TINY), rate)
            for start in range(0, NODES, HEAD):
                node = start + tl.arange(0, HEAD)
                change = step * tl.load(x + node, node < NODES, 0.0).to(tl.float32)
                tl.store(w + node, tl.load(w + node, node < NODES, 0.0) + change, node < NODES)
            tl.debug_barrier()  # the next sample reads weights that other threads wrote
            error_sum += tl.abs(delta)
    tl.store(td_error + b, error_sum / BATCH)
