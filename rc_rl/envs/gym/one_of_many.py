"""A vector environment as a single one, so that it is inspected and tried like any other."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import iterate

from rc_rl.envs.gym.action_masks import KEY, allowed_action, read_mask
from rc_rl.envs.gym.spaces import our_actions
from rc_rl.errors import UserError


class OneOfMany(gymnasium.Env):
    """It shows the first of the `vector`'s environments."""

    def __init__(self, vector: VectorEnv, heeds_masks: bool) -> None:
        mode = AutoresetMode(vector.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        if mode is not AutoresetMode.NEXT_STEP:
            raise UserError(
                f"The vector environment has the autoreset mode {mode.value}. Make it with "
                "Gymnasium's default, NextStep."
            )
        if _keeps_statistics(vector):
            raise UserError(
                "A run cannot store the statistics of a vector environment's normalising wrappers. "
                "Leave them out, since it scales the observations itself."
            )
        self.vector, self._heeds_masks = vector, heeds_masks
        self._info: Mapping[str, Any] = {}
        self.observation_space = vector.single_observation_space
        self.action_space = vector.single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        observations, info = self.reset_all(seed)
        return self._first(observations), info_of(info, 0)

    def step(self, action: Any) -> Any:
        observations, *rest, info = self.step_all(np.array([action]))
        return self._first(observations), *(np.asarray(each)[0] for each in rest), info_of(info, 0)

    def reset_all(self, seed: int | None) -> tuple[Any, Any]:
        observations, self._info = self.vector.reset(seed=seed)
        return observations, self._info

    def step_all(self, actions: np.ndarray) -> tuple[Any, ...]:
        """Places beyond the `actions` repeat them, or take the first action that they allow."""
        every = np.resize(actions, (self.vector.num_envs, *actions.shape[1:]))
        has_masks = self._heeds_masks and not isinstance(self.action_space, gymnasium.spaces.Box)
        for place in range(len(actions), len(every)) if has_masks else ():
            if info := info_of(self._info, place):
                ours = our_actions(self.action_space, np.zeros(1))
                every[place] = allowed_action(read_mask(info, ours), ours, self.action_space, min)
        *outcomes, self._info = self.vector.step(every)
        return *outcomes, self._info

    def _first(self, observations: Any) -> Any:
        return next(iter(iterate(self.vector.observation_space, observations)))

    def render(self) -> Any:
        return (self.vector.render() or [None])[0]

    def close(self) -> None:
        self.vector.close()


def info_of(info: Mapping[str, Any], place: int) -> dict[str, Any]:
    """Return one environment's action mask, which is all of its info that a run reads."""
    has_one = KEY in info and (f"_{KEY}" not in info or info[f"_{KEY}"][place])
    return {KEY: info[KEY][place]} if has_one else {}


def _keeps_statistics(env: Any) -> bool:
    held = vars(env)
    inner = [*held.get("envs", ())[:1], *([held["env"]] if held.get("env") is not None else [])]
    return hasattr(type(env), "update_running_mean") or any(map(_keeps_statistics, inner))
