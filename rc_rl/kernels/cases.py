"""A tiny case for each kernel, on which a fast backend must agree with the reference.

Each function gets the arguments of a real launch, and keeps their types and, within limits, their
widths, because those select the compiled code. Its values are its own. They reach every branch,
and stay clear of the edges at which a rounding error would flip a result.
"""

from typing import Any

import torch
from torch import Tensor

from rc_rl.kernels import parameters
from rc_rl.kernels.equation import cubic_weights
from rc_rl.kernels.reservoir import Coefficients

AGENTS, RING = 4, 9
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
    given = dict(zip(parameters("reservoir"), real, strict=True))
    inputs, nodes = min(given["inputs"].shape[1], MAX_INPUTS), given["mask"].shape[2]
    nodes, delay = (min(size, 128 + size % 32) for size in (nodes, given["history"].shape[2]))
    delay = max(delay, nodes // 5)  # the reference is slow for a short delay
    full = Coefficients(
        0.5, 1, 0.25, 0.75, 0.75, 0.125, 0.5, 0.8, -0.6, 1, 0.25, 0.75, 0.01, 0.02, 4
    )
    plain = full._replace(dac_step=0, noise=0, normals=0)
    # Each segment differs from the next by little, so a value at their border may go to either.
    rows = torch.arange(given["tables"].shape[1])
    table = torch.stack([rows // 2 / 2**15, 0.25 + rows % 2 / 4], 1)
    owners = _owners(given["mask"], given["inputs"])
    return [
        _eighths(AGENTS, inputs),
        *(_flags("yyyn"), _flags("ynny"), _flags("yyny"), torch.tensor([1, 0, 1, 0])),
        _eighths(owners, inputs + 1, nodes),
        _floats(plain, full, plain._replace(high_rate=0), full),
        *(torch.stack([table, -table]), torch.tensor([0, 1, 1, 0])),
        *(torch.tensor([1, 3, 2, 1]), _eighths(owners, 5, 10) / 8),
        _eighths(owners, 3, 6) / 2 if given["shifts"].shape[2] > 1 else _eighths(1, 1, 1),
        _eighths(owners, 3) if given["sampling"].shape[1] > 1 else _eighths(1, 1),
        *(_keys(), torch.tensor([5, 2**33 + 1, 0, 0])),
        *(_eighths(AGENTS, 3, delay) / 4, _eighths(AGENTS, 2).double() / 4),
        *(_eighths(AGENTS, nodes + 3), 2),
    ]


def _detector(states: Tensor, *real: Any) -> list[Any]:
    nodes = min(real[-1], MAX_NODES)
    deviation, step, limit = _floats([0.1, 0, 0.001, 0], [0, 0.5, 0.25, 0], [1, 0.75, 0.875, 1])
    columns = [each[:, None].clone() for each in (deviation, step, limit, _keys())]
    states = _eighths(AGENTS, nodes + 2) + 1 / 32
    return [states, *columns, torch.tensor([0, 1, 2**33, 3]), 1, nodes]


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
    features, *_, weights, _, masks, samples = real
    actions = min(weights.shape[1], MAX_ACTIONS)
    states, transitions = _memory(features, actions)
    nodes, allowed = states.shape[2], _eighths(AGENTS, states.shape[1], actions) > 0
    allowed[..., -1] = True
    return [
        *(states, transitions, torch.tensor([5, 2**33, 0, 0]), torch.tensor([11, 2**33 + 8, 1, 1])),
        *(_flags("yyyy"), _flags("yyny"), _flags("nnny")),
        *(_floats(0.1, 0.1 / nodes, 0.1, 0.1), _flags("ynyy"), _keys()),
        *(_eighths(AGENTS, actions, nodes) / nodes, _eighths(AGENTS)),
        *(
            allowed if masks.shape[1] > 1 else allowed[:, :1, -1:].clone(),
            min(samples, MAX_SAMPLES),
        ),
    ]


def _readout(weights: Tensor, features: Tensor, *real: Any) -> list[Any]:
    rows, nodes = min(weights.shape[1], MAX_NODES), min(weights.shape[2], MAX_NODES)
    shapes = (_owners(weights, features), rows, nodes), (AGENTS, nodes), (AGENTS, rows)
    return [_eighths(*shape).to(weights.dtype) for shape in shapes]


def _rows(rows: Tensor) -> Tensor:
    return _eighths(2, 19, min(rows.shape[2], 48 + rows.shape[2] % 16)).to(rows.dtype)


def _project(rows: Tensor, *real: Any) -> list[Any]:
    return [_rows(rows), _eighths(2, 3, _rows(rows).shape[2]), _eighths(2, 3, 19)]


def _accumulate(rows: Tensor, *real: Any) -> list[Any]:
    return [_rows(rows), _eighths(2, 3, 19), _eighths(2, 3, _rows(rows).shape[2])]


def _gram(rows: Tensor, *real: Any) -> list[Any]:
    size = _rows(rows).shape[2]
    return [_rows(rows), _eighths(2, 19) > -0.5, _eighths(2, size, size)]


def _substitute(upper: Tensor, vectors: Tensor, transposed: int) -> list[Any]:
    size = min(upper.shape[1], MAX_INPUTS)
    triangles = _eighths(2, size, size).triu() + size * torch.eye(size)
    return [triangles, _eighths(2, 3, size), transposed]


def _scan(*real: Any) -> list[Any]:
    return [_eighths(3, 2, 9, 7).double(), _eighths(3, 1, 9, 7).double()]


def _echo(*real: Any) -> list[Any]:
    shape, (delay, backward) = (2, 4, 3, 9), real[-2:]
    loop = Coefficients(*[0.5] * len(Coefficients._fields))
    loops = _floats(loop._replace(high_rate=0.125), loop._replace(low_rate=1, high_rate=0))
    begins = _eighths(*shape[:3]) > 0.5
    return [_eighths(*shape), _eighths(*shape).flip(1), begins, loops, min(delay, 7), backward]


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
        torch.tensor([[9, 0, 1], [9, 2, 9], [9, 9, 9], [9, 9, 9]]),
        *(record.double(), record, torch.full((AGENTS, 3), 9).int(), _floats(1, 1, 0, 0)),
        *(torch.arange(AGENTS), torch.tensor([0, 5, 1, 3]), torch.zeros(AGENTS).long()),
        *(_flags("yyyn"), _flags("yyyy")),
    ]


def _equation(*real: Any) -> list[Any]:
    """Other numbers might blow an equation up, so the case keeps those of the first row."""
    given = dict(zip(parameters("equation"), real, strict=True))
    numbers, start = (given[name][:1].cpu().repeat(AGENTS, 1) for name in ("parameters", "start"))
    channels, delays = given["history"].shape[1], given["lags"].shape[1]
    lags = torch.tensor([[4], [9], [6], [5]]) + torch.arange(delays)
    weights = torch.stack(cubic_weights(torch.tensor([0, 0.25, 0, 0.5]).double()), 1)
    history = start[:, :channels, None] * (1 + _eighths(AGENTS, channels, delays + 11) / 64)
    return [
        *(_eighths(AGENTS, 3) / 8, torch.tensor([1, 2, 1, 0]), _flags("nynn"), numbers, start),
        *(
            torch.tensor([2, 2, 1, 2]),
            lags,
            weights[:, None].repeat(1, delays, 1),
            lags.amax(1) + 2,
        ),
        *(
            _keys(),
            _flags("yyny"),
            torch.arange(AGENTS),
            torch.tensor([40, 7, 2, 9]),
            start.clone(),
        ),
        *(history, _eighths(AGENTS, 5), 1, given["program"]),
    ]


_OF_THE_STEP = _random, _episode, _reservoir, _equation, _detector, _readout, _explore, _record
_OF_LEARNING = _store, _replay, _project, _accumulate, _gram, _substitute, _scan, _traces
CASES: dict[str, Any] = {case.__name__[1:]: case for case in (*_OF_THE_STEP, *_OF_LEARNING, _echo)}
