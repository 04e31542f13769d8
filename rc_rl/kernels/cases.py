"""A tiny case for each kernel, on which a fast backend must agree with the reference.

Each function gets the arguments of a real launch, and keeps their types and, within limits, their
widths, because those select the compiled code. Its values are its own. They reach every branch,
and stay clear of the edges at which a rounding error would flip a result.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rc_rl.kernels.natural import Rates
from rc_rl.kernels.reservoir import Coefficients
from rc_rl.kernels.rollout import NOTES

AGENTS, RING = 4, 9
SIDE_BY_SIDE = 16  # so many copies of a loop have a path of their own on a CPU
MAX_NODES, MAX_INPUTS, MAX_ACTIONS, MAX_SAMPLES = 2100, 64, 33, 64


def _keys() -> Tensor:
    return torch.arange(1, AGENTS + 1) * -0x1234_5678_9ABC_DEF


def _eighths(*shape: int) -> Tensor:
    """Scattered multiples of ⅛ on [−1, 1]. Their sums and products are exact in float32."""
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randint(-8, 9, shape, generator=generator).float() / 8


def _flags(pattern: str) -> Tensor:
    return torch.tensor([letter == "y" for letter in pattern])


def _floats(*values: Any) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


def _owners(shared: Tensor, rows: Tensor) -> int:
    """The case's agents: fewer than its rows, if in the real launch each has several copies."""
    return AGENTS if len(shared) == len(rows) else AGENTS // 2


def _random(keys: Tensor, step: Tensor, draws: Tensor) -> list[Any]:
    return [_keys(), torch.tensor([2**33]), _eighths(3, AGENTS, min(draws.shape[2], MAX_INPUTS))]


def _episode(*real: Any) -> list[Any]:
    given = [_eighths(AGENTS), _flags("ynyn"), torch.tensor([3, 6, 2, 0]), _flags("ynnn")]
    return [*given, _floats(9, 9, 9, 9), _flags("ynnn"), _flags("yyny"), 7]


def _reservoir(*real: Any) -> list[Any]:
    *_, states, delay = real
    inputs, nodes = min(real[0].shape[1], MAX_INPUTS), min(states.shape[1], MAX_NODES)
    delay = min(max(delay, nodes // 3), 2 * nodes)  # the reference is slow for a short delay
    drive, filters = (0.5, 1, 0.25, 0.75), (0.75, 0.1, 0.01, 0.005)
    full = Coefficients(*drive, 0.5, -1.5, 1, *filters, 0.02, 1e-3, 1e-3, 0.75, 0.125, 0.25)
    plain = full._replace(dac_step=0, low_slope=0, high_slope=0, low_noise=0)
    plain = plain._replace(shared_noise=0, high_noise=0)
    # Each segment differs from the next by little, so a value at their border may go to either.
    rows = torch.arange(real[7].shape[1])
    table = torch.stack([rows // 2 / 2**15, 0.25 + rows % 2 / 4], 1)
    copies = SIDE_BY_SIDE if len(states) >= SIDE_BY_SIDE * len(real[5]) else 1
    count = AGENTS * copies

    def each(*values: Tensor) -> list[Tensor]:
        return [of_agents.repeat_interleave(copies, 0) for of_agents in values]

    return [
        _eighths(count, inputs),
        *each(_flags("yyyn"), _flags("ynny"), _flags("yyny"), torch.tensor([1, 0, 1, 0])),
        _eighths(_owners(real[5], states), inputs + 1, nodes),
        *each(_floats(plain, full, plain._replace(high_rate=0), full)),
        torch.stack([table, -table]),
        *each(torch.tensor([0, 1, 1, 0]), torch.tensor([1, 3, 1, 1])),
        *each(_keys(), torch.tensor([5, 2**33, 0, 0])),
        _eighths(count, 3 * delay + 1) / 4,
        _eighths(count, 2).double() / 4,
        _eighths(count, nodes),
        delay,
    ]


def _detector(states: Tensor, *real: Any) -> list[Any]:
    states = _eighths(AGENTS, min(states.shape[1], MAX_NODES))
    deviation, step, limit = _floats([0.1, 0, 0.001, 0], [0, 0.5, 0.25, 0], [1, 0.75, 0.875, 1])
    columns = [each[:, None].clone() for each in (deviation, step, limit, _keys())]
    return [states + 1 / 32, *columns, torch.tensor([0, 1, 2**33, 3]), states]


def _memory(features: Tensor, actions: int) -> list[Tensor]:
    """Node states, and transitions that begin at each row."""
    rows = torch.arange(RING).float().expand(AGENTS, RING)
    entries = [rows, (5 * rows) % actions, _eighths(AGENTS, RING), 0.5 * (rows % 3 > 0)]
    states = _eighths(AGENTS, RING, min(features.shape[2], MAX_NODES)).abs() / 2 + 0.25
    return [states.to(features.dtype), torch.stack(entries, 2).float()]


def _store(features: Tensor, *real: Any) -> list[Any]:
    states, transitions = _memory(features, 2)
    return [
        *(states, transitions),
        *torch.tensor([[9, 3, 4, 5], [0, 0, 0, 0], [8, 2, 3, 4]]).unbind(),
        *(_eighths(AGENTS, states.shape[2]) / 3, torch.tensor([1, 0, 1, 0]), _eighths(AGENTS)),
        *(_flags("ynnn"), _flags("yyny"), _flags("yyyn"), _floats(0.9, 0.8, 0.7, 0.6)),
    ]


def _replay(*real: Any) -> list[Any]:
    features, *_, weights, _, samples = real
    actions = min(weights.shape[1], MAX_ACTIONS)
    states, transitions = _memory(features, actions)
    nodes = states.shape[2]
    return [
        *(states, transitions, torch.tensor([5, 2**33, 0, 0]), torch.tensor([11, 2**33 + 8, 1, 1])),
        *(_flags("yyyy"), _flags("yyny"), _flags("nnny")),
        *(_floats(0.1, 0.1 / nodes, 0.1, 0.1), _flags("ynyy"), _keys()),
        *(_eighths(AGENTS, actions, nodes) / nodes, _eighths(AGENTS), min(samples, MAX_SAMPLES)),
    ]


def _readout(weights: Tensor, features: Tensor, *real: Any) -> list[Any]:
    rows, nodes = min(weights.shape[1], MAX_NODES), min(weights.shape[2], MAX_NODES)
    weights = _eighths(_owners(weights, features), rows, nodes)
    return [weights, _eighths(AGENTS, nodes), _eighths(AGENTS, rows)]


def _rows(rows: Tensor) -> Tensor:
    return _eighths(2, 19, min(rows.shape[2], 48 + rows.shape[2] % 16)).to(rows.dtype)


def _project(rows: Tensor, *real: Any) -> list[Any]:
    return [_rows(rows), _eighths(2, 3, _rows(rows).shape[2]), _eighths(2, 3, 19)]


def _accumulate(rows: Tensor, *real: Any) -> list[Any]:
    return [_rows(rows), _eighths(2, 3, 19), _eighths(2, 3, _rows(rows).shape[2])]


def _natural(*real: Any) -> list[Any]:
    """Of three agents, one is at its first update, one no longer seeks novelty, and one rests."""
    counts = torch.tensor([2, 3] if len(real[5]) else [], dtype=torch.int64)
    features, notes = _eighths(3, 12, 8, 32) + 0.5, _eighths(3, 12, 8, NOTES + 5)
    features[..., 28], features[..., 29:] = 1, 0
    notes[..., 1], notes[..., 2:NOTES] = notes[..., 1] > -0.8, notes[..., 2:NOTES] > 0.8
    if len(counts):
        notes = notes[..., : NOTES + 2].clone()
        notes[..., NOTES:] = (8 * notes[..., NOTES:]) % counts
    rates = [Rates(0.9, 0.8, 0.1, 0.05, novelty, 0.01, 0.9) for novelty in (0.5, 0, 0.5)]
    ranges = _floats([0, 1, 0, -1, 0], [0.25, 1, 2, 1, 0.125], [1, 1, 1, 1, 0])
    covariance = torch.eye(32).repeat(3, 1, 1).double() / 4
    return [
        *(features, notes, torch.tensor([0, 1]), torch.tensor(rates, dtype=torch.float64)),
        *(_keys()[:3], counts, ranges, torch.full((3, 5), 1 if len(counts) else 0.5).float()),
        *(torch.tensor([0, 4, 4]), _eighths(3, 32).double(), covariance, covariance / 2),
        *(_eighths(2, 3, 1, 32).double() / 8),
        _eighths(3, 5, 32).double() / 8,
        *(_eighths(2, 3, 5, 29) / 4),
        _eighths(3, 2),
    ]


def _rollout(*real: Any) -> list[Any]:
    choices = (8 * _eighths(AGENTS, 2)).to(real[-1].dtype)
    return [
        *(_eighths(2, 3, 4, 48), _eighths(2, 3, 4, NOTES + 2), torch.tensor([2])),
        *(_eighths(AGENTS, 37), _eighths(AGENTS), _flags("yyyn"), _flags("yynn"), _flags("nynn")),
        choices,
    ]


def _traces(*real: Any) -> list[Any]:
    places = torch.arange(AGENTS * RING).view(AGENTS, RING) * 7 % 50
    return [_eighths(50), places, _eighths(AGENTS, RING), _floats([0.5], [0], [-2], [1])]


def _explore(values: Tensor, *real: Any) -> list[Any]:
    values = _eighths(AGENTS, values.shape[1])
    values[2], values[3, 0] = 0, torch.nan
    schedule = _floats([0.1, 0.8, 0.1]).repeat(AGENTS, 1)
    draws = _floats([0.35, 0.99], [0.45, 0.99], [0.9, 0.7], [0.9, 0.0])  # ε is 0.39
    return [values, torch.full((AGENTS,), 10), schedule, draws, torch.full((AGENTS,), -1)]


def _record(inputs: Tensor, *real: Any) -> list[Any]:
    inputs, record = _eighths(AGENTS, inputs.shape[1]), _eighths(AGENTS, 3)
    inputs[2, -1] = torch.inf
    return [
        *(inputs, _floats(-2, 0.5, 1, 1), _eighths(AGENTS), torch.arange(AGENTS), _flags("nyyy")),
        torch.tensor([[9, 9], [9, 2], [9, 9], [9, 9]]),
        *(record.double(), record, torch.full((AGENTS, 3), 9).int(), _floats(1, 1, 0, 0)),
        *(torch.arange(AGENTS), torch.tensor([0, 5, 1, 3]), torch.zeros(AGENTS).long()),
        _flags("yyyn"),
    ]


CASES: dict[str, Callable[..., list[Any]]] = {
    "random": _random,
    "episode": _episode,
    "reservoir": _reservoir,
    "detector": _detector,
    "store": _store,
    "replay": _replay,
    "readout": _readout,
    "project": _project,
    "accumulate": _accumulate,
    "natural": _natural,
    "rollout": _rollout,
    "traces": _traces,
    "explore": _explore,
    "record": _record,
}
