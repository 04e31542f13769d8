"""The agents' side of a step: inputs → reservoir → learner."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from rc_rl.envs import TimeStep
from rc_rl.kernels.random.reference import copy_seeds
from rc_rl.pipeline import Config
from rc_rl.state import Stateful


class Controllers(Stateful):
    """B agents. Each has a row, in the inputs and the reservoir, for each copy of its task."""

    def __init__(self, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__()
        first = configs[0]
        self.agents, self.copies = len(seeds), first.copies
        self.action_space = first.spec.action_space
        self.input_names, self.features = first.input_names, first.features
        rows = [config for config in configs for _ in range(self.copies)]
        self.inputs = first.inputs.component(
            [c.inputs.settings for c in rows],
            copy_seeds(seeds, self.copies),
            [c.spec for c in rows],
            self.copies,
        )
        self.reservoir = first.reservoir.component(
            [seed for seed in seeds for _ in range(self.copies)],
            first.input_names,
            configs=[c.reservoir.settings for c in rows],
            copies=self.copies,
        )
        self.learner = first.learner.component(
            [c.learner_settings for c in configs], seeds, first.features, first.spec
        )
        self.learner.attach(self.reservoir)
        self.action = self.action_space.idle(len(rows))
        # The reservoir overwrites all of it at each step, but for the learner's constant 1.
        self.feature_rows = torch.ones(len(rows), self.features)

    def perceive(self, now: TimeStep, active: Tensor, input_draw: Tensor) -> tuple[Tensor, Tensor]:
        """Return the reservoir's inputs, and the learner's features."""
        inputs = self.inputs.step(now, self.action, input_draw)
        self.reservoir.step_into(self.feature_rows, 0, inputs, active, now.continuing)
        return inputs, self.feature_rows

    def note_steps(self, now: TimeStep, actions: Tensor) -> None:
        """Tell a bench's recording of its latest steps. Each tensor is [T, rows, …]."""
        steps = {"observations": now.observation, "actions": actions, "rewards": now.earned}
        ends = {"time_in_episode": now.time, "terminated": now.terminated, "ends_episode": now.last}
        masks = {} if now.allowed is None else {"allowed": now.allowed}
        self.reservoir.note_steps(steps | ends | masks)

    def note_step(self, now: TimeStep) -> None:
        if self.reservoir.is_hardware:
            self.note_steps(now.each(lambda values: values[None]), self.action[None])

    def _policy_buffers(self) -> dict[str, Tensor]:
        """Each has a row for every agent, or for every copy."""
        buffers = self.learner.policy() | self.learner.handed_on()
        for title, part in ("inputs", self.inputs), ("reservoir", self.reservoir):
            for name, value in part.policy().items():
                buffers[f"{title}.{name}" if name in buffers else name] = value
        return buffers

    def policy(self) -> dict[str, Tensor]:
        """Return views of the buffers, each [B, ...], that fix the trained behaviour."""
        return {
            name: value[:: self.copies] if len(value) == len(self.action) else value
            for name, value in self._policy_buffers().items()
        }

    def load_policy(self, saved: Mapping[str, np.ndarray]) -> None:
        """Load each array of `policy` that `saved` has, into all of an agent's copies.

        A scale or an offset of NaN stays as it was built.
        """
        learned = self.learner.policy()
        for name, buffer in self._policy_buffers().items():
            if name in saved:
                values = torch.from_numpy(saved[name]).to(buffer)
                values = values.repeat_interleave(len(buffer) // self.agents, 0)
                buffer.copy_(values if name in learned else values.where(values == values, buffer))

    def misfit(self, saved: Mapping[str, np.ndarray], takes_masks: bool) -> str | None:
        """Say why the first agent cannot take the first row of a `saved` policy, if it cannot.

        Unless it `takes_masks` from there too, they must be those that it has drawn.
        """
        learned, fixed = self.learner.policy(), self.reservoir.policy()
        for name, tensor in (learned | fixed).items():
            found, wanted = saved.get(name), tensor[0].numpy()
            if found is None or found.shape[1:] != wanted.shape:
                held = "none" if found is None else f"the shape {found.shape[1:]}"
                return f"this agent needs `{name}` of the shape {wanted.shape}, and it has {held}"
            if not (takes_masks or name in learned) and not np.allclose(
                found[0], wanted, atol=1e-6
            ):
                return f"its weights were trained with another `{name}`"
        return None


def as_arrays(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
