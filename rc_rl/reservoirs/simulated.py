"""What every simulated delay loop has around its equation: rests, drift, variation, a detector."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import copy_seeds, stream_keys
from rc_rl.reservoirs.base import BenchSheet, Reservoir
from rc_rl.reservoirs.drift import Drift
from rc_rl.reservoirs.drive import converter_step
from rc_rl.reservoirs.variation import Variation
from rc_rl.state import column, constant


class SimulatedLoop(Reservoir):
    """A subclass plays mask periods, with `coefficients` that this class varies and drifts."""

    coefficients: Any  # [B, …], as stated
    elapsed: Any  # [B] int64: node intervals so far
    mask: Any  # [B / copies, nodes, inputs + 1]

    @staticmethod
    @abstractmethod
    def change_per_unit(loop: Any, parameter: str) -> Sequence[float]:
        """Return what the coefficients gain when a setting grows by 1."""

    @abstractmethod
    def drive(self, inputs: Tensor) -> Tensor:
        """[B, inputs] → [B, nodes]: the level of u(t) during each node."""

    @abstractmethod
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
        """Play a period for the `active` rows. The last two apply to those not `continuing`."""

    def guard(self, states: Tensor) -> None:
        """Clear the states of a row that has just failed, so that they spoil no weights."""

    def build(self, settings: Sequence[Any], seeds: Sequence[int]) -> None:
        self._settings, distinct = settings, set(settings)
        noise_seeds = copy_seeds(seeds[:: self.copies], self.copies)
        self.noise_keys = constant(stream_keys(noise_seeds, Purpose.LOOP_NOISE))
        self.washout = constant(column(settings, "washout", torch.int64))
        self.rest_periods = constant(column(settings, "rest_periods", torch.int64))
        self.resets = constant(column(settings, "reset", torch.bool))
        drifts = any(each.drift_rate for each in distinct)
        self.drifting = (
            Drift(settings, seeds, self.copies, self.change_per_unit) if drifts else None
        )
        varies = any(any(each.vary.values().values()) for each in distinct)
        self.varying = Variation(settings, noise_seeds, self.change_per_unit) if varies else None

        self.detection_noise = constant(column(settings, "detection_noise")[:, None])
        self.detection_keys = constant(stream_keys(noise_seeds, Purpose.DETECTION_NOISE)[:, None])
        steps = [converter_step(each.adc_bits, each.adc_limit) for each in settings]
        self.adc_range = constant(column(settings, "adc_limit")[:, None])
        self.adc_step = constant(torch.tensor(steps)[:, None])

    def after_loading(self) -> None:
        self._has_detector = bool(self.detection_noise.any() or self.adc_step.any())
        self._has_rests = bool(self.rest_periods.any())

    def _drifted_coefficients(self) -> Tensor:
        return self.drifting.applied_to(self.coefficients) if self.drifting else self.coefficients

    def _present_coefficients(self) -> Tensor:
        drifted = self._drifted_coefficients()
        return self.varying.applied_to(drifted) if self.varying else drifted

    def step(self, inputs: Tensor, active: Tensor, continuing: Tensor) -> Tensor:
        states = inputs.new_empty((self.agents, self.nodes))
        SimulatedLoop.step_into(
            self, states, 0, inputs, active, continuing
        )  # a subclass's calls this
        return states

    def step_into(
        self, features: Tensor, first: int, inputs: Tensor, active: Tensor, continuing: Tensor
    ) -> None:
        if self.varying:
            self.varying.draw_anew(continuing)
        play = partial(
            self.play, features, first, self._present_coefficients(), continuing=continuing
        )
        resets = self.resets
        if self._has_rests:
            resting, nothing = (
                active & ~continuing & (self.rest_periods > 0),
                torch.zeros_like(inputs),
            )
            play(inputs=nothing, active=resting, resets=resets, washout=self.rest_periods - 1)
            resets = resets & ~resting
        play(inputs=inputs, active=active, resets=resets, washout=self.washout)
        if self.drifting:
            self.drifting.advance(active & continuing)
        self.guard(features[:, first : first + self.nodes])
        if self._has_detector:
            detector = self.detection_noise, self.adc_step, self.adc_range, self.detection_keys
            self.launch("detector", features, *detector, self.elapsed, first, self.nodes)

    def seconds_per_step(self) -> float:
        return self.nodes * self._settings[0].theta

    def drifted(self) -> dict[str, Tensor]:
        return {"travelled": self.drifting.travelled[:: self.copies]} if self.drifting else {}

    def hold_drift(self, drifted: Mapping[str, np.ndarray]) -> None:
        if self.drifting:
            self.drifting.hold_at(drifted["travelled"])
            self.reset()

    def policy(self) -> dict[str, Tensor]:
        return {"mask": self.mask}

    def for_the_player(self) -> dict[str, Any]:
        names = "rest_periods", "washout", "detection_noise", "adc_step", "adc_range"
        return {name: getattr(self, name)[0].item() for name in names} | {
            "mask": self.mask[0],
            "noise_key": int(self.noise_keys[0]),
            "detection_key": int(self.detection_keys[0]),
        }

    def sheet_with(self, own: Sequence[tuple[str, Any, str]], inputs: Tensor) -> BenchSheet:
        """Return the first loop's sheet, with these parameters beside the usual ones."""
        loop = self._settings[0]
        parameters = [
            ("nodes", loop.nodes, ""),
            ("theta", loop.theta, "s"),
            ("mask_period", loop.nodes * loop.theta, "s"),
            *own,
            *((name, getattr(loop, name), "") for name in ("mu", "bias", "detection_noise")),
            ("dac_bits", loop.dac_bits or 0, "bit"),
            ("dac_range", loop.dac_limit(self.inputs), ""),
            ("adc_bits", loop.adc_bits or 0, "bit"),
            ("adc_range", loop.adc_limit, ""),
            ("reset", int(loop.reset), ""),
            ("rest_periods", loop.rest_periods, "mask periods"),
            ("washout", loop.washout, "mask periods"),
        ]
        levels, idle = (self.drive(each)[0].numpy() for each in (inputs, torch.zeros_like(inputs)))
        return BenchSheet(parameters, self.input_names, self.mask[0].numpy(), levels, idle)
