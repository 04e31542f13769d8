"""The reservoir step in plain torch."""

import torch
from torch import Tensor

from rc_rl.kernels.random.reference import normal_pair
from rc_rl.kernels.reservoir import FILTERS, KNOTS, PAIR_SPACING, Coefficients


def run(
    inputs: Tensor,  # [B, I]
    active: Tensor,  # [B] bool: false skips the row, and its states are 0
    continuing: Tensor,  # [B] bool: false for an episode's first input, to which the next two apply
    resets: Tensor,  # [B] bool: return to rest first
    washout: Tensor,  # [B] int64: extra mask periods
    mask: Tensor,  # [B / C, I + 1, N]: C rows in turn share one
    coefficients: Tensor,  # [B, 15]
    tables: Tensor,  # [T, 2 len(KNOTS), 2]: G = [0] + [1] · d, for each sign; or [1, 1, 2] for cos²
    table_of: Tensor,  # [B] int64: each row's
    points: Tensor,  # [B] int64: p, which is at most P
    matrices: Tensor,  # [B / C, 2 + P, 4 + 2 P]: each is in the top left corner
    shifts: Tensor,  # [B / C, P, 2 P]: for the ring's oldest two intervals; or [1, 1, 1] for none
    sampling: Tensor,  # [B / C, P]: a state's weights for the points; or [1, 1] for x at the end
    keys: Tensor,  # [B] int64
    elapsed: Tensor,  # [B] int64, advanced: node intervals so far
    history: Tensor,  # [B, P, delay], advanced: a ring of x at the points of the latest intervals
    filters: Tensor,  # [B, 2] float64, advanced: low and high
    states: Tensor,  # [B, ≥ N], written from `first_column` on: the node states
    first_column: int,
) -> None:
    resting = active & ~continuing & resets
    history[resting], filters[resting] = 0, rest(coefficients, tables, table_of)[resting]
    phase = drive(inputs, mask, coefficients)
    states = states[:, first_column : first_column + phase.shape[1]].zero_()
    delay, copies = history.shape[2], len(inputs) // len(mask)
    is_shifted, most = shifts.shape[2] > 1, history.shape[1]

    def advance(rows: Tensor, p: int, levels: Tensor) -> Tensor:
        """Go through at most one delay, within which f depends on known history only."""
        c = Coefficients(*coefficients[rows].T[..., None, None])
        now = elapsed[rows, None] + torch.arange(levels.shape[1], device=rows.device)
        each_point = torch.arange(p, device=rows.device)[:, None]
        slots = rows[:, None, None], each_point, now[:, None] % delay
        delayed = history[slots]
        if is_shifted:
            weights, following = shifts[rows // copies, :p], (*slots[:2], (slots[2] + 1) % delay)
            later = _product(weights[..., most : most + p], history[following])
            delayed = (_product(weights[..., :p], delayed) + later).float()
        shift = c.kappa * delayed + c.drive_gain * levels[:, None] + c.phase_shift
        f = _node(c, tables[table_of[rows]], shift)
        is_used = torch.arange(p + FILTERS, device=rows.device)[:, None] < c.normals
        sources = torch.cat([f, c.noise * is_used * _normals(keys[rows], now, p + FILTERS)], 1)

        matrix = matrices[rows // copies, : FILTERS + p, : 2 * (FILTERS + p)]
        keep = 1 - torch.cat([c.low_rate, c.high_rate], 1)[..., 0].double()
        values = [filters[rows] - c.level[:, 0]]
        for push in _product(matrix[:, :FILTERS, FILTERS:], sources).unbind(2):
            values.append(keep * values[-1] + push)
        filters[rows] = values[-1] + c.level[:, 0]
        elapsed[rows] += levels.shape[1]

        starts, ends = torch.stack(values[:-1], 2), torch.stack(values[1:], 2)
        history[slots] = _product(matrix[:, FILTERS:], torch.cat([starts, sources], 1)).float()
        if sampling.shape[1] > 1:
            return _product(sampling[rows // copies, None, :p], history[slots])[:, 0].float()
        return (ends[:, 0] - ends[:, 1]).float()

    periods = active * (1 + ~continuing * washout)
    for period in range(int(periods.max())):
        for p in points[periods > period].unique().tolist():
            (rows,) = torch.where((periods > period) & (points == p))
            blocks = phase[rows].split(delay - is_shifted, 1)
            states[rows] = torch.cat([advance(rows, p, block) for block in blocks], 1)


def drive(inputs: Tensor, mask: Tensor, coefficients: Tensor) -> Tensor:
    """Return the level u [B, N] of each node, as the DAC puts it out."""
    c = Coefficients(*coefficients.T[..., None])
    return quantize(c.mu * masked(inputs, c.bias, mask), c.dac_step, c.dac_range)


def masked(inputs: Tensor, bias: Tensor, mask: Tensor) -> Tensor:
    """Return M (s, b) of Eq. 1."""
    mask = mask.repeat_interleave(len(inputs) // len(mask), 0)
    return (torch.cat([inputs, bias], 1)[..., None] * mask).sum(1)


def quantize(signal: Tensor, step: Tensor, limit: Tensor) -> Tensor:
    """Round to the levels −limit, −limit + step, …, limit, wherever step > 0."""
    level = ((signal.clamp(-limit, limit) + limit) / step + 0.5).floor()
    return torch.where(step > 0, level * step - limit, signal)


def rest(coefficients: Tensor, tables: Tensor, table_of: Tensor) -> Tensor:
    """Return the filters [B, 2] that give x = 0. A high-pass has taken up all of the idle f."""
    c = Coefficients(*coefficients.T[..., None, None])
    idle = _node(c, tables[table_of], c.phase_shift) + c.level
    return torch.where(c.high_rate > 0, idle, 0).double().view(-1, 1).expand(-1, FILTERS)


def _node(c: Coefficients[Tensor], tables: Tensor, shift: Tensor) -> Tensor:
    """Return gain · G(shift), with a table for each row."""
    if tables.shape[1] == 1:
        return c.gain * shift.sin() * (c.slope * shift.cos() + c.bend * shift.sin())  # Eq. 7
    segment = torch.searchsorted(shift.new_tensor(KNOTS), shift.abs(), right=True) - 1
    rows = torch.arange(len(shift), device=shift.device)[:, None, None]
    line = tables[rows, 2 * segment + (shift < 0)]
    return c.gain * (line[..., 0] + line[..., 1] * shift)


def _normals(keys: Tensor, now: Tensor, count: int) -> Tensor:
    """Return [B, count, nodes]: the normal numbers of the intervals `now` [B, nodes]."""
    pairs = (count + 1) // 2
    counters = now[:, None] + PAIR_SPACING * torch.arange(pairs, device=now.device)[:, None]
    return torch.stack(normal_pair(keys[:, None, None], counters), 2).flatten(1, 2)[:, :count]


def _product(matrix: Tensor, columns: Tensor) -> Tensor:
    """Return matrix @ columns in float64. BLAS would round it by the size of the batch."""
    return (matrix[..., None].double() * columns[:, None]).sum(2)
