"""A delay equation's periods in plain torch."""

import torch
from torch import Tensor

from rc_rl.kernels.equation import Program
from rc_rl.kernels.random.reference import normal_pair
from rc_rl.kernels.reservoir import PAIR_SPACING

OPERATIONS = {name: getattr(torch, name) for name in ("where", "sqrt", "sin", "cos", "exp", "log")}


def run(
    levels: Tensor,  # [B, N]: the drive in each node interval
    periods: Tensor,  # [B] int64: how often to play them; with 0, a row's node states are 0
    restarts: Tensor,  # [B] bool: return to the start first
    parameters: Tensor,  # [B, P] float64
    start: Tensor,  # [B, V] float64
    steps: Tensor,  # [B] int64: in each node interval
    lags: Tensor,  # [B, D] int64: each delay, rounded up to whole samples
    weights: Tensor,  # [B, D, 4] float64: of the samples from lag + 1 back to lag − 2
    rings: Tensor,  # [B] int64: the samples of a row's history that are in use
    keys: Tensor,  # [B] int64
    is_noisy: Tensor,  # [B] bool
    elapsed: Tensor,  # [B] int64, advanced: node intervals so far
    newest: Tensor,  # [B] int64, advanced: the number of the latest sample
    state: Tensor,  # [B, V] float64, advanced
    history: Tensor,  # [B, C, samples] float64, advanced
    states: Tensor,  # [B, ≥ N], written from `first_column` on: the node states
    first_column: int,
    program: Program,
) -> None:
    f, channels = program.functions(OPERATIONS), history.shape[1]
    states = states[:, first_column : first_column + levels.shape[1]].zero_()
    again = restarts & (periods > 0)
    state[again], newest[again], history[again, :, 0] = start[again], 0, start[again, :channels]

    def past(rows: Tensor, ahead: int) -> list[Tensor]:
        around = (newest[rows, None] + ahead - lags[rows])[..., None] + torch.arange(-1, 3).to(lags)
        samples = history[rows[:, None, None], :, around.clamp(min=0) % rings[rows, None, None]]
        return list((weights[rows, ..., None] * samples).cumsum(2)[:, :, -1].flatten(1).T)

    def noise(rows: Tensor, step: int) -> list[Tensor]:
        counters = elapsed[rows] * steps[rows] + step
        pairs = (
            normal_pair(keys[rows], counters + PAIR_SPACING * n) for n in range(program.noises // 2)
        )
        return [each.double() * is_noisy[rows] for pair in pairs for each in pair]

    def play_a_period(rows: Tensor, count: int) -> None:
        (fixed,), x = f["prepare"](parameters[rows].T), state[rows].T
        for node, level in enumerate(levels[rows].T.double()):
            (held,) = f["hold"](fixed, [level])
            for step in range(count):
                delayed = [each for ahead in range(3) for each in past(rows, ahead)]
                x, samples = f["step"](held, x, delayed, noise(rows, step))
                for half in torch.stack(samples, 1).split(channels, 1):
                    newest[rows] += 1
                    history[rows, :, newest[rows] % rings[rows]] = half
            elapsed[rows] += 1
            states[rows, node] = f["detect"](held, x)[0][0].float()
        state[rows] = torch.stack(list(x), 1)

    for period in range(int(periods.max())):
        for count in steps[periods > period].unique().tolist():
            play_a_period(torch.where((periods > period) & (steps == count))[0], count)
