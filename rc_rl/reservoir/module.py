"""A batch of electro-optic delay reservoirs as a torch module."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rc_rl.config import ReservoirConfig, assign
from rc_rl.errors import UserError
from rc_rl.kernels import Launcher
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys
from rc_rl.kernels.reservoir.reference import drive
from rc_rl.reservoir import scheme
from rc_rl.reservoir.masks import make_masks
from rc_rl.state import Stateful, column


class ElectroOpticReservoir(Stateful):
    """B independent reservoirs, Eqs. 1–2 and 7–8 of Kanno & Uchida, starting at rest.

    Args:
        seeds: One per reservoir. It fixes the mask and the noise.
        inputs: The length of an input vector.
        configs: A `ReservoirConfig` per reservoir for `settings` to change; the paper's if None.
        backend: "auto", "numba", "triton" or "reference".
        settings: Keys as under `reservoir.`, each one value or a sequence of one per seed.
            All reservoirs share `nodes` and `delay_nodes`.

    >>> reservoir = ElectroOpticReservoir(seeds=[0, 1], inputs=4, kappa=[0.5, 0.9])
    >>> reservoir(torch.zeros(2, 4)).shape
    torch.Size([2, 600])
    """

    def __init__(
        self,
        seeds: Sequence[int],
        inputs: int,
        *,
        configs: Sequence[ReservoirConfig] | None = None,
        backend: str = "auto",
        **settings: Any,
    ) -> None:
        super().__init__()
        seeds = [int(seed) for seed in seeds]
        if not seeds or inputs < 1:
            raise UserError("A reservoir needs at least one seed and one input.")
        configs = _apply_settings(configs or [ReservoirConfig()] * len(seeds), settings)
        self.inputs, self.nodes, self.delay = inputs, configs[0].nodes, configs[0].delay
        if any((c.nodes, c.delay) != (self.nodes, self.delay) for c in configs):
            raise UserError("Reservoirs in one batch must share nodes and delay_nodes.")
        self.launch = Launcher(backend)

        schemes = {c: (scheme.substeps(c), scheme.coefficients(c, inputs)) for c in set(configs)}
        substeps, coefficients = zip(*(schemes[c] for c in configs), strict=True)
        self.substeps = torch.tensor(substeps)
        self.coefficients = torch.tensor(coefficients, dtype=torch.float32)
        self.mask_rows = make_masks(configs, seeds, inputs)
        self.noise_keys = stream_keys(seeds, Purpose.LOOP_NOISE)

        self.washout = column(configs, "washout", torch.int64)
        self.resets = column(configs, "reset", torch.bool)
        self.detection_noise = column(configs, "detection_noise")[:, None]
        self.detection_keys = stream_keys(seeds, Purpose.DETECTION_NOISE)[:, None]
        limits = [c.adc_range or c.beta for c in configs]
        steps = [scheme.converter_step(c.adc_bits, c.adc_range or c.beta) for c in configs]
        self.adc_range, self.adc_step = torch.tensor(limits)[:, None], torch.tensor(steps)[:, None]
        self._has_detector = any(c.detection_noise or c.adc_bits for c in configs)

        self.clock = torch.zeros(len(seeds), dtype=torch.int64)
        self.history = torch.zeros(len(seeds), self.delay * max(substeps) + 1)
        self.filters = torch.zeros(len(seeds), 2, dtype=torch.float64)
        self.states = torch.zeros(len(seeds), self.nodes)

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(ReservoirConfig, name) and hasattr(self, "states"):
            raise UserError(
                f"{name} is fixed once a reservoir is made. Make another with {name}=…."
            )
        super().__setattr__(name, value)

    @staticmethod
    def bytes_per_agent(config: ReservoirConfig, inputs: int) -> int:
        detector = bool(config.detection_noise or config.adc_bits)  # its samples
        return 4 * (config.nodes * (inputs + 2 + detector) + config.delay * scheme.substeps(config))

    @property
    def mask(self) -> Tensor:
        """[B, nodes, inputs + 1]; the last column multiplies the bias."""
        return self.mask_rows.transpose(1, 2)

    def forward(self, states: Tensor) -> Tensor:
        """[B, inputs] → [B, nodes]: one mask period, sampled at the end of each node."""
        states = torch.as_tensor(states).detach().to(self.states).contiguous()
        if states.shape != (len(self.states), self.inputs):
            raise UserError(
                f"The input has shape {tuple(states.shape)}; this reservoir takes "
                f"{(len(self.states), self.inputs)}, a row for each seed."
            )
        always = torch.ones_like(self.resets)
        return self.step(states, active=always, continuing=always).clone()

    def step(self, inputs: Tensor, active: Tensor, continuing: Tensor) -> Tensor:
        """`forward` for the step loop. The next call may overwrite the result.

        Only `active` [B] reservoirs advance. Where `continuing` [B] is false, this is an
        episode's first input, and the reset and the wash-out come before it.
        """
        self.launch(
            "reservoir",
            inputs,
            active,
            continuing,
            self.resets,
            self.washout,
            self.mask_rows,
            self.coefficients,
            self.substeps,
            self.noise_keys,
            self.clock,
            self.history,
            self.filters,
            self.states,
            self.delay,
        )
        return self.detected()

    def detected(self) -> Tensor:
        """The latest node states after the detector and the ADC, which are outside the loop."""
        if not self._has_detector:
            return self.states
        samples = torch.empty_like(self.states)
        self.launch(
            "detector",
            self.states,
            self.detection_noise,
            self.adc_step,
            self.adc_range,
            self.detection_keys,
            self.clock,
            samples,
        )
        return samples

    def drive(self, states: Tensor) -> Tensor:
        """[B, inputs] → [B, nodes]: the level of u(t) during each node, Eqs. 1–2."""
        return drive(states, self.mask_rows, self.coefficients)

    def waveform(self, agent: int) -> Tensor:
        """One reservoir's x(t) over the last delay, at every sub-step, oldest first."""
        ring = self.history[agent, : self.delay * int(self.substeps[agent]) + 1]
        return ring.roll(-int(self.clock[agent]) % len(ring))

    def extra_repr(self) -> str:
        return f"agents={len(self.states)}, inputs={self.inputs}, nodes={self.nodes}"


def _apply_settings(
    configs: Sequence[ReservoirConfig], settings: dict[str, Any]
) -> Sequence[ReservoirConfig]:
    columns = {}
    for key, value in settings.items():
        value = value.tolist() if isinstance(value, Tensor | np.ndarray | np.generic) else value
        columns[key] = value if isinstance(value, list | tuple | range) else [value] * len(configs)
        if len(columns[key]) != len(configs):
            raise UserError(f"{key} has {len(value)} values; give one, or one for each seed.")
    if not columns:
        return configs
    return [
        assign(config, {key: values[b] for key, values in columns.items()}, "reservoir.")
        for b, config in enumerate(configs)
    ]
