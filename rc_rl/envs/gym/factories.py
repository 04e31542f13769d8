"""Environments that a program hands over as code: a function, a class, or an instance to copy.

A run can store only a name. Code in a module goes by `module:name`. Any other gets a name that
means something only in this process and its workers, until the code is handed over again.
"""

import copy
import inspect
import re
import secrets
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from rc_rl.config.settings import named_code
from rc_rl.errors import UserError, one_line

PREFIX = "python/"  # of the `env.id` of every such task
HANDED: dict[str, Callable[..., Any]] = {}  # by the value of `env.factory`


def as_factory(env: Any) -> Callable[..., Any]:
    if type(env) is AsyncVectorEnv:  # its processes cannot be copied, and the run has its own
        return partial(SyncVectorEnv, env.env_fns, autoreset_mode=env.autoreset_mode)
    if isinstance(env, gymnasium.Env | VectorEnv):
        try:
            original = copy.deepcopy(env)
        except Exception as error:
            raise UserError(
                f"env cannot be copied ({one_line(error)}). Give a function that makes it."
            ) from None
        return lambda: copy.deepcopy(original)
    if not callable(env):
        raise UserError(f"env={env!r:.60} must be a Gymnasium environment, or code that makes one.")
    return env


def hand_over(factory: Callable[..., Any]) -> str:
    """Return the value of `env.factory` that stands for it."""
    module, name = (getattr(factory, each, "") for each in ("__module__", "__qualname__"))
    if module != "__main__" and getattr(sys.modules.get(module), name, None) is factory:
        return f"{module}:{name}"
    HANDED[key := f"given-{secrets.token_hex(6)}"] = factory
    return key


@contextmanager
def standing_in(factories: Mapping[str, Callable[..., Any]], trains: bool) -> Iterator[None]:
    """Let these play under a run's stored names.

    Code on which the run `trains` is its own, so a name that had none keeps that afterwards.
    """
    passing = {key for key in factories if not trains or find(key)}
    before = {key: HANDED[key] for key in passing & HANDED.keys()}
    HANDED.update(factories)
    try:
        yield
    finally:
        for key in passing:
            del HANDED[key]
        HANDED.update(before)


def find(key: str) -> Callable[..., Any] | None:
    """Return the code that a value of `env.factory` stands for, if this process can have it."""
    with suppress(UserError):
        return HANDED.get(key) or named_code("env.factory", key, "")
    return None


def plain_name(factory: Callable[..., Any]) -> str | None:
    """Return its name, unless others with that name may make other tasks, as lambdas do."""
    name = getattr(factory, "__name__", "")
    is_fixed = inspect.isclass(factory) or (inspect.isfunction(factory) and not factory.__closure__)
    return name if is_fixed and re.fullmatch(r"\w+", name) else None


def call(factory: Callable[..., Any], size: int, keywords: Mapping[str, Any]) -> Any:
    """Make an environment. A factory with a parameter `num_envs` is asked for that `size`."""
    env = factory(**{"num_envs": size} if takes_a_size(factory) else {}, **keywords)
    if not isinstance(env, gymnasium.Env | VectorEnv):
        raise UserError(
            f"env gave {env!r:.60}, and must give a gymnasium.Env or a gymnasium.vector.VectorEnv."
        )
    return env


def takes_a_size(factory: Callable[..., Any]) -> bool:
    return "num_envs" in inspect.signature(factory).parameters
