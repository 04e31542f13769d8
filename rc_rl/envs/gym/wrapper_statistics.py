"""What an environment's wrappers learn as they go, such as NormalizeObservation's mean.

A policy is trained on what those wrappers give, so their numbers are part of the agent.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import (
    NormalizeReward,
    OrderEnforcing,
    RecordEpisodeStatistics,
    RecordVideo,
    TimeLimit,
)

from rc_rl.envs.base import WRAPPER
from rc_rl.envs.gym.making import wrappers_of
from rc_rl.envs.gym.spaces import as_number

DEPTH = 2  # of objects and mappings within a wrapper
Shapes = dict[str, tuple[int, ...]]


class RewardTap(gymnasium.RewardWrapper):
    """It adds up the rewards that pass through it, since a wrapper above may repeat an action."""

    total = 0.0

    def reward(self, reward: Any) -> Any:
        self.total += as_number(reward)
        return reward


def tap_unscaled_rewards(env: gymnasium.Env) -> RewardTap | None:
    """Put a tap under a NormalizeReward, whose changing unit is of no use for a score."""
    for wrapper in reversed(wrappers_of(env)):
        if isinstance(wrapper, NormalizeReward):
            wrapper.env = RewardTap(wrapper.env)
            return wrapper.env
    return None


def _places(env: gymnasium.Env) -> Iterator[tuple[str, Any, Any]]:
    """Yield a name, a mapping and a key, for all that the wrappers hold."""
    titles: list[str] = []
    for wrapper in reversed(wrappers_of(env)):
        if not isinstance(wrapper, RecordEpisodeStatistics | RecordVideo):  # these only watch
            titles.append(kind := type(wrapper).__name__)
            number = str(titles.count(kind)) if titles.count(kind) > 1 else ""
            yield from _places_in(vars(wrapper), WRAPPER + kind + number, DEPTH)


def _places_in(holder: dict[Any, Any], path: str, depth: int) -> Iterator[tuple[str, Any, Any]]:
    for key, value in holder.items():
        yield f"{path}.{key}", holder, key
        inner = value if isinstance(value, dict) else getattr(value, "__dict__", None)
        if depth and inner and not isinstance(value, gymnasium.Env | gymnasium.Space | type):
            yield from _places_in(inner, f"{path}.{key}", depth - 1)


def _numbers(env: gymnasium.Env) -> dict[str, np.ndarray]:
    values = {name: holder[key] for name, holder, key in _places(env)}
    return {
        name: np.array(value, float)
        for name, value in values.items()
        if isinstance(value, int | float | np.generic | np.ndarray)
        and np.asarray(value).dtype.kind in "fiu"
    }


def may_have_statistics(env: gymnasium.Env) -> bool:
    """Say whether it has any wrapper besides those that `gymnasium.make` adds."""
    return not all(type(each) in (TimeLimit, OrderEnforcing) for each in wrappers_of(env))


def find_statistics(env: gymnasium.Env, play: Callable[[], object]) -> Shapes:
    """Return the numbers that `play` changes, and that a reset does not put back."""
    env.reset(seed=0)
    before = _numbers(env)
    play()
    env.reset(seed=0)
    return {
        name: value.shape
        for name, value in _numbers(env).items()
        if name not in before or not np.array_equal(value, before[name], equal_nan=True)
    }


def read_statistics(env: gymnasium.Env, shapes: Shapes) -> dict[str, np.ndarray]:
    """One that has no value yet is NaN."""
    found = _numbers(env) if shapes else {}
    return {name: np.full(shape, found.get(name, np.nan)) for name, shape in shapes.items()}


def write_statistics(
    env: gymnasium.Env, values: Mapping[str, np.ndarray], frozen: bool = False
) -> None:
    """If `frozen`, Gymnasium's own wrappers no longer change them."""
    for name, holder, key in list(_places(env)):
        if name in values and not np.isnan(value := np.array(values[name])).all():
            holder[key] = _as_the_type_of(holder[key], value)
    for wrapper in wrappers_of(env) if frozen and values else ():
        if hasattr(type(wrapper), "update_running_mean"):
            wrapper.update_running_mean = False


def _as_the_type_of(present: Any, value: np.ndarray) -> Any:
    """Another type would round the wrapper's sums differently."""
    was_whole = np.asarray(present).dtype.kind in "iu" and not (value % 1).any()
    if isinstance(present, np.ndarray | np.generic) and (was_whole or present.dtype.kind == "f"):
        return value.astype(present.dtype)[()]
    return value if value.ndim else int(value) if was_whole else float(value)
