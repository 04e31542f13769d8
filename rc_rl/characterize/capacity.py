"""What a reservoir can compute: memory, three usual tasks, capacity by degree, and consistency."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from rc_rl.characterize import probes
from rc_rl.characterize.regression import WASHOUT, held_out, held_out_error, taps
from rc_rl.config.settings import Part
from rc_rl.errors import UserError
from rc_rl.reservoirs import Reservoir
from rc_rl.training.stepper import computing_on

LAGS = 200
BASELINE_TAPS = 50
LEAST_CAPACITY = 0.01  # a held-out R² below this may be chance, and does not count
RANK_STRIDE, RANK_TOLERANCE = 3, 1e-3
MAX_NODES = 2000
PIECE_BYTES = 2**29


class Capacity(NamedTuple):
    memory: np.ndarray  # [LAGS]: the held-out R² of the input 1, 2, … periods ago
    by_degree: np.ndarray  # the information processing capacity of each of `probes.WINDOWS`
    narma10: float  # test NMSE
    narma10_linear: float  # the same for a linear filter of the input
    channel: float  # the share of test symbols that are wrong
    channel_linear: float
    kernel_rank: int
    santa_fe: float  # test NMSE, one step ahead
    santa_fe_linear: float
    consistency: float


def measure(
    parts: Sequence[Part[Reservoir]], seeds: Sequence[int], device: torch.device
) -> Iterator[Capacity]:
    """For each agent in turn. They must be fit to share a batch."""
    nodes = parts[0].component.size(parts[0].settings, [""])
    piece = max(PIECE_BYTES // (12 * probes.CHANNEL_LENGTH * nodes), 1)
    for start in range(0, len(seeds), piece):
        own = slice(start, start + piece)
        inputs, series = map(np.array, zip(*map(probes.narma_probe, seeds[own]), strict=True))
        received, sent = map(np.array, zip(*map(probes.channel_probe, seeds[own]), strict=True))
        # NARMA10 takes its input as it is, by convention; the others take theirs on about [−1, 1].
        both = np.concatenate([inputs, 4 * inputs - 1])
        raw, centred = np.split(_states([*parts[own]] * 2, [*seeds[own]] * 2, both, device), 2)
        equalising = _states(parts[own], seeds[own], received / 4, device)
        measured = probes.santa_fe()
        predicting = _states(
            parts[own], seeds[own], np.tile(measured[:-1], (len(inputs), 1)), device
        )
        agreement = consistency(parts[own], seeds[own], device)
        for b in range(len(inputs)):
            past = taps(inputs[b], LAGS + 1)
            square = centred[b, WASHOUT::RANK_STRIDE][: centred.shape[2]].astype(float)
            narma10, narma10_linear = narma10_errors(raw[b], inputs[b], series[b])
            yield Capacity(
                memory=np.maximum(1 - held_out_error(centred[b], past[:, 1:]), 0),
                by_degree=capacity_by_degree(centred[b], 4 * inputs[b] - 1),
                narma10=narma10,
                narma10_linear=narma10_linear,
                channel=symbol_error_rate(equalising[b], sent[b]),
                channel_linear=symbol_error_rate(taps(received[b], BASELINE_TAPS), sent[b]),
                kernel_rank=int(np.linalg.matrix_rank(square, rtol=RANK_TOLERANCE)),
                santa_fe=santa_fe_error(predicting[b]),
                santa_fe_linear=_santa_fe_linear(),
                consistency=float(agreement[b]),
            )


def narma10_errors(states: np.ndarray, inputs: np.ndarray, series: np.ndarray) -> list[float]:
    """The test NMSE from the states, and from a linear filter of the inputs."""
    return [held_out_error(x, series[:, None])[0] for x in (states, taps(inputs, BASELINE_TAPS))]


def santa_fe_error(states: np.ndarray) -> float:
    return float(held_out_error(states, probes.santa_fe()[1:, None])[0])


@cache
def _santa_fe_linear() -> float:
    return santa_fe_error(taps(probes.santa_fe()[:-1], BASELINE_TAPS))


def consistency(
    parts: Sequence[Part[Reservoir]], seeds: Sequence[int], device: torch.device
) -> np.ndarray:
    """Return [B]: the correlation of two responses to one input, after different pasts.

    Each has noise of its own (Uchida, McAllister & Roy, 2004). With no response it is NaN.
    """
    twice = [part for part in parts for _ in range(2)], np.repeat(seeds, 2).tolist()
    inputs = np.concatenate(list(map(probes.consistency_probe, seeds)))
    states = _states(*twice, inputs, device, copies=2)[:, -probes.COMPARED :].astype(float)
    varying = (states - states.mean(1, keepdims=True)).reshape(len(seeds), 2, -1)
    with np.errstate(invalid="ignore"):
        return varying.prod(1).sum(1) / np.linalg.norm(varying, axis=2).prod(1)


def capacity_by_degree(states: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    targets = [probes.legendre_products(inputs, degree) for degree in probes.WINDOWS]
    shares = 1 - held_out_error(states, np.hstack(targets))
    firsts = np.cumsum([0, *(each.shape[1] for each in targets[:-1])])
    return np.add.reduceat(np.where(shares > LEAST_CAPACITY, shares, 0), firsts)


def symbol_error_rate(states: np.ndarray, sent: np.ndarray) -> float:
    predicted, true = held_out(states, np.roll(sent, probes.DECISION_LAG)[:, None])
    return float(
        np.mean(probes.SYMBOLS[np.abs(predicted - probes.SYMBOLS).argmin(1)] != true[:, 0])
    )


def _states(
    parts: Sequence[Part[Reservoir]],
    seeds: Sequence[int],
    inputs: np.ndarray,
    device: torch.device,
    copies: int = 1,
) -> np.ndarray:
    """[B, T] → [B, T, nodes]."""
    with computing_on(device), device:
        reservoir = parts[0].component(
            seeds, 1, configs=[part.settings for part in parts], copies=copies
        )
        states = reservoir.run(torch.tensor(inputs)[..., None])
    if not states.isfinite().all():
        raise UserError(
            f"The states of {type(reservoir).__name__} do not stay finite. Choose stable settings."
        )
    return states.cpu().numpy()
