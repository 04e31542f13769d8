"""A batch of delay loops, with their masks, converters, detectors and drift."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from rc_rl.errors import UserError
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import copy_seeds, stream_keys
from rc_rl.kernels.reservoir import reference
from rc_rl.reservoirs.base import BenchSheet, Reservoir
from rc_rl.reservoirs.delay import scheme
from rc_rl.reservoirs.delay.drift import Drift
from rc_rl.reservoirs.delay.settings import DelaySettings
from rc_rl.reservoirs.drive import converter_step, make_masks
from rc_rl.state import column, constant


class DelayLoop(Reservoir):
    """B independent loops, whose `Settings` give the node. `Reservoir` describes the arguments.

    A node's state is x at the end of its interval. All loops share `nodes` and `delay_nodes`.
    """

    Settings: ClassVar[type[Any]] = DelaySettings

    @classmethod
    def check(cls, settings: Any, input_names: Sequence[str]) -> None:
        scheme.substeps(settings)
        settings.check_mask(input_names)

    @classmethod
    def bytes_per_agent(cls, settings: Any, inputs: int) -> int:
        own = 4 * (2 * settings.nodes + settings.delay * scheme.substeps(settings))
        return cls.shared_bytes(settings, inputs) + own + (800 if settings.drift_rate else 200)

    @classmethod
    def shared_bytes(cls, settings: Any, inputs: int) -> int:
        return 4 * settings.nodes * (inputs + 1) + settings.node(settings.phi).table.nbytes

    def build(self, settings: Sequence[DelaySettings], seeds: Sequence[int]) -> None:
        self._settings, self.delay = settings, settings[0].delay
        schemes = {
            s: (scheme.substeps(s), scheme.coefficients(s, self.inputs)) for s in {*settings}
        }
        substeps, coefficients = zip(*(schemes[each] for each in settings), strict=True)
        self.substeps = constant(torch.tensor(substeps))
        self.coefficients = constant(torch.tensor(coefficients, dtype=torch.float32))
        self.tables, self.table_of = map(constant, _tables(settings))
        agents = slice(None, None, self.copies)
        self.mask_rows = constant(make_masks(settings[agents], seeds[agents], self.input_names))
        noise_seeds = copy_seeds(seeds[agents], self.copies)
        self.noise_keys = constant(stream_keys(noise_seeds, Purpose.LOOP_NOISE))
        self.washout = constant(column(settings, "washout", torch.int64))
        self.resets = constant(column(settings, "reset", torch.bool))
        drifts = any(each.drift_rate for each in schemes)
        self.drifting = Drift(settings, seeds, self.copies) if drifts else None

        self.detection_noise = constant(column(settings, "detection_noise")[:, None])
        self.detection_keys = constant(stream_keys(noise_seeds, Purpose.DETECTION_NOISE)[:, None])
        steps = [converter_step(each.adc_bits, each.adc_limit) for each in settings]
        self.adc_range = constant(column(settings, "adc_limit")[:, None])
        self.adc_step = constant(torch.tensor(steps)[:, None])

        self.elapsed = torch.zeros(self.agents, dtype=torch.int64)  # sub-steps so far
        self.history = torch.zeros(self.agents, self.delay * max(substeps) + 1)
        self.filters = torch.zeros(self.agents, 2, dtype=torch.float64)
        self.states = torch.zeros(self.agents, self.nodes)
        self.after_loading()

    def after_loading(self) -> None:
        if self.history.shape[1] != self.delay * int(self.substeps.max()) + 1:
            raise UserError(
                "That state is of a reservoir with other delay_nodes or substeps. Make this one "
                "with the same settings."
            )
        self._has_detector = bool(self.detection_noise.any() or self.adc_step.any())
        self._is_tabulated = self.tables.shape[1] > 1

    @property
    def mask(self) -> Tensor:
        """[B, nodes, inputs + 1]; the last column multiplies the bias."""
        return self.mask_rows.transpose(1, 2)

    def _present_coefficients(self) -> Tensor:
        return self.drifting.applied_to(self.coefficients) if self.drifting else self.coefficients

    def step(self, inputs: Tensor, active: Tensor, continuing: Tensor) -> Tensor:
        self.launch(
            "reservoir",
            inputs=inputs,
            active=active,
            continuing=continuing,
            resets=self.resets,
            washout=self.washout,
            mask=self.mask_rows,
            coefficients=self._present_coefficients(),
            tables=self.tables,
            table_of=self.table_of,
            substeps=self.substeps,
            keys=self.noise_keys,
            elapsed=self.elapsed,
            history=self.history,
            filters=self.filters,
            states=self.states,
            delay=self.delay,
        )
        if self.drifting:
            self.drifting.advance()
        if self._is_tabulated:  # the step in which an agent fails must not spoil its weights
            self.states.nan_to_num_(0)
        if not self._has_detector:
            return self.states
        samples = torch.empty_like(self.states)
        self.launch(
            "detector",
            states=self.states,
            deviation=self.detection_noise,
            adc_step=self.adc_step,
            adc_range=self.adc_range,
            keys=self.detection_keys,
            first_draw=self.elapsed,
            samples=samples,
        )
        return samples

    def reset(self) -> None:
        self.history.zero_()
        self.filters.copy_(reference.rest(self._present_coefficients(), self.tables, self.table_of))

    def failed(self) -> Tensor | None:
        return self.filters[:, 0].isnan() if self._is_tabulated else None

    def failure_of(self, row: int) -> str | None:
        has_failed = self._is_tabulated and self.filters[row, 0].isnan()
        return self._settings[row].beyond_the_node() if has_failed else None

    def drive(self, inputs: Tensor) -> Tensor:
        """[B, inputs] → [B, nodes]: the level of u(t) during each node, Eqs. 1–2."""
        return reference.drive(inputs, self.mask_rows, self.coefficients)

    def waveform(self, agent: int) -> Tensor:
        """One reservoir's x(t) over the last delay, at every sub-step, oldest first."""
        ring = self.history[agent, : self.delay * int(self.substeps[agent]) + 1]
        return ring.roll(-int(self.elapsed[agent]) % len(ring))

    def policy(self) -> dict[str, Tensor]:
        return {"mask": self.mask}

    def bench_sheets(self, inputs: Tensor) -> dict[str, BenchSheet]:
        loop = self._settings[0]
        usual = ("beta", "kappa", "drive_gain", "mu", "bias", "noise", "detection_noise")
        parameters = [
            ("nodes", loop.nodes, ""),
            ("delay_nodes", loop.delay, ""),
            ("theta", loop.theta, "s"),
            ("tau_low", loop.tau_low, "s"),
            ("tau_high", loop.tau_high or math.inf, "s"),
            ("tau", loop.delay * loop.theta, "s"),
            ("mask_period", loop.nodes * loop.theta, "s"),
            ("phi", loop.phi, "rad"),
            *((name, getattr(loop, name), "") for name in (*usual, *loop.node_keys)),
            ("dac_bits", loop.dac_bits or 0, "bit"),
            ("dac_range", loop.dac_limit(self.inputs), ""),
            ("adc_bits", loop.adc_bits or 0, "bit"),
            ("adc_range", loop.adc_limit, ""),
            ("reset", int(loop.reset), ""),
            ("washout", loop.washout, "mask periods"),
            ("substeps", int(self.substeps[0]), "per node"),
        ]
        mask, levels = self.mask[0].numpy(), self.drive(inputs)[0].numpy()
        return {"": BenchSheet(parameters, self.input_names, mask, levels)}


def _tables(settings: Sequence[DelaySettings]) -> tuple[Tensor, Tensor]:
    """The distinct tables of these loops' nodes, and the index of each loop's."""
    nodes = {each: each.node(each.phi) for each in dict.fromkeys(settings)}
    distinct = {node.table.tobytes(): node.table for node in nodes.values()}
    places = {content: place for place, content in enumerate(distinct)}
    of_each = {each: places[node.table.tobytes()] for each, node in nodes.items()}
    tables = torch.tensor(np.stack(list(distinct.values())))
    return tables, torch.tensor([of_each[each] for each in settings])
