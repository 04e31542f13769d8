"""A bench as a reservoir: the mask and the episodes are ours, and the loop is real."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from rc_rl.config.keys import FrozenDict
from rc_rl.config.settings import declared_by, named_code
from rc_rl.errors import UserError
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.reservoir.reference import masked, quantize
from rc_rl.output import note
from rc_rl.reservoirs.base import LearnableMask, Reservoir
from rc_rl.reservoirs.bench.checks import PROBE_PERIODS, SampleCheck, is_forgetful
from rc_rl.reservoirs.bench.connection import Connection
from rc_rl.reservoirs.bench.recording import Recording
from rc_rl.reservoirs.delay.linearised import Linearised
from rc_rl.reservoirs.drive import DriveSettings, converter_step, hardware, make_masks
from rc_rl.reservoirs.electro_optic import ElectroOpticReservoir, LoopSettings
from rc_rl.reservoirs.masks import random_weights
from rc_rl.reservoirs.sections import IN_SECTIONS
from rc_rl.state import constant


def _nominal(name: str) -> Any:
    """Declare a setting of the simulated loop, as what is known of the real one."""
    declared = declared_by(LoopSettings)[name]
    return hardware(
        getattr(LoopSettings, name),
        f"Your loop's {name}, for the mask's sections and its learning.",
        within=declared.within,
        needs=IN_SECTIONS,
        quantity=declared.quantity,
    )


class BenchSettings(DriveSettings):
    dac_range: float | None = hardware(
        None, "No level goes beyond ± this; null is μ (inputs + |b|).", within=(1e-6, 1e6)
    )
    bench: str | None = hardware(None, "Your class, as module:Class.", is_code=True)
    bench_kwargs: FrozenDict = hardware(FrozenDict(), "Keywords for it, such as an address.")
    forgets: bool | None = hardware(
        None, "The loop is back at rest by the next call of play; null finds out by a short probe."
    )
    fade_periods: int = hardware(
        50, "Periods after which the loop has forgotten an input.", within=(1, 10_000)
    )
    timeout: float = hardware(60.0, "Seconds that one call may take.", within=(1e-3, 1e6))
    beta: float = _nominal("beta")
    kappa: float = _nominal("kappa")
    phi: float = _nominal("phi")
    drive_gain: float = _nominal("drive_gain")
    delay_nodes: int | None = _nominal("delay_nodes")
    theta: float = _nominal("theta")
    tau_low: float = _nominal("tau_low")
    tau_high: float | None = _nominal("tau_high")

    def model(self) -> LoopSettings:
        """Return the electro-optic loop that the bench is taken to be."""
        return LoopSettings.read(self.values())

    def resting_levels(self, shifts: np.ndarray) -> np.ndarray:
        return self.model().resting_levels(shifts)

    def opener(self) -> Callable[[], Any]:
        """What makes an instance of the user's class."""
        found = named_code("reservoir.bench", self.bench, "my_lab:MyBench")
        if not hasattr(found, "play"):
            raise UserError(f"reservoir.bench={self.bench} must be a class with play(levels).")
        try:
            inspect.signature(found).bind(**self.bench_kwargs)
        except TypeError as error:
            raise UserError(
                f"reservoir.bench={self.bench}: {error}. Give its keywords as "
                "reservoir.bench_kwargs.NAME=VALUE."
            ) from None
        return partial(found, **self.bench_kwargs)


@dataclass
class _Link:
    """What belongs to this process, and to no checkpoint."""

    connection: Connection | None = None
    recording: Recording | None = None
    check: SampleCheck = field(default_factory=SampleCheck)
    forgets: bool | None = None  # until it is known
    holds_recent: bool = False  # the loop's state follows from the recent periods


class BenchReservoir(Reservoir):
    """One agent's loop. The bench is opened at the first step, and stays open until `close`.

    A loop that holds its state gets each period once. One that `forgets` gets the last
    `fade_periods` again before each, and so does any loop after it has been opened anew.
    """

    Settings: ClassVar[type[Any]] = BenchSettings
    is_hardware = True

    @classmethod
    def check(cls, settings: BenchSettings, input_names: Sequence[str]) -> None:
        settings.opener()
        settings.check_mask(input_names)

    @classmethod
    def need_for_a_learned_mask(cls, settings: BenchSettings) -> str | None:
        return (
            None if IN_SECTIONS.holds(settings) else f"{IN_SECTIONS.text}, with the loop's values"
        )

    def build(self, settings: Sequence[BenchSettings], seeds: Sequence[int]) -> None:
        if len(seeds) > 1:
            raise UserError("One bench serves one agent at a time. Give one seed.")
        self.settings, self._link = settings[0], _Link()
        self.mask_rows = constant(make_masks(settings, seeds, self.input_names))
        self.recent = torch.zeros(self.settings.fade_periods, self.nodes)  # levels, oldest first
        self.since_rest = torch.zeros(1, dtype=torch.int64)  # periods

    @property
    def mask(self) -> Tensor:
        """[1, nodes, inputs + 1]; the last column multiplies the bias."""
        return self.mask_rows.transpose(1, 2)

    def drive(self, inputs: Tensor) -> Tensor:
        """[1, inputs] → [1, nodes]: the level of u(t) during each node, within the DAC's range."""
        own, limit = self.settings, self.settings.dac_limit(self.inputs)
        step, bound = inputs.new_tensor([converter_step(own.dac_bits, limit), limit])
        if float(bound) > limit:  # float32 has rounded it up
            bound = torch.nextafter(bound, torch.zeros_like(bound))
        levels = own.mu * masked(
            inputs, inputs.new_full((len(inputs), 1), own.bias), self.mask_rows
        )
        return quantize(levels, step, bound).clamp(-bound, bound)

    def step(self, inputs: Tensor, active: Tensor, continuing: Tensor) -> Tensor:
        levels = self.drive(inputs)
        if not (active and inputs.isfinite().all() and levels.isfinite().all()):
            return inputs.new_zeros(1, self.nodes)  # the agent has finished, or is about to fail
        if not continuing:
            idle = self.drive(torch.zeros_like(inputs)).expand(self.settings.rest_periods, -1)
            levels = torch.cat([idle, levels.expand(1 + self.settings.washout, -1)])
            if self.settings.reset:
                self.reset()
        known = self.recent[max(len(self.recent) - int(self.since_rest), 0) :]
        if self._link.holds_recent:
            samples = self._play(levels, from_rest=False)
        else:
            samples = self._play_from_rest(torch.cat([known, levels]))
        self._link.holds_recent = not self._link.forgets
        self.recent.copy_(torch.cat([self.recent, levels])[-len(self.recent) :])
        self.since_rest += len(levels)
        return torch.tensor(samples[-1:], device=inputs.device)

    def _play_from_rest(self, levels: Tensor) -> np.ndarray:
        connection = self._connection()
        if self._link.forgets is None:
            self._link.forgets = self.settings.forgets or self._probe()
        if connection.can_reset and not (self._link.forgets and self.since_rest):
            connection.reset()
        elif not self._link.forgets:  # it has no reset(), so it is left to fade
            return self._play(torch.cat([torch.zeros_like(self.recent), levels]), from_rest=False)
        return self._play(levels, from_rest=True)

    def _probe(self) -> bool:
        """Return whether to treat the loop as one that forgets."""
        draws = random_weights([0], 3 * PROBE_PERIODS, self.inputs, Purpose.RANDOM_PLAY)[0]
        levels = self.drive(draws.to(self.mask_rows)).view(3, PROBE_PERIODS, -1).cpu().numpy()
        found = is_forgetful(lambda each: self._play(torch.tensor(each), from_rest=False), levels)
        if found is None and self.settings.forgets is None:
            note(
                "The probe found no echo above the bench's noise, so the loop may have no memory. "
                "If it is a fibre, set reservoir.forgets=true."
            )
        if not found:
            return False
        if self.settings.forgets is None:
            note(
                f"The bench forgets between calls, so each repeats the last {len(self.recent)} "
                "periods. reservoir.forgets=true would skip this probe."
            )
        else:
            note("The bench forgets between calls, so reservoir.forgets=false leaves it no memory.")
        return self.settings.forgets is None

    def _play(self, levels: Tensor, from_rest: bool) -> np.ndarray:
        played, connection = np.array(levels.cpu().numpy()), self._connection()
        samples = np.full(played.shape, np.nan, np.float32)
        try:
            samples = connection.play(played.astype(float))
        finally:
            if self._link.recording:
                self._link.recording.add(played, samples, from_rest)
        self._link.check(played, samples)
        return samples

    def _connection(self) -> Connection:
        if self._link.connection is None:
            self._link.connection = Connection(self.settings.opener(), self.settings.timeout)
        return self._link.connection

    def reset(self) -> None:
        self.since_rest.zero_()
        self._link.holds_recent = False

    def restore(self, saved: Mapping[str, Any]) -> None:
        super().restore(saved)
        self._link.holds_recent = False

    def policy(self) -> dict[str, Tensor]:
        return {"mask": self.mask}

    def learnable_masks(self) -> list[LearnableMask]:
        if self.need_for_a_learned_mask(self.settings):
            return []
        twin = ElectroOpticReservoir([0], self.input_names, configs=[self.settings.model()])

        def response(agents: slice, *recorded: Tensor) -> Linearised:
            model = twin.model(agents)._replace(mask_rows=self.mask_rows)
            return Linearised(self.launch, model, *recorded)

        return [LearnableMask(self.let_change("mask_rows"), slice(0, self.nodes), response)]

    def record_into(self, folder: Path) -> None:
        self._link.recording = Recording(folder)

    def close(self) -> None:
        link, connection = self._link, self._link.connection
        link.connection, link.holds_recent = None, False
        try:
            if connection:
                connection.close()
        finally:
            if link.recording:
                link.recording.flush()
