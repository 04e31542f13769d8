"""A bench as a reservoir: the mask and the episodes are ours, and the loop is real."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from rc_rl.errors import UserError
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.reservoir.reference import masked, quantize
from rc_rl.output import note
from rc_rl.reservoirs.base import BenchSheet, LearnableMask, Reservoir
from rc_rl.reservoirs.bench.checks import PROBE_PERIODS, SampleCheck, is_forgetful
from rc_rl.reservoirs.bench.connection import Connection
from rc_rl.reservoirs.bench.recording import Recording
from rc_rl.reservoirs.bench.settings import BenchSettings
from rc_rl.reservoirs.delay.linearised import Linearised
from rc_rl.reservoirs.drive import converter_step, make_masks
from rc_rl.reservoirs.electro_optic import ElectroOpticReservoir
from rc_rl.reservoirs.masks import random_weights
from rc_rl.reservoirs.sections import IN_SECTIONS
from rc_rl.state import constant


@dataclass
class _Link:
    """What belongs to this process, and to no checkpoint."""

    connection: Connection | None = None
    recording: Recording | None = None
    check: SampleCheck = field(default_factory=SampleCheck)
    forgets: bool | None = None  # until it is known
    holds_recent: bool = False  # the loop's state follows from the recent periods
    periods: np.ndarray = field(default_factory=lambda: np.full((1, 1), -1))  # see `note_steps`


class BenchReservoir(Reservoir):
    """One agent's loop. The bench is opened at the first step, and stays open until `close`.

    A loop that holds its state gets each period once. One that `forgets` gets the last
    `fade_periods` again before each, and so does any loop after it has been opened anew. Several
    copies of a task take turns in one call, each with its own last `fade_periods` before it.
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
        if len(seeds) > self.copies:
            raise UserError("One bench serves one agent at a time. Give one seed.")
        self.settings, self._link = settings[0], _Link()
        self.mask_rows = constant(make_masks(settings[:1], seeds[:1], self.input_names))
        # The levels of each copy in turn, oldest first.
        self.recent = torch.zeros(self.copies * self.settings.fade_periods, self.nodes)
        self.since_rest = torch.zeros(1, dtype=torch.int64)  # periods

    @property
    def mask(self) -> Tensor:
        """[1, nodes, inputs + 1]; the last column multiplies the bias."""
        return self.mask_rows.transpose(1, 2)

    def drive(self, inputs: Tensor) -> Tensor:
        """[rows, inputs] → [rows, nodes]: each node's level of u(t), within the DAC's range."""
        own, limit = self.settings, self.settings.dac_limit(self.inputs)
        step, bound = inputs.new_tensor([converter_step(own.dac_bits, limit), limit])
        if float(bound) > limit:  # float32 has rounded it up
            bound = torch.nextafter(bound, torch.zeros_like(bound))
        levels = own.mu * masked(
            inputs, inputs.new_full((len(inputs), 1), own.bias), self.mask_rows
        )
        return quantize(levels, step, bound).clamp(-bound, bound)

    def step(self, inputs: Tensor, active: Tensor, continuing: Tensor) -> Tensor:
        if self.copies > 1:
            return self.play_episodes(inputs[None], active[None], continuing[None])[0]
        levels, self._link.periods = self.drive(inputs), np.full((1, 1), -1)
        if not (active and inputs.isfinite().all() and levels.isfinite().all()):
            return inputs.new_zeros(1, self.nodes)  # the agent has finished, or is about to fail
        if not continuing:
            levels = self._opening(levels)
            if self.settings.reset:
                self.reset()
        known = self.recent[max(len(self.recent) - int(self.since_rest), 0) :]
        if self._link.holds_recent:
            samples = self._play(levels, from_rest=False)
        else:
            samples = self._play_from_rest(torch.cat([known, levels]))
        self._link.holds_recent, self._link.periods[:] = not self._link.forgets, len(samples) - 1
        self.recent.copy_(torch.cat([self.recent, levels])[-len(self.recent) :])
        self.since_rest += len(levels)
        return torch.tensor(samples[-1:], device=inputs.device)

    def play_episodes(self, inputs: Tensor, active: Tensor, continuing: Tensor) -> Tensor:
        """Make one call for all. A copy's recent periods wash out those of the copy before it."""
        levels = self.drive(inputs.flatten(0, 1)).unflatten(0, active.shape)
        wanted = active & inputs.isfinite().all(2) & levels.isfinite().all(2)
        periods, pieces, count = np.full(active.shape, -1), [], 0
        pasts = self.recent.view(self.copies, -1, self.nodes)
        newer = pasts.clone()
        for copy in wanted.any(0).nonzero().flatten().tolist():
            own = [pasts[copy]]
            count += len(own[0])
            for t in wanted[:, copy].nonzero().flatten().tolist():
                new = levels[t, copy, None]
                if not continuing[t, copy]:
                    silence = torch.zeros_like(own[0])[: len(own[0]) * self.settings.reset]
                    new = torch.cat([silence, self._opening(new)])
                own.append(new)
                count += len(new)
                periods[t, copy] = count - 1
            pieces.append(torch.cat(own))
            newer[copy] = pieces[-1][-len(own[0]) :]
        self._link.periods, self._link.holds_recent = periods, False
        if not pieces:
            return torch.zeros_like(levels)
        samples = self._play(torch.cat(pieces), from_rest=False, needed=periods[periods >= 0])
        pasts.copy_(newer)
        self.since_rest += count
        return torch.tensor(samples[periods], device=inputs.device).where(wanted[..., None], 0)

    def _opening(self, levels: Tensor) -> Tensor:
        """Return the periods that begin an episode whose first `levels` are [1, nodes]."""
        idle = self.drive(levels.new_zeros(1, self.inputs)).expand(self.settings.rest_periods, -1)
        return torch.cat([idle, levels.expand(1 + self.settings.washout, -1)])

    def note_steps(self, steps: Mapping[str, Tensor]) -> None:
        """The link has each step's period in the latest call [T, copies], or −1 for none."""
        periods = self._link.periods
        if self._link.recording and (were_played := periods >= 0).any():
            arrays = {name: each.cpu().numpy()[were_played] for name, each in steps.items()}
            arrays["copy"] = were_played.nonzero()[1]
            self._link.recording.add_steps(periods[were_played], arrays)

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

    def _play(
        self, levels: Tensor, from_rest: bool, needed: np.ndarray | None = None
    ) -> np.ndarray:
        """If only some periods are `needed`, the call does not follow on from the one before."""
        played, connection = np.array(levels.cpu().numpy()), self._connection()
        samples = np.full(played.shape, np.nan, np.float32)
        try:
            samples = connection.play(played.astype(float))
        finally:
            if self._link.recording:
                self._link.recording.add(played, samples, from_rest, needed)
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

    def bench_sheets(self, inputs: Tensor, states: Tensor) -> dict[str, BenchSheet]:
        own = self.settings
        parameters = [
            *((name, getattr(own, name), "") for name in ("nodes", "mu", "bias")),
            ("dac_bits", own.dac_bits or 0, "bit"),
            ("dac_range", own.dac_limit(self.inputs), ""),
            ("reset", int(own.reset), ""),
            *(
                (n, getattr(own, n), "mask periods")
                for n in ("rest_periods", "washout", "fade_periods")
            ),
        ]
        levels, idle = (self.drive(each)[0].numpy() for each in (inputs, torch.zeros_like(inputs)))
        mask = self.mask[0].numpy()
        return {"": BenchSheet(parameters, self.input_names, mask, levels, idle)}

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
