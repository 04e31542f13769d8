"""A delay equation in Numba. Each step waits for the one before, so the lanes are different rows.

Rows with as many steps form a group. For a block of steps, each row's delayed values are copied
into its lane, and afterwards its new samples are copied back.
"""

import hashlib
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from rc_rl.kernels.equation import Program
from rc_rl.kernels.equation.vectors import apply
from rc_rl.kernels.random.cpu import normal_pairs
from rc_rl.kernels.reservoir import PAIR_SPACING
from rc_rl.kernels.simd import f32, helper, kernel_with_scratch
from rc_rl.kernels.taped import Call, with_binding

LANES, BLOCK = 8, 64
u64 = np.uint64  # an unsigned index spares Numba's check for a negative one


def _bind(*arguments: Any) -> Call:
    *tensors, program = arguments
    levels, _, _, parameters, start, _, lags, *_, history, _, _ = tensors
    channels = history.shape[1]
    # The parts of the scratch: a level or a node's state, and then the program's tuples.
    sizes = 1, parameters.shape[1], program.fixed, program.held, start.shape[1]
    of_a_block = (
        (2 * BLOCK + 1) * channels * lags.shape[1],
        2 * BLOCK * channels,
        BLOCK * program.noises,
    )
    ends = torch.tensor(sizes + of_a_block, device="cpu").cumsum(0)
    scratch = start.new_empty((int(ends[-1]), LANES))
    numbers = lags.new_empty(len(levels) + LANES + BLOCK), levels.new_empty((2, BLOCK))
    compiled: Any = _compiled(program)
    return compiled.bind(*tensors, ends, scratch, *numbers)


run = with_binding(_bind)


@helper
def _read_delayed(
    ring: np.ndarray, oldest: int, weights: np.ndarray, count: int, out: np.ndarray, stride: int
) -> None:
    """Write `count` values to every `stride`th place. The first is of the samples from `oldest`."""
    w0, w1, w2, w3, size = weights[0], weights[1], weights[2], weights[3], len(ring)
    place = max(oldest, 0) % size
    if w1 == 1 and oldest >= 0 and place + count < size:  # a whole lag, and no end of the ring
        for n in range(count):
            out[u64(n * stride)] = ring[u64(place + 1 + n)]
        return
    a = b = c = 0.0
    for n in range(count + 3):
        d = ring[u64(place)]
        if n >= 3:
            out[u64((n - 3) * stride)] = b if w1 == 1 else w0 * a + w1 * b + w2 * c + w3 * d
        a, b, c = b, c, d
        place += oldest + n >= 0
        place = 0 if place == size else place


@helper
def _write_samples(
    ring: np.ndarray, first: int, count: int, samples: np.ndarray, stride: int
) -> None:
    place = first % len(ring)
    before_the_end = min(count, len(ring) - place)
    for n in range(before_the_end):
        ring[u64(place + n)] = samples[u64(n * stride)]
    for n in range(before_the_end, count):
        ring[u64(n - before_the_end)] = samples[u64(n * stride)]


@helper
def _next_group(first: int, is_waiting: np.ndarray, steps: np.ndarray, group: np.ndarray) -> int:
    """Fill `group` with waiting rows that have as many steps as the `first`. Returns how many."""
    size = 0
    for b in range(first, len(steps)):
        if is_waiting[b] and steps[b] == steps[first]:
            group[size], is_waiting[b] = b, False
            size += 1
            if size == LANES:
                break
    return size


@lru_cache(maxsize=64)
def _compiled(program: Program) -> Callable[..., None]:
    source, noises = program.source, program.noises

    def solve(
        levels: np.ndarray,
        periods: np.ndarray,
        restarts: np.ndarray,
        parameters: np.ndarray,
        start: np.ndarray,
        steps: np.ndarray,
        lags: np.ndarray,
        weights: np.ndarray,
        rings: np.ndarray,
        keys: np.ndarray,
        is_noisy: np.ndarray,
        elapsed: np.ndarray,
        newest: np.ndarray,
        state: np.ndarray,
        history: np.ndarray,
        states: np.ndarray,
        first_column: int,
        ends: np.ndarray,
        scratch: np.ndarray,
        wholes: np.ndarray,
        normals: np.ndarray,
    ) -> None:
        (rows, nodes), variables = levels.shape, state.shape[1]
        channels, delays = history.shape[1], lags.shape[1]
        taps = channels * delays
        given, fixed, held, x, past, samples, noise, _ = ends
        flat, zero = scratch.reshape(-1), np.int64(0)
        is_waiting, group = wholes[:rows], wholes[rows : rows + LANES]
        hashes = wholes[rows + LANES :].view(u64)

        most_periods = 0
        for b in range(rows):
            most_periods = max(most_periods, periods[b])
            for node in range(0 if periods[b] else nodes):
                states[b, first_column + node] = 0
            for v in range(variables if periods[b] and restarts[b] else 0):
                state[b, v], newest[b] = start[b, v], 0
                if v < channels:
                    history[b, v, 0] = start[b, v]

        for period in range(most_periods):
            for b in range(rows):
                is_waiting[b] = periods[b] > period
            for leader in range(rows):
                if not is_waiting[leader]:
                    continue
                own, count, block = (
                    group[: _next_group(leader, is_waiting, steps, group)],
                    steps[leader],
                    BLOCK,
                )
                flat[:] = 0
                for lane, b in enumerate(own):
                    for n in range(parameters.shape[1]):
                        scratch[given + n, lane] = parameters[b, n]
                    for v in range(variables):
                        scratch[x + v, lane] = state[b, v]
                    for d in range(delays):
                        block = min(block, lags[b, d] // 2 - 1)
                apply(source, LANES, "prepare", scratch, (given,), (fixed,))

                node = within = 0
                for first in range(0, nodes * count, block):
                    length = min(block, nodes * count - first)
                    for lane, b in enumerate(own):
                        for tap in range(taps):
                            d, c = divmod(tap, channels)
                            ring, oldest = history[b, c, : rings[b]], newest[b] - lags[b, d] - 1
                            out = flat[(past + tap) * LANES + lane :]
                            _read_delayed(
                                ring, oldest, weights[b, d], 2 * length + 1, out, taps * LANES
                            )
                        for pair in range(noises // 2 if is_noisy[b] else 0):
                            counter = elapsed[b] * count + first + PAIR_SPACING * pair
                            ones, others = normals[0, :length], normals[1, :length]
                            normal_pairs(keys[b], counter, f32(1), ones, others, hashes)
                            for k in range(length):
                                scratch[noise + k * noises + 2 * pair, lane] = ones[k]
                                scratch[noise + k * noises + 2 * pair + 1, lane] = others[k]
                    for k in range(length):
                        if not within:
                            for lane, b in enumerate(own):
                                scratch[0, lane] = levels[b, node]
                            apply(source, LANES, "hold", scratch, (fixed, zero), (held,))
                        arguments = held, x, past + 2 * k * taps, noise + k * noises
                        apply(
                            source,
                            LANES,
                            "step",
                            scratch,
                            arguments,
                            (x, samples + 2 * k * channels),
                        )
                        within += 1
                        if within == count:
                            apply(source, LANES, "detect", scratch, (held, x), (zero,))
                            for lane, b in enumerate(own):
                                states[b, first_column + node] = scratch[0, lane]
                            node, within = node + 1, 0
                    for lane, b in enumerate(own):
                        for c in range(channels):
                            new = flat[(samples + c) * LANES + lane :]
                            ring = history[b, c, : rings[b]]
                            _write_samples(ring, newest[b] + 1, 2 * length, new, channels * LANES)
                        newest[b] += 2 * length
                for lane, b in enumerate(own):
                    elapsed[b] += nodes
                    for v in range(variables):
                        state[b, v] = scratch[x + v, lane]

    solve.__qualname__ = f"solve_{hashlib.sha256(source.encode()).hexdigest()[:12]}"  # in the cache
    return kernel_with_scratch(solve)
