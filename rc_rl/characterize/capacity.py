"""What a reservoir can compute: linear memory capacity, NARMA10 and kernel rank."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from rc_rl.config.settings import Part
from rc_rl.errors import UserError
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys, uniform
from rc_rl.reservoirs import Reservoir
from rc_rl.training.stepper import computing_on

LAGS = 200  # also the wash-out
TRAIN, VALIDATE, TEST = 4000, 1000, 2000
LENGTH = LAGS + TRAIN + VALIDATE + TEST
RIDGES = 10.0 ** np.arange(-13, 0)  # relative to the Gram matrix's largest eigenvalue
BASELINE_TAPS = 50
RANK_STRIDE, RANK_TOLERANCE = 3, 1e-3
MAX_NODES = 2000
PIECE_BYTES = 2**29


class Capacity(NamedTuple):
    memory: np.ndarray  # [LAGS]: the held-out R² of the input 1, 2, … periods ago
    narma10: float  # test NMSE
    narma10_linear: float  # the same for a linear filter of the input
    kernel_rank: int


def narma10(inputs: np.ndarray) -> np.ndarray:
    """y[t + 1] for each t, from inputs on [0, 0.5] (Atiya & Parlos, 2000). It may blow up."""
    u, y = [0.0] * 9 + inputs.tolist(), [0.0] * 10
    for t in range(9, len(u)):
        y.append(0.3 * y[t] + 0.05 * y[t] * sum(y[t - 9 :]) + 1.5 * u[t - 9] * u[t] + 0.1)
    return np.array(y[10:])


def probe(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A seed's input on [0, 0.5] and its NARMA10 series: the first stretch that stays bounded."""
    key, counters = stream_keys([seed], Purpose.PROBE), torch.arange(LENGTH)
    while True:
        inputs = uniform(key, counters).double().numpy() / 2
        if (series := narma10(inputs)).max() < 2:
            return inputs, series
        counters += LENGTH


def held_out_error(states: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Test NMSE of ridge regression on each column of `targets`; validation picks the ridge."""
    cuts = [LAGS, LAGS + TRAIN, LAGS + TRAIN + VALIDATE]
    (_, x, x_check, x_test), (_, y, y_check, y_test) = (
        np.split(each - each[LAGS : cuts[1]].mean(0, dtype=float), cuts)
        for each in (states, targets)
    )
    spectrum, basis = np.linalg.eigh(x.T @ x)
    moments, x_check, x_test = basis.T @ (x.T @ y), x_check @ basis, x_test @ basis
    weights = [moments / (spectrum[:, None] + ridge * spectrum[-1] + 1e-300) for ridge in RIDGES]
    best = np.argmin([((x_check @ w - y_check) ** 2).mean(0) for w in weights], axis=0)
    chosen = np.array(weights)[best, :, np.arange(len(best))].T
    return ((x_test @ chosen - y_test) ** 2).mean(0) / y_test.var(0)


def measure(
    parts: Sequence[Part[Reservoir]], seeds: Sequence[int], device: torch.device
) -> Iterator[Capacity]:
    """For each agent in turn. They must be fit to share a batch."""
    nodes = parts[0].component.size(parts[0].settings, [""])
    piece = max(PIECE_BYTES // (8 * LENGTH * nodes), 1)
    for start in range(0, len(seeds), piece):
        own = slice(start, start + piece)
        inputs, series = map(np.array, zip(*map(probe, seeds[own]), strict=True))
        # NARMA10 takes its input as it is, by convention; the other two take it on [−1, 1].
        raw, centred = (
            _states(parts[own], seeds[own], u, device) for u in (inputs, 4 * inputs - 1)
        )
        for b in range(len(inputs)):
            past = np.column_stack([np.roll(inputs[b], lag) for lag in range(LAGS + 1)])
            square = centred[b, LAGS::RANK_STRIDE][: centred.shape[2]].astype(float)
            yield Capacity(
                memory=np.maximum(1 - held_out_error(centred[b], past[:, 1:]), 0),
                narma10=held_out_error(raw[b], series[b, :, None])[0],
                narma10_linear=held_out_error(past[:, :BASELINE_TAPS], series[b, :, None])[0],
                kernel_rank=int(np.linalg.matrix_rank(square, rtol=RANK_TOLERANCE)),
            )


def _states(
    parts: Sequence[Part[Reservoir]],
    seeds: Sequence[int],
    inputs: np.ndarray,
    device: torch.device,
) -> np.ndarray:
    """[B, LENGTH] → [B, LENGTH, nodes]."""
    with computing_on(device, len(seeds)), device:
        reservoir = parts[0].component(seeds, 1, configs=[part.settings for part in parts])
        states = torch.empty(len(seeds), LENGTH, reservoir.nodes)
        for t, column in enumerate(torch.tensor(inputs).T):
            states[:, t] = reservoir(column[:, None])
    if not states.isfinite().all():
        raise UserError(
            f"The states of {type(reservoir).__name__} do not stay finite. Choose stable settings."
        )
    return states.cpu().numpy()
