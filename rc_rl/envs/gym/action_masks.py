"""Which actions an environment allows, as it says in `info["action_mask"]`."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np

from rc_rl.envs.actions import ActionSpace
from rc_rl.envs.gym.spaces import action_converter

KEY = "action_mask"


def read_mask(info: Any, space: ActionSpace) -> np.ndarray:
    """Return [width] bool. An entry of the action that has no mask, or an empty one, is free."""
    given = info.get(KEY) if isinstance(info, Mapping) else info
    if given is None:
        return np.ones(space.width, bool)
    parts = given if isinstance(given, tuple | list) else [given]  # one for each entry
    mask = np.concatenate([np.ravel(part) for part in parts]) != 0
    if len(mask) != space.width:
        raise ValueError(f"its {KEY} has {len(mask)} values, and its actions need {space.width}")
    first = 0
    for count in space.counts:
        entry, first = mask[first : first + count], first + count
        entry |= not entry.any()
    return mask


def allowed_action(
    mask: np.ndarray, ours: ActionSpace, theirs: Any, choose: Callable[[np.ndarray], Any]
) -> Any:
    """Return an action of the space `theirs`. `choose` takes one of each entry's allowed places."""
    entries = np.split(mask, np.cumsum(ours.counts)[:-1])
    chosen = [int(choose(np.flatnonzero(entry))) for entry in entries]
    is_one = isinstance(theirs, gymnasium.spaces.Discrete)
    return action_converter(theirs, np.zeros(1))(chosen[0] if is_one else chosen)


class RandomPlayer(gymnasium.Wrapper):
    """It draws random actions, among those that the latest info allows if it `heeds_masks`."""

    def __init__(self, env: gymnasium.Env, actions: ActionSpace, heeds_masks: bool) -> None:
        super().__init__(env)
        self._actions, self._heeds_masks = actions, heeds_masks and bool(actions.counts)
        self._latest: list[Any] = [None]  # in a list, so that it is not taken for a statistic
        self.has_met_a_mask = False

    def reset(self, **options: Any) -> Any:
        return self._noted(self.env.reset(**options))

    def step(self, action: Any) -> Any:
        return self._noted(self.env.step(action))

    def _noted(self, answer: Any) -> Any:
        info = answer[-1] if isinstance(answer, tuple) else None
        is_masked = self._heeds_masks and isinstance(info, Mapping) and KEY in info
        self._latest[0] = read_mask(info, self._actions) if is_masked else None
        self.has_met_a_mask |= is_masked
        return answer

    def random_action(self) -> Any:
        if (mask := self._latest[0]) is None:
            return self.action_space.sample()
        return allowed_action(
            mask, self._actions, self.action_space, self.action_space.np_random.choice
        )
