"""What an environment's wrappers learn as they go, such as NormalizeObservation's mean.

A policy is trained on what those wrappers give, so their numbers are part of the agent.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import NormalizeReward, RecordEpisodeStatistics, RecordVideo

from rc_rl.envs.base import WRAPPER
from rc_rl.envs.gym.making import wrappers_of

Shapes = dict[str, tuple[int, ...]]


class RewardTap(gymnasium.RewardWrapper):
    """It keeps the latest reward that passes through it."""

    latest: Any = 0.0

    def reward(self, reward: Any) -> Any:
        self.latest = reward
        return reward


def tap_unscaled_rewards(env: gymnasium.Env) -> RewardTap | None:
    """Put a tap under a NormalizeReward, whose changing unit is of no use for a score."""
    for wrapper in reversed(wrappers_of(env)):
        if isinstance(wrapper, NormalizeReward):
            wrapper.env = RewardTap(wrapper.env)
            return wrapper.env
    return None


def _attributes(env: gymnasium.Env) -> Iterator[tuple[str, Any, str]]:
    """Yield a name, the owner and the attribute, for each wrapper and the objects that it holds."""
    titles: list[str] = []
    for wrapper in reversed(wrappers_of(env)):
        if isinstance(wrapper, RecordEpisodeStatistics | RecordVideo):  # these only watch
            continue
        titles.append(kind := type(wrapper).__name__)
        title = WRAPPER + kind + (str(titles.count(kind)) if titles.count(kind) > 1 else "")
        for name, value in vars(wrapper).items():
            yield f"{title}.{name}", wrapper, name
            if not isinstance(value, gymnasium.Env | type):
                for inner in getattr(value, "__dict__", ()):
                    yield f"{title}.{name}.{inner}", value, inner


def _numbers(env: gymnasium.Env) -> dict[str, np.ndarray]:
    values = {name: getattr(owner, attribute) for name, owner, attribute in _attributes(env)}
    return {
        name: np.array(value, float)
        for name, value in values.items()
        if isinstance(value, int | float | np.generic | np.ndarray)
        and np.asarray(value).dtype.kind in "fiu"
    }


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
    for name, owner, attribute in list(_attributes(env)):
        if name in values and not np.isnan(value := np.array(values[name])).all():
            setattr(owner, attribute, _as_the_type_of(getattr(owner, attribute), value))
    for wrapper in wrappers_of(env) if frozen and values else ():
        if hasattr(type(wrapper), "update_running_mean"):
            wrapper.update_running_mean = False


def _as_the_type_of(present: Any, value: np.ndarray) -> Any:
    """Another type would round the wrapper's sums differently."""
    was_whole = np.asarray(present).dtype.kind in "iu" and not (value % 1).any()
    if isinstance(present, np.ndarray | np.generic) and (was_whole or present.dtype.kind == "f"):
        return value.astype(present.dtype)[()]
    return value if value.ndim else int(value) if was_whole else float(value)
