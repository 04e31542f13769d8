"""The settings of a Gymnasium environment, and the making of one."""

import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import gymnasium
import torch

from rc_rl.config import EnvConfig, structural
from rc_rl.config.keys import FrozenDict
from rc_rl.config.run import MAX_EPISODE_STEPS
from rc_rl.config.settings import import_for
from rc_rl.envs.gym import factories
from rc_rl.envs.gym.one_of_many import OneOfMany
from rc_rl.errors import UserError, one_line
from rc_rl.state import default_dtype


class GymnasiumSettings(EnvConfig):
    kwargs: FrozenDict = structural(
        FrozenDict(), "Keywords for the environment, as env.kwargs.NAME=VALUE."
    )
    wrappers: tuple[Any, ...] = structural(
        (), "Each module:Class, or {class:module:Class,KEYWORD:VALUE}; the innermost first."
    )
    use_twin: bool = structural(
        True, "Train on the environment's batched twin, if it has one; false plays the original."
    )
    default_max_steps: int | None = structural(
        None,
        "Time limit if none is registered; null lets the task end its own episodes.",
        within=(1, MAX_EPISODE_STEPS),
    )
    action_masks: bool = structural(
        True, 'Take only the discrete actions that info["action_mask"] allows, if there is one.'
    )
    action_origin: tuple[float, ...] | None = structural(
        None,
        "Real actions are learned as distances from this; null is the middle of a range that "
        "lies far from 0, and else 0.",
        within=(-1e30, 1e30),
    )
    factory: str | None = structural(
        None, "module:name of a function or class that makes it; env.id is then python/NAME."
    )
    spaces: str | None = structural(
        None, "A run notes such a task's spaces here, so that it opens without the code."
    )


def missing_code(settings: GymnasiumSettings) -> str | None:
    """Say so if the task's factory is not to be had in this process."""
    if not settings.factory or factories.find(settings.factory):
        return None
    return (
        f"The code of env.id={settings.id} is not here. Hand it over again: as env= in Python, or "
        "as --env module:name."
    )


@contextmanager
def plain_torch(dtype: torch.dtype) -> Iterator[None]:
    """For a user's environment: with autograd, and the default type that their program had."""
    with torch.inference_mode(False), default_dtype(dtype):
        yield


def make(settings: GymnasiumSettings, size: int = 1, **options: Any) -> gymnasium.Env:
    """With its wrappers, and with the time limit that is asked for or registered, if any.

    A vector environment comes as `OneOfMany`, and has the `size` if it can be asked for one.
    """
    if "max_episode_steps" in settings.kwargs:
        raise UserError("Give the time limit as env.max_steps, and not in env.kwargs.")
    options |= _plain(settings.kwargs)
    if cause := missing_code(settings):
        raise UserError(cause)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*out of date")  # the paper's CartPole-v0 is
            warnings.filterwarnings("ignore", ".*render_mode")  # a film is optional
            env = _without_wrappers(settings, size, options)
    except UserError:
        raise
    except gymnasium.error.NameNotFound as error:
        raise UserError(
            f"env.id={settings.id}: {error} If a package registers it, write PACKAGE:NAME."
        ) from None
    except gymnasium.error.DependencyNotInstalled as error:
        raise UserError(
            f"env.id={settings.id}: {error} The extra rc-rl[tasks] has Box2D."
        ) from None
    except (gymnasium.error.Error, ImportError) as error:
        raise UserError(f"env.id={settings.id}: {error}") from None
    except Exception as error:
        raise UserError(
            f"env.id={settings.id} cannot be made: {one_line(error)}. Give the keywords that it "
            "needs as env.kwargs.NAME=VALUE, or register it with kwargs."
        ) from error
    if settings.max_steps:  # a task that wraps another would still end at the inner one's limit
        limits = time_limits(env)
        limits.remove(
            next(each for each in limits if each._max_episode_steps == settings.max_steps)
        )
        for each in limits:
            each._max_episode_steps = sys.maxsize
    for entry in settings.wrappers:
        env = _wrap(env, _plain(entry))
    return env


def _without_wrappers(settings: GymnasiumSettings, size: int, options: dict[str, Any]) -> Any:
    limit = settings.max_steps
    if not (factory := settings.factory and factories.find(settings.factory)):
        return gymnasium.make(settings.id, limit, disable_env_checker=True, **options)
    if isinstance(env := factories.call(factory, size, options), gymnasium.Env):
        return gymnasium.wrappers.TimeLimit(env, limit) if limit else env
    if limit or settings.wrappers:
        raise UserError(
            "env.max_steps and env.wrappers cannot reach into a vector environment. Give it those "
            "where it is made."
        )
    return OneOfMany(env, settings.action_masks)


def wrappers_of(env: gymnasium.Env) -> list[Any]:
    """Return its wrappers, the outermost first."""
    return [env, *wrappers_of(env.env)] if isinstance(env, gymnasium.Wrapper) else []


def time_limits(env: gymnasium.Env) -> list[Any]:
    return [each for each in wrappers_of(env) if isinstance(each, gymnasium.wrappers.TimeLimit)]


def close(env: gymnasium.Env) -> None:
    with suppress(Exception):  # the results are worth more than a tidy simulator
        env.close()


def _wrap(env: gymnasium.Env, entry: Any) -> gymnasium.Env:
    keywords = entry if isinstance(entry, dict) else {"class": entry}
    name = str(keywords.pop("class", ""))
    module, _, attribute = name.rpartition(":")
    wrapper = (
        getattr(import_for(f"env.wrappers: {name}", module), attribute, None) if module else None
    )
    if not callable(wrapper):
        raise UserError(
            f"env.wrappers: {name or entry} is no wrapper. Write module:Class, as in "
            "gymnasium.wrappers:TimeAwareObservation, or {class:module:Class,KEYWORD:VALUE}."
        )
    try:
        return wrapper(env, **keywords)
    except Exception as error:
        raise UserError(f"env.wrappers: {name} raised {one_line(error)}.") from error


def _plain(frozen: Any) -> Any:
    """A copy of a setting, of ordinary lists and dicts, that a user's code may change."""
    return json.loads(json.dumps(frozen))
