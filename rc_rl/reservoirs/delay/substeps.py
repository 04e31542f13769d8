"""Read the state of a loop from formats 1 to 3, which integrated every loop in equal sub-steps."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rc_rl.config.keys import prefixed, under
from rc_rl.kernels.reservoir import Coefficients
from rc_rl.reservoirs.delay.integrator import Integrator, stacked_matrices


def from_uniform_substeps(old: Mapping[str, Tensor], loop: Any) -> dict[str, Tensor]:
    """Return the tensors of the `DelayLoop` whose form has changed, from the `old` ones.

    `history` was a ring of x at each sub-step of one delay, and `elapsed` counted sub-steps.
    """
    history, elapsed = np.zeros(loop.history.shape, np.float32), []
    rows = old["history"].cpu().numpy(), old["elapsed"].tolist(), old["states"][:, -1].tolist()
    for own, solver, ring, count, newest in zip(history, loop.integrators, *rows, strict=True):
        substeps = _substeps(ring, count, newest, loop.nodes, loop.delay)
        line = np.roll(ring[: loop.delay * substeps + 1], -count)
        places = (np.arange(loop.delay) + solver.times[:, None]) * substeps
        elapsed.append(count // substeps)
        own[: solver.points] = np.roll(np.interp(places, range(len(line)), line), elapsed[-1], 1)
    new = {"history": torch.from_numpy(history), "elapsed": torch.tensor(elapsed)}
    if "coefficients" in old:
        given = old["coefficients"].tolist(), old["substeps"].tolist(), loop.integrators
        coefficients, solvers = zip(*map(_constants, *given), strict=True)
        new["coefficients"] = torch.tensor(coefficients, dtype=torch.float32)
        new["matrices"] = stacked_matrices(solvers[:: loop.copies])
    return new


def upgrade_state_dict(state: dict[str, Tensor], prefix: str, loop: Any) -> None:
    """Change the entries under `prefix` in place, if they fit the `DelayLoop`."""
    if f"{prefix}clock" in state:  # format 1
        state[f"{prefix}elapsed"] = state.pop(f"{prefix}clock")
        state |= prefixed(prefix, {"tables": loop.tables, "table_of": loop.table_of})
    old = under(prefix, state)
    if old["history"].shape == (loop.agents, loop.delay * int(old["substeps"].max()) + 1):
        state |= prefixed(prefix, from_uniform_substeps(old, loop) | {"points": loop.points})
        del state[f"{prefix}states"], state[f"{prefix}substeps"]
        if loop.drifting:
            state[f"{prefix}drifting.per_unit"] = loop.drifting.per_unit


def _substeps(ring: np.ndarray, elapsed: int, newest: float, nodes: int, delay: int) -> int:
    """A checkpoint did not say. But the ring is 0 beyond its length, and holds the `newest` x."""
    fewest, most = math.ceil(np.flatnonzero(ring).max(initial=1) / delay), (len(ring) - 1) // delay
    for count in range(fewest, most):
        if elapsed % (nodes * count) == 0 and ring[(elapsed - 1) % (delay * count + 1)] == newest:
            return count
    return most


def _constants(
    row: list[float], substeps: int, solver: Integrator
) -> tuple[Coefficients[float], Integrator]:
    """Columns 7 and 9 were the filters' rates over a sub-step, and 11 its noise in the low-pass."""
    low, high = (-math.log1p(-row[k]) * substeps if row[k] < 1 else solver.low for k in (7, 9))
    solver = solver._replace(low=low, high=high)
    variance = (1 + high / low) * -math.expm1(-2 * low / substeps)
    noise = row[11] * (1 - high / low) / math.sqrt(variance)
    mu, bias, dac_step, dac_range, kappa, two_phi, gain = row[:7]
    drive_gain, phase_shift, level = row[14:] or (math.pi / 4, 0, 0)  # format 1 had none
    drive = mu, bias, dac_step, dac_range, drive_gain, phase_shift
    node = kappa, -math.sin(two_phi), -math.cos(two_phi), gain, level
    filters = -math.expm1(-low), -math.expm1(-high), noise, solver.normals * bool(noise)
    return Coefficients(*drive, *node, *filters), solver
