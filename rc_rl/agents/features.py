"""From an observation to the vector that a readout sees: hide, scale, then the reservoir."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rc_rl.config import Config, EnvConfig
from rc_rl.envs import TaskSpec, TimeStep
from rc_rl.errors import UserError
from rc_rl.reservoir import ElectroOpticReservoir
from rc_rl.reservoir.masks import read_mask
from rc_rl.state import Stateful


def visible(config: EnvConfig, spec: TaskSpec) -> list[int]:
    """The indices of the observations that `env.hide` leaves."""
    kept = [index for index, name in enumerate(spec.names) if name not in config.hide]
    if set(config.hide) - set(spec.names) or not kept:
        raise UserError(
            f"env.hide=[{','.join(config.hide)}] must name some, but not all, of {_listing(spec)}."
        )
    return kept


def scaling(config: EnvConfig, spec: TaskSpec) -> list[list[float]]:
    """The offsets and the scales of the visible observations."""
    both = []
    for key in ("offset", "scale"):
        values = getattr(config, key) or getattr(spec, key)
        if len(values) not in (1, len(spec.names)):
            raise UserError(
                f"env.{key} has {len(values)} values; give null, one, or one for each of "
                f"{_listing(spec)}."
            )
        both.append([values[index % len(values)] for index in visible(config, spec)])
    return both


def _listing(spec: TaskSpec) -> str:
    return ", ".join(
        spec.names if len(spec.names) <= 12 else [*spec.names[:3], "…", spec.names[-1]]
    )


class Features(Stateful):
    """The node states, or with `reservoir.enabled=false` the scaled observation.

    A constant 1 follows them, except for the paper's readout of node states, which has none.
    """

    def __init__(self, configs: Sequence[Config], seeds: Sequence[int], spec: TaskSpec) -> None:
        super().__init__()
        first = configs[0]
        self.size, self.hides = self.count(first, spec), bool(first.env.hide)
        self.visible = torch.tensor(visible(first.env, spec))
        scalings = {env: scaling(env, spec) for env in {config.env for config in configs}}
        both = torch.tensor([scalings[config.env] for config in configs], dtype=torch.float32)
        self.offset, self.scale = both[:, 0].clone(), both[:, 1].clone()
        settings = [config.reservoir for config in configs]
        self.reservoir = (
            ElectroOpticReservoir(seeds, len(self.visible), configs=settings)
            if first.reservoir.enabled
            else None
        )

    @staticmethod
    def count(config: Config, spec: TaskSpec) -> int:
        if not config.reservoir.enabled:
            return len(visible(config.env, spec)) + 1
        return config.reservoir.nodes + (config.agent.learner != "q_learning")

    @staticmethod
    def bytes_per_agent(config: Config, spec: TaskSpec) -> int:
        inputs, settings = len(scaling(config.env, spec)[0]), config.reservoir
        if not settings.enabled:
            return 12 * inputs
        if settings.mask_file:
            read_mask(settings.mask_file, settings.nodes, inputs)  # fail before any work starts
        return ElectroOpticReservoir.bytes_per_agent(settings, inputs)

    def inputs(self, observation: Tensor) -> Tensor:
        """[B, observations] → [B, inputs]."""
        if self.hides:
            observation = observation.index_select(1, self.visible)
        return (observation - self.offset).div_(self.scale)

    def step(self, now: TimeStep, active: Tensor) -> Tensor:
        """[B, size]. The next call may overwrite it."""
        x = self.inputs(now.observation)
        if self.reservoir is not None:
            x = self.reservoir.step(x, active, now.continuing)
        return x if x.shape[1] == self.size else torch.constant_pad_nd(x, (0, 1), 1.0)

    def policy(self) -> dict[str, Tensor]:
        mask = {} if self.reservoir is None else {"mask": self.reservoir.mask}
        return {"offset": self.offset, "scale": self.scale, **mask}
