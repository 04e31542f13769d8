"""Find out whether a fork can play an environment. One that needs its parent's threads cannot."""

import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import torch

from rc_rl.envs.gym.inspection import Inspection
from rc_rl.envs.gym.making import GymnasiumSettings
from rc_rl.envs.gym.players import Players
from rc_rl.errors import one_line
from rc_rl.kernels.random.reference import uniform
from rc_rl.processes import Worker

TRIAL_STEPS = 50
LEAST_PATIENCE, PATIENCE = 5, 5  # in seconds, and as a multiple of the time that it takes here


class _Trial(Players):
    def answers(self, actions: Sequence[Any]) -> bytes:
        """Return all that the environment answers to `actions`."""
        answers, last = [], True
        for action in actions:
            moves = self.step([action], [True], [last])
            answers += [part.tobytes() for part in moves[:4]]
            last = bool(moves.last[0])
        return b"".join(answers)


def why_not_in_a_fork(settings: GymnasiumSettings, facts: Inspection) -> str | None:
    """Play the same actions here and in a fork, at the same time."""
    space = facts.spec.action_space
    with torch.device("cpu"):
        draws = uniform(torch.tensor(0), torch.arange(TRIAL_STEPS * space.width))
        actions = space.at_random(draws.view(TRIAL_STEPS, -1)).tolist()
    with closing(Worker(lambda: _Trial([settings], facts.rules, [0]))) as fork:
        fork.ask("answers", actions)
        began = time.monotonic()
        with closing(_Trial([settings], facts.rules, [0])) as here:
            expected = here.answers(actions)
        if not fork.has_answered(LEAST_PATIENCE + PATIENCE * (time.monotonic() - began)):
            return "it gives no answer"
        try:
            return None if fork.answer() == expected else "it plays differently"
        except Exception as error:
            return f"it raised {one_line(error)}"
