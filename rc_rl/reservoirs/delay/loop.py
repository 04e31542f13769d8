"""A batch of filtered delay loops."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.polynomial.legendre import legfit, legval
from torch import Tensor

from rc_rl.errors import UserError
from rc_rl.kernels.reservoir import FILTERS, KNOTS, Coefficients, reference
from rc_rl.reservoirs.base import FLAT, BenchSheet, LearnableMask
from rc_rl.reservoirs.delay import scheme
from rc_rl.reservoirs.delay.integrator import stacked_matrices
from rc_rl.reservoirs.delay.linearised import Linearised, Model
from rc_rl.reservoirs.delay.settings import DelaySettings
from rc_rl.reservoirs.delay.substeps import upgrade_state_dict
from rc_rl.reservoirs.delay.timing import stacked_sampling, stacked_shifts
from rc_rl.reservoirs.drive import make_masks
from rc_rl.reservoirs.simulated import SimulatedLoop
from rc_rl.state import constant
from rc_rl.units import with_prefix


class DelayLoop(SimulatedLoop):
    """B independent loops, whose `Settings` give the node. `Reservoir` describes the arguments.

    A node's state is x at its `sample_phase`. All loops share `nodes`, and the whole numbers next
    to `delay_nodes`.
    """

    Settings: ClassVar[type[Any]] = DelaySettings
    change_per_unit = staticmethod(scheme.change_per_unit)

    @classmethod
    def check(cls, settings: Any, input_names: Sequence[str]) -> None:
        scheme.integrator(settings)
        settings.check_mask(input_names)

    @classmethod
    def describe(cls, settings: Any) -> str:
        low, high = (_hertz(tau) for tau in (settings.tau_high, settings.tau_low))
        noise = "noisy" if settings.noise or settings.detection_noise else "no noise"
        return f"{low} to {high}, {noise}"

    @classmethod
    def need_for_a_learned_mask(cls, settings: Any) -> None:
        return None

    @classmethod
    def bytes_per_agent(cls, settings: Any, inputs: int) -> int:
        own = 4 * (
            2 * settings.nodes + math.ceil(settings.delay) * scheme.integrator(settings).points
        )
        own += 500 * any(settings.vary.values().values())
        return cls.shared_bytes(settings, inputs) + own + (800 if settings.drift_rate else 200)

    @classmethod
    def shared_bytes(cls, settings: Any, inputs: int) -> int:
        mask = settings.nodes * (inputs + 1)
        matrix = 2 * (FILTERS + scheme.integrator(settings).points) ** 2
        matrix *= 2 - settings.is_on_the_grid
        return 4 * (mask + matrix) + 2 * settings.node(settings.phi).table.nbytes  # and its slopes

    def build(self, settings: Sequence[DelaySettings], seeds: Sequence[int]) -> None:
        solvers = {each: scheme.integrator(each) for each in set(settings)}
        super().build(settings, seeds)
        self.delay = math.ceil(settings[0].delay)  # the ring's length
        rows = {each: scheme.coefficients(each, solvers[each], self.inputs) for each in solvers}
        self.integrators, coefficients = [solvers[s] for s in settings], [rows[s] for s in settings]
        self.points = constant(torch.tensor([each.points for each in self.integrators]))
        self.coefficients = constant(torch.tensor(coefficients, dtype=torch.float32))
        self.tables, self.table_of = map(constant, _tables(settings))
        agents = slice(None, None, self.copies)
        self.matrices = constant(stacked_matrices(self.integrators[agents]))
        points = [each.points for each in self.integrators[agents]]
        self.shifts = constant(stacked_shifts(points, [s.delay for s in settings[agents]]))
        self.sampling = constant(
            stacked_sampling(points, [s.sample_phase for s in settings[agents]])
        )
        self.mask_rows = constant(make_masks(settings[agents], seeds[agents], self.input_names))
        self.elapsed = torch.zeros(self.agents, dtype=torch.int64)  # node intervals so far
        self.history = torch.zeros(self.agents, int(self.points.max()), self.delay)
        self.filters = torch.zeros(self.agents, 2, dtype=torch.float64)
        self.after_loading()

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        if f"{prefix}substeps" in state:
            upgrade_state_dict(state, prefix, self)
        for name in "rest_periods", "shifts", "sampling":  # format 3 had none of these
            state.setdefault(prefix + name, getattr(self, name))
        if state.get(f"{prefix}history", self.history).shape != self.history.shape:
            raise UserError(
                "That state is of a reservoir with other delay_nodes, points or substeps. Make "
                "this one with the same settings."
            )
        super()._load_from_state_dict(state, prefix, *rest)

    def after_loading(self) -> None:
        super().after_loading()
        self._is_tabulated = self.tables.shape[1] > 1

    @property
    def mask(self) -> Tensor:
        """[B, nodes, inputs + 1]; the last column multiplies the bias."""
        return self.mask_rows.transpose(1, 2)

    def play(self, features: Tensor, first: int, coefficients: Tensor, **episode: Tensor) -> None:
        self.launch(
            "reservoir",
            **episode,
            mask=self.mask_rows,
            coefficients=coefficients,
            tables=self.tables,
            table_of=self.table_of,
            points=self.points,
            matrices=self.matrices,
            shifts=self.shifts,
            sampling=self.sampling,
            keys=self.noise_keys,
            elapsed=self.elapsed,
            history=self.history,
            filters=self.filters,
            states=features,
            first_column=first,
        )

    def guard(self, states: Tensor) -> None:
        if self._is_tabulated:
            states.nan_to_num_(0)

    def reset(self) -> None:
        self.history.zero_()
        self.filters.copy_(reference.rest(self._present_coefficients(), self.tables, self.table_of))

    def saturated(self, inputs: Tensor, states: Tensor) -> Tensor:
        """Those on a flat part of the node's curve, or clipped by a converter."""
        model, by_agent = self.model(slice(None)), (len(self.mask_rows), self.copies, -1)
        _, levels = model.levels(self.launch, inputs.reshape(by_agent))
        delayed = states.roll(model.delay % self.nodes, 1)  # about, since it is of this period
        slopes = model.slopes(levels, delayed.view(by_agent)).view_as(states)
        if self._is_tabulated:
            slopes /= self.tables[..., 1].nan_to_num(0).abs_().amax(1)[self.table_of, None]
        is_clipped = (self.adc_step > 0) & (states.abs() >= self.adc_range - self.adc_step / 2)
        return is_clipped | (slopes.abs() < FLAT)

    def model(self, agents: slice) -> Model:
        """Return these agents' loops as they have drifted, and with no episode's variation."""
        rows = self._drifted_coefficients(), self.table_of, self.resets
        coefficients, table_of, resets = (
            each[:: self.copies][agents].contiguous() for each in rows
        )
        return Model(
            coefficients,
            self.tables,
            table_of,
            resets,
            self.mask_rows[agents],
            self._settings[0].echo_nodes,
        )

    def learnable_masks(self) -> list[LearnableMask]:
        def response(agents: slice, *recorded: Tensor) -> Linearised:
            return Linearised(self.launch, self.model(agents), *recorded)

        return [LearnableMask(self.let_change("mask_rows"), slice(0, self.nodes), response)]

    def failed(self) -> Tensor | None:
        return self.filters[:, 0].isnan() if self._is_tabulated else None

    def failure_of(self, row: int) -> str | None:
        has_failed = self._is_tabulated and self.filters[row, 0].isnan()
        return self._settings[row].beyond_the_node() if has_failed else None

    def drive(self, inputs: Tensor) -> Tensor:
        """[B, inputs] → [B, nodes]: the level of u(t) during each node, Eqs. 1–2."""
        return reference.drive(inputs, self.mask_rows, self.coefficients)

    def waveform(self, agent: int, per_node: int) -> np.ndarray:
        """Return one loop's x(t) over the last delay, at `per_node` even times in each interval."""
        known, ring = self.integrators[agent].times, self.history[agent].cpu().numpy()
        at_points = np.roll(ring[: len(known)], -int(self.elapsed[agent]), 1)
        series = legfit(2 * known - 1, at_points, len(known) - 1)
        return legval(np.linspace(-1, 1, per_node + 1)[1:], series).ravel()

    @property
    def substeps(self) -> Tensor:
        """[B]: the steps into which each node is cut, which is the number of its Gauss points."""
        return self.points - self.points.new_tensor([s.is_uniform for s in self.integrators])

    def for_the_player(self) -> dict[str, Any]:
        coefficients = Coefficients(*self.coefficients[0].tolist())._asdict()
        return (
            super().for_the_player()
            | coefficients
            | {
                "kind": "delay_loop",
                "delay": self.delay,
                "points": self.integrators[0].points,
                "integrator": self.matrices[0],
                "shifts": self.shifts[0] if self.shifts.shape[2] > 1 else None,
                "sampling": self.sampling[0] if self.sampling.shape[1] > 1 else None,
                "table": self.tables[0] if self._is_tabulated else None,
                "knots": KNOTS if self._is_tabulated else None,
            }
        )

    def bench_sheets(self, inputs: Tensor, states: Tensor) -> dict[str, BenchSheet]:
        loop = self._settings[0]
        plain = "beta", "kappa", "drive_gain", "noise", *loop.node_keys
        parameters = [
            ("delay_nodes", loop.delay, ""),
            ("sample_phase", loop.sample_phase, ""),
            ("tau_low", loop.tau_low, "s"),
            ("tau_high", loop.tau_high or math.inf, "s"),
            ("tau", loop.delay * loop.theta, "s"),
            ("phi", loop.phi, "rad"),
            *((name, getattr(loop, name), "") for name in plain),
            ("substeps", scheme.uniform_substeps(loop), "per node"),
        ]
        return {"": self.sheet_with(parameters, inputs)}


def _hertz(time_constant: float | None) -> str:
    """Return a filter's corner frequency, such as "5.3 GHz"."""
    return with_prefix(1 / (math.tau * time_constant), "Hz", 2) if time_constant else "0 Hz"


def _tables(settings: Sequence[DelaySettings]) -> tuple[Tensor, Tensor]:
    """The distinct tables of these loops' nodes, and the index of each loop's."""
    nodes = {each: each.node(each.phi) for each in dict.fromkeys(settings)}
    distinct = {node.table.tobytes(): node.table for node in nodes.values()}
    places = {content: place for place, content in enumerate(distinct)}
    of_each = {each: places[node.table.tobytes()] for each, node in nodes.items()}
    tables = torch.tensor(np.stack(list(distinct.values())))
    return tables, torch.tensor([of_each[each] for each in settings])
