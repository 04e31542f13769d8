"""The electro-optic delay loop of Kanno & Uchida, with its mask, converters and detector."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from rc_rl.config import Need, per_agent, structural
from rc_rl.errors import UserError
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import copy_seeds, stream_keys
from rc_rl.kernels.reservoir.reference import drive
from rc_rl.reservoirs import scheme
from rc_rl.reservoirs.base import BenchSheet, NodeSettings, Reservoir
from rc_rl.reservoirs.mask_files import read_mask
from rc_rl.reservoirs.masks import random_weights
from rc_rl.state import column, constant

_SECONDS = (1e-15, 1e3)


def _hardware(default: Any, help: str, **details: Any) -> Any:
    """A setting that may drift under the trained weights."""
    return per_agent(default, help, in_evaluation=True, **details)


class LoopSettings(NodeSettings):
    """The defaults are the paper's. Times are in seconds."""

    delay_nodes: int | None = structural(
        None,
        "Delay τ, in node intervals; null is nodes − 1.",
        within=(1, 400_000),
        in_evaluation=True,
    )
    theta: float = _hardware(5e-8, "Node interval θ.", within=_SECONDS)
    tau_low: float = _hardware(1 / (2e8 * math.pi), "Low-pass time constant.", within=_SECONDS)
    tau_high: float = _hardware(1 / (1e4 * math.pi), "High-pass time constant.", within=_SECONDS)
    beta: float = _hardware(1.0, "Modulator gain β.", within=(0, 100))
    kappa: float = _hardware(
        0.9, "Feedback strength κ; 0 opens the loop.", within=(-100, 100), search="interval(0, 0.9)"
    )
    phi: float = _hardware(-math.pi / 4, "Modulator offset φ, in radians.", within=(-100, 100))
    mu: float = _hardware(0.8, "Input gain μ.", within=(0, 100))
    bias: float = _hardware(1.0, "Input bias b.", within=(-100, 100))
    noise: float = _hardware(0.0, "Deviation that ξ gives x with the loop open.", within=(0, 10))
    substeps: int | None = _hardware(
        None,
        "Integration steps per node; null chooses for 0.5% error.",
        within=(1, scheme.MAX_SUBSTEPS),
    )
    mask: str = per_agent(
        "uniform",
        "Distribution of the mask's values on [−1, 1].",
        choices=("uniform", "binary", "multilevel"),
        needs=Need("no reservoir.mask_file", lambda loop: not loop.mask_file),
    )
    mask_levels: int = per_agent(
        4,
        "Evenly spaced values of a multilevel mask.",
        within=(2, 65_536),
        needs=Need("reservoir.mask=multilevel", lambda loop: loop.mask == "multilevel"),
    )
    mask_file: str | None = per_agent(
        None, "A .npy or CSV mask for all seeds: nodes rows, inputs + 1 columns.", is_file=True
    )
    mask_headings: bool = per_agent(
        True,
        "Order a CSV mask's columns by their headings; false takes them as they stand.",
        needs=Need("reservoir.mask_file", lambda loop: bool(loop.mask_file)),
    )
    detection_noise: float = _hardware(0.0, "Deviation added to each sample.", within=(0, 10))
    dac_bits: int | None = _hardware(None, "Bit depth of u(t); null is exact.", within=(1, 24))
    dac_range: float | None = _hardware(
        None,
        "The DAC clips at ± this; null is μ (inputs + |b|).",
        within=(1e-6, 1e6),
        needs=Need("reservoir.dac_bits", lambda loop: loop.dac_bits is not None),
    )
    adc_bits: int | None = _hardware(
        None, "Bit depth of the samples; null is exact.", within=(1, 24)
    )
    adc_range: float | None = _hardware(
        None,
        "The ADC clips at ± this; null is β.",
        within=(1e-6, 1e6),
        needs=Need("reservoir.adc_bits", lambda loop: loop.adc_bits is not None),
    )

    @property
    def delay(self) -> int:
        """τ/θ."""
        return self.delay_nodes or max(self.nodes - 1, 1)

    @property
    def adc_limit(self) -> float:
        return self.adc_range or self.beta


class ElectroOpticReservoir(Reservoir):
    """B independent delay loops: Eqs. 1–2 and 7–8. `Reservoir` describes the arguments.

    A node's state is x at the end of its interval. All loops share `nodes` and `delay_nodes`.

    >>> reservoir = ElectroOpticReservoir(seeds=[0, 1], inputs=4, kappa=[0.5, 0.9])
    >>> reservoir(torch.zeros(2, 4)).shape
    torch.Size([2, 600])
    """

    Settings: ClassVar[type[Any]] = LoopSettings

    @classmethod
    def check(cls, settings: LoopSettings, input_names: Sequence[str]) -> None:
        scheme.substeps(settings)
        if settings.mask_file:
            read_mask(settings.mask_file, settings.nodes, input_names, settings.mask_headings)

    @classmethod
    def bytes_per_agent(cls, settings: LoopSettings, inputs: int) -> int:
        history = settings.delay * scheme.substeps(settings)
        return 4 * (settings.nodes * (inputs + 3) + history) + 200

    @classmethod
    def shared_bytes(cls, settings: LoopSettings, inputs: int) -> int:
        return 4 * settings.nodes * (inputs + 1)

    @classmethod
    def delay_loop(cls, settings: LoopSettings) -> LoopSettings:
        return settings

    def build(self, settings: Sequence[LoopSettings], seeds: Sequence[int]) -> None:
        self._first, self.delay = settings[0], settings[0].delay
        schemes = {
            s: (scheme.substeps(s), scheme.coefficients(s, self.inputs)) for s in {*settings}
        }
        substeps, coefficients = zip(*(schemes[each] for each in settings), strict=True)
        self.substeps = constant(torch.tensor(substeps))
        self.coefficients = constant(torch.tensor(coefficients, dtype=torch.float32))
        agents = slice(None, None, self.copies)
        self.mask_rows = constant(self._make_masks(settings[agents], seeds[agents]))
        noise_seeds = copy_seeds(seeds[agents], self.copies)
        self.noise_keys = constant(stream_keys(noise_seeds, Purpose.LOOP_NOISE))
        self.washout = constant(column(settings, "washout", torch.int64))
        self.resets = constant(column(settings, "reset", torch.bool))

        self.detection_noise = constant(column(settings, "detection_noise")[:, None])
        self.detection_keys = constant(stream_keys(noise_seeds, Purpose.DETECTION_NOISE)[:, None])
        steps = [scheme.converter_step(each.adc_bits, each.adc_limit) for each in settings]
        self.adc_range = constant(column(settings, "adc_limit")[:, None])
        self.adc_step = constant(torch.tensor(steps)[:, None])

        self.elapsed = torch.zeros(self.agents, dtype=torch.int64)  # sub-steps so far
        self.history = torch.zeros(self.agents, self.delay * max(substeps) + 1)
        self.filters = torch.zeros(self.agents, 2, dtype=torch.float64)
        self.states = torch.zeros(self.agents, self.nodes)
        self.after_loading()

    def _make_masks(self, settings: Sequence[LoopSettings], seeds: Sequence[int]) -> Tensor:
        """[B, inputs + 1, nodes]."""
        levels = [{"uniform": 0, "binary": 2}.get(s.mask, s.mask_levels) for s in settings]
        masks = random_weights(seeds, self.inputs + 1, self.nodes, levels=levels)
        sources = [(each.mask_file, each.mask_headings) for each in settings]
        for file, by_headings in set(sources):
            if file:
                agents = [b for b, source in enumerate(sources) if source == (file, by_headings)]
                mask = read_mask(file, self.nodes, self.input_names, by_headings)
                masks[agents] = torch.tensor(mask.T)
        return masks

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        if f"{prefix}clock" in state:  # as 0.1.0 saved it
            state[f"{prefix}elapsed"] = state.pop(f"{prefix}clock")
        super()._load_from_state_dict(state, prefix, *rest)

    def after_loading(self) -> None:
        if self.history.shape[1] != self.delay * int(self.substeps.max()) + 1:
            raise UserError(
                "That state is of a reservoir with other delay_nodes or substeps. Make this one "
                "with the same settings."
            )
        self._has_detector = bool(self.detection_noise.any() or self.adc_step.any())

    @property
    def mask(self) -> Tensor:
        """[B, nodes, inputs + 1]; the last column multiplies the bias."""
        return self.mask_rows.transpose(1, 2)

    def step(self, inputs: Tensor, active: Tensor, continuing: Tensor) -> Tensor:
        self.launch(
            "reservoir",
            inputs=inputs,
            active=active,
            continuing=continuing,
            resets=self.resets,
            washout=self.washout,
            mask=self.mask_rows,
            coefficients=self.coefficients,
            substeps=self.substeps,
            keys=self.noise_keys,
            elapsed=self.elapsed,
            history=self.history,
            filters=self.filters,
            states=self.states,
            delay=self.delay,
        )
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

    def drive(self, inputs: Tensor) -> Tensor:
        """[B, inputs] → [B, nodes]: the level of u(t) during each node, Eqs. 1–2."""
        return drive(inputs, self.mask_rows, self.coefficients)

    def waveform(self, agent: int) -> Tensor:
        """One reservoir's x(t) over the last delay, at every sub-step, oldest first."""
        ring = self.history[agent, : self.delay * int(self.substeps[agent]) + 1]
        return ring.roll(-int(self.elapsed[agent]) % len(ring))

    def policy(self) -> dict[str, Tensor]:
        return {"mask": self.mask}

    def bench_sheets(self, inputs: Tensor) -> dict[str, BenchSheet]:
        loop = self._first
        plain = ("beta", "kappa", "mu", "bias", "noise", "detection_noise")
        parameters = [
            ("nodes", loop.nodes, ""),
            ("delay_nodes", loop.delay, ""),
            *((name, getattr(loop, name), "s") for name in ("theta", "tau_low", "tau_high")),
            ("tau", loop.delay * loop.theta, "s"),
            ("mask_period", loop.nodes * loop.theta, "s"),
            ("phi", loop.phi, "rad"),
            *((name, getattr(loop, name), "") for name in plain),
            ("dac_bits", loop.dac_bits or 0, "bit"),
            ("dac_range", scheme.dac_limit(loop, self.inputs), ""),
            ("adc_bits", loop.adc_bits or 0, "bit"),
            ("adc_range", loop.adc_limit, ""),
            ("reset", int(loop.reset), ""),
            ("washout", loop.washout, "mask periods"),
            ("substeps", int(self.substeps[0]), "per node"),
        ]
        mask, levels = self.mask[0].numpy(), self.drive(inputs)[0].numpy()
        return {"": BenchSheet(parameters, self.input_names, mask, levels)}
