"""The record's book-keeping in Numba."""

import numpy as np

from rc_rl.kernels.record import BAD_INPUT, BAD_REWARD
from rc_rl.kernels.simd import kernel


@kernel
def run(
    inputs: np.ndarray,
    reward: np.ndarray,
    td_error: np.ndarray,
    time: np.ndarray,
    last: np.ndarray,
    budget: np.ndarray,
    returns: np.ndarray,
    td_sums: np.ndarray,
    lengths: np.ndarray,
    largest_reward: np.ndarray,
    steps: np.ndarray,
    episode: np.ndarray,
    fault: np.ndarray,
    active: np.ndarray,
    in_budget: np.ndarray,
) -> None:
    for b in range(len(inputs)):
        if not active[b]:
            in_budget[b] = False
            continue
        for i in range(inputs.shape[1] - 1, -1, -1):
            if not np.isfinite(inputs[b, i]):
                fault[b] = BAD_INPUT + i
        if not np.isfinite(reward[b]):
            fault[b] = BAD_REWARD
        if fault[b]:
            active[b] = in_budget[b] = False
            continue
        slot = episode[b] % returns.shape[1]
        if time[b] == 0:
            returns[b, slot], td_sums[b, slot] = 0, 0
        returns[b, slot] += reward[b]
        td_sums[b, slot] += td_error[b]
        lengths[b, slot] = time[b]
        largest_reward[b] = max(largest_reward[b], abs(reward[b]))
        steps[b] += time[b] > 0
        episode[b] += last[b]
        in_budget[b] = episode[b] < budget[b, 0] and steps[b] < budget[b, 1]
        active[b] = in_budget[b] or (not last[b] and episode[b] < budget[b, 2])
