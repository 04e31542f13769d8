"""One step of the natural actor-critic changed: advantages are clipped, so that no outlier leads.

PYTHONPATH=examples rc-rl train -m experiment=general env.id=Pendulum-v1 steps=300000 \\
    num_seeds=4 agent.learner=own_update:ClippedActorCritic agent.clip=1,100
"""

from collections.abc import Sequence

from torch import Tensor

from rc_rl.agents.natural import NaturalActorCritic, NaturalSettings, Regression, Samples, setting
from rc_rl.config import per_agent
from rc_rl.envs import TaskSpec


class ClippedActorCritic(NaturalActorCritic):
    class Settings(NaturalSettings):
        clip: float = per_agent(2.0, "The greatest advantage, in deviations.", within=(0, 100))

    def __init__(
        self, settings: Sequence[Settings], seeds: Sequence[int], features: int, spec: TaskSpec
    ) -> None:
        super().__init__(settings, seeds, features, spec)
        self.clip = setting(settings, "clip")

    def advantage(self, x: Regression, samples: Samples, spent: Tensor) -> Tensor:
        clipped = super().advantage(x, samples, spent).clamp(-self.clip, self.clip)
        return clipped - samples.mean(clipped)
