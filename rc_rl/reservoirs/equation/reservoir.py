"""A batch of reservoirs that follow one `Equation`."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from rc_rl.errors import UserError
from rc_rl.kernels.reservoir.reference import quantize
from rc_rl.reservoirs.base import BenchSheet
from rc_rl.reservoirs.drive import converter_step, make_masks
from rc_rl.reservoirs.equation.convergence import steps_per_node
from rc_rl.reservoirs.equation.settings import Equation
from rc_rl.reservoirs.equation.solver import Solver, ring_of
from rc_rl.reservoirs.equation.tracing import traced
from rc_rl.reservoirs.sections import IN_SECTIONS
from rc_rl.reservoirs.simulated import SimulatedLoop
from rc_rl.state import column, constant

LARGEST = 1e15  # a node's state beyond this has blown up; a learner squares it in float32


class EquationReservoir(SimulatedLoop):
    """B reservoirs of the equation `model`. `Reservoir` describes the other arguments."""

    Settings: ClassVar[type[Any]] = Equation
    needs_constant = True

    @classmethod
    def check(cls, settings: Any, input_names: Sequence[str]) -> None:
        own = traced(settings)
        if IN_SECTIONS.holds(settings):
            raise UserError(
                "reservoir.mask=sections needs a filtered loop. Give reservoir.mask=uniform."
            )
        settings.check_mask(input_names)
        settings.check_drift()
        free = [name for name in settings.vary.values() if name not in own.frozen]
        if settings.drift_rate and settings.drift_of not in free:
            raise UserError(
                f"reservoir.drift_rate needs reservoir.drift_of, from {', '.join(free)}."
            )
        for name, width in settings.vary.values().items():
            if width and name in own.frozen:
                raise UserError(
                    f"reservoir.vary.{name} cannot be drawn, since that setting goes into a delay, "
                    "a whole power or an if. Sweep it instead."
                )
        steps_per_node(settings, len(input_names))

    @classmethod
    def describe(cls, settings: Any) -> str:
        is_noisy = traced(settings).is_noisy or settings.detection_noise
        name = "" if settings.is_shipped else f"{type(settings).__name__}, "
        return name + ("noisy" if is_noisy else "no noise")

    @classmethod
    def need_for_a_learned_mask(cls, settings: Any) -> str:
        return "a filtered delay loop, such as electro_optic"

    @classmethod
    def bytes_per_agent(cls, settings: Any, inputs: int) -> int:
        own, steps = traced(settings), steps_per_node(settings, inputs)
        numbers = own.delayed * ring_of(settings, steps) + 4 * len(own.parameters) + 100
        numbers += (
            len(own.parameters) * len(settings.vary.values()) * any(settings.vary.values().values())
        )
        levels = (
            4
            * settings.nodes
            * (12 if settings.dac_bits else 2)
            * (1 + bool(settings.rest_periods))
        )
        return cls.shared_bytes(settings, inputs) + 8 * numbers + levels + 6 * settings.nodes

    @classmethod
    def shared_bytes(cls, settings: Any, inputs: int) -> int:
        return 4 * settings.nodes * (inputs + 1)

    @staticmethod
    def change_per_unit(loop: Any, parameter: str) -> Sequence[float]:
        return [float(key == parameter) for key in traced(loop).parameters]

    def build(self, settings: Sequence[Equation], seeds: Sequence[int]) -> None:
        names, agents = self.input_names, slice(None, None, self.copies)
        for each in dict.fromkeys(settings):
            self.check(each, names)
        super().build(settings, seeds)
        self.mask = constant(make_masks(settings[agents], seeds[agents], names).mT.contiguous())
        self.mu, self.bias = (constant(column(settings, key)[:, None]) for key in ("mu", "bias"))
        limits = [each.dac_limit(self.inputs) for each in settings]
        steps = list(map(converter_step, (each.dac_bits for each in settings), limits))
        self.dac_range, self.dac_step = (
            constant(torch.tensor(each)[:, None]) for each in (limits, steps)
        )
        counts = [steps_per_node(each, self.inputs) for each in settings]
        self.solver = Solver(settings, counts, self.noise_keys.clone())
        self.has_blown_up = torch.zeros(self.agents, dtype=torch.bool)
        self.after_loading()

    def after_loading(self) -> None:
        super().after_loading()
        self._has_a_dac = bool(self.dac_step.any())

    @property
    def coefficients(self) -> Tensor:
        return self.solver.numbers

    @property
    def elapsed(self) -> Tensor:
        return self.solver.elapsed

    @property
    def substeps(self) -> Tensor:
        """[B]: the Runge–Kutta steps in each node interval."""
        return self.solver.steps

    def drive(self, inputs: Tensor) -> Tensor:
        """Return the level u = μ M (s, b) of each node, after the DAC.

        It is [B, inputs] → [B, nodes], or for T periods [B, T, inputs] → [B, T · nodes].
        """
        periods = inputs.view(self.agents, -1, self.inputs)
        sources = torch.cat([periods, self.bias[:, None].expand(-1, periods.shape[1], 1)], 2)
        levels = self.dot(self.mask, sources.flatten(0, 1)).view(self.agents, -1).mul_(self.mu)
        return quantize(levels, self.dac_step, self.dac_range) if self._has_a_dac else levels

    def _run_into(self, states: Tensor, inputs: Tensor) -> None:
        """If nothing happens between the periods, they are all one launch."""
        is_plain = type(self).step is SimulatedLoop.step and inputs.shape[1] > 1
        if not is_plain or self.drifting or self.varying or self._has_detector:
            super()._run_into(states, inputs)
            return
        once, in_a_row = torch.ones_like(self.elapsed), states.view(self.agents, -1)
        self.solver.play(
            self.drive(inputs.contiguous()), once, once == 0, self.coefficients, in_a_row, 0
        )
        self.guard(in_a_row)

    def play(
        self,
        features: Tensor,
        first: int,
        coefficients: Tensor,
        *,
        inputs: Tensor,
        active: Tensor,
        continuing: Tensor,
        resets: Tensor,
        washout: Tensor,
    ) -> None:
        periods, restarts = active * (1 + ~continuing * washout), resets & ~continuing
        self.has_blown_up.logical_and_(~(active & restarts))
        self.solver.play(self.drive(inputs), periods, restarts, coefficients, features, first)

    def guard(self, states: Tensor) -> None:
        is_small = torch.maximum(states.amax(1), -states.amin(1)) < LARGEST
        self.has_blown_up.logical_or_(~(is_small & self.solver.state.isfinite().all(1)))
        states.masked_fill_(self.has_blown_up[:, None], 0)

    def reset(self) -> None:
        self.solver.restart()
        self.has_blown_up.zero_()

    def failed(self) -> Tensor:
        return self.has_blown_up

    def failure_of(self, row: int) -> str | None:
        if not self.has_blown_up[row]:
            return None
        columns = zip(
            traced(self._settings[row]).columns, self.solver.state[row].isfinite(), strict=True
        )
        names = dict.fromkeys(name for (name, _), is_finite in columns if not is_finite)
        model = type(self._settings[row]).__name__
        remedy = "choose stable settings, or raise reservoir.substeps"
        if not names:
            return (
                f"the signal of {model} blew up past {LARGEST:g} (scale what `detected` gives to "
                f"about 1, {remedy})"
            )
        return f"{' and '.join(names)} of {model} blew up ({remedy})"

    def for_the_player(self) -> dict[str, Any]:
        solver = self.solver
        scalars = {
            name: float(getattr(self, name)[0]) for name in ("mu", "bias", "dac_step", "dac_range")
        }
        rows = {name: getattr(solver, name)[0] for name in ("numbers", "start", "lags", "weights")}
        return (
            super().for_the_player()
            | scalars
            | rows
            | {
                "kind": "equation",
                "source": solver.program.source,
                "normals": solver.program.noises * bool(solver.is_noisy[0]),
                "noises": solver.program.noises,
                "steps": int(solver.steps[0]),
                "delayed": solver.history.shape[1],
            }
        )

    def bench_sheets(self, inputs: Tensor, states: Tensor) -> dict[str, BenchSheet]:
        own = self._settings[0]
        delays = [(f"tau_{number}", each, "s") for number, each in enumerate(traced(own).delays)]
        physics = [(name, getattr(own, name), "") for name in own.vary.values()]
        steps = ("substeps", int(self.substeps[0]), "per node")
        sheet = self.sheet_with([*delays, *physics, steps], inputs)
        return {"": sheet._replace(is_a_filtered_loop=False)}
