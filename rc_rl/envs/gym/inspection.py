"""Work out a Gymnasium environment's `TaskSpec`, from its spaces and from random play."""

import hashlib
import json
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch

from rc_rl import global_generators
from rc_rl.config.keys import FrozenDict
from rc_rl.config.run import MAX_EPISODE_STEPS
from rc_rl.config.settings import named_code
from rc_rl.envs.actions import UNBOUNDED, ActionSpace
from rc_rl.envs.base import Criterion, Interface, TaskSpec
from rc_rl.envs.gym import factories
from rc_rl.envs.gym.action_masks import RandomPlayer
from rc_rl.envs.gym.descriptions import describe_space, space_from
from rc_rl.envs.gym.making import GymnasiumSettings, close, make, plain_torch, time_limits
from rc_rl.envs.gym.one_of_many import OneOfMany
from rc_rl.envs.gym.players import Rules
from rc_rl.envs.gym.spaces import (
    Observations,
    action_converter,
    action_origin,
    as_number,
    our_actions,
)
from rc_rl.envs.gym.wrapper_statistics import (
    Shapes,
    find_statistics,
    may_have_statistics,
    read_statistics,
    tap_unscaled_rewards,
    write_statistics,
)
from rc_rl.errors import UserError, one_line
from rc_rl.output import note

PROBE_STEPS = 2000  # the most that the scaling takes
REPEAT_STEPS = 20
ENDLESS_LIMIT = 1000  # for a task that never ends an episode
FILLED = 0.05  # bounds are believed once the values have spanned this share of them
USUAL_INPUTS = 8


class Inspection(NamedTuple):
    spec: TaskSpec
    interface: Interface
    identity: str
    rules: Rules
    step_seconds: float = 0
    scales_rewards: bool = False
    vector_size: int = 0  # of a vector environment that was asked for one place
    signature: str = ""  # a digest of its first steps, which tells most tasks apart


_KNOWN: dict[GymnasiumSettings, tuple[Any, Inspection]] = {}


def inspect(settings: GymnasiumSettings) -> Inspection:
    """Done once, and again only if the id is registered anew, as happens in a notebook."""
    registered: Any = gymnasium.registry.get(settings.id.rpartition(":")[2])
    if settings.factory:
        registered = factories.find(settings.factory)
        if not settings.id.startswith(factories.PREFIX):
            raise UserError(f"env.factory needs a name. Add env.id={factories.PREFIX}NAME.")
        if not registered and settings.spaces:
            return _remembered(settings)
        registered = registered or named_code("env.factory", settings.factory, "my_module:make_env")
    if settings not in _KNOWN or _KNOWN[settings][0] is not registered:
        with (
            torch.device("cpu"),
            plain_torch(torch.get_default_dtype()),
            global_generators.borrowed(),
        ):
            _KNOWN[settings] = registered, _inspect(settings)
    return _KNOWN[settings][1]


def _inspect(settings: GymnasiumSettings) -> Inspection:
    global_generators.seed_all(0)
    untouched = global_generators.states()
    with ExitStack() as cleanup:
        env: Any = make(settings)
        cleanup.callback(close, env)
        used_in_making = global_generators.states() != untouched
        vector = env.vector if isinstance(env, OneOfMany) else None
        if settings.factory:
            cleanup.callback(close, other := make(settings))
            if _innermost(other) is _innermost(env):
                raise UserError("env gives the same object each time. Let it make a new one.")
        try:
            origin = action_origin(env.action_space, settings.action_origin)
            actions = our_actions(env.action_space, origin)
            has_our_actions = env.action_space == env.unwrapped.action_space
            _check_interface(
                RandomPlayer(env.unwrapped, actions, settings.action_masks and has_our_actions)
            )
            statistics: Shapes = {}
            is_wrapped, env = (
                may_have_statistics(env),
                RandomPlayer(env, actions, settings.action_masks),
            )
            if is_wrapped:
                statistics = find_statistics(env, lambda: _first_observations(env, PROBE_STEPS))
            spec = _specify(env, settings, actions, statistics)
            seconds, signature = _step_seconds(env), _signature(env) if settings.factory else ""
        except UserError as error:
            raise UserError(f"env.id={settings.id}: {error}.") from None
        except (Exception, SystemExit) as error:
            raise UserError(
                f"env.id={settings.id} raised {one_line(error)} when played at random."
            ) from error
        used_in_play = global_generators.states() != untouched
        name, scales = type(_innermost(env)).__name__, bool(tap_unscaled_rewards(env))
        interface = _interface(env.observation_space, env.action_space, origin)
    found = spec.found | ({"env.action_origin": tuple(origin.tolist())} if origin.any() else {})
    if settings.factory:
        spaces = map(describe_space, (env.observation_space, env.action_space))
        found["env.spaces"] = json.dumps([*spaces, name, spec.max_steps, spec.has_masks])
    spec = replace(spec, found=FrozenDict(found))
    uses_globals = used_in_making or used_in_play
    rules = Rules(
        spec.max_steps,
        torch.get_default_dtype(),
        uses_globals,
        origin,
        statistics,
        actions if spec.has_masks else None,
    )
    size = vector.num_envs if vector else 0
    return Inspection(spec, interface, name, rules, seconds, scales, size, signature)


def _remembered(settings: GymnasiumSettings) -> Inspection:
    """Return what a trained agent needs of a task whose code is missing. It has its own scales."""
    *described, name, max_steps, has_masks = json.loads(settings.spaces or "")
    observation_space, action_space = map(space_from, described)
    seen = Observations(observation_space)
    origin = action_origin(action_space, settings.action_origin)
    spec = TaskSpec(
        names=seen.names,
        offset=(0.0,) * seen.size,
        scale=(1.0,) * seen.size,
        actions=our_actions(action_space, origin),
        max_steps=max_steps,
        measured=True,
        unreadable=seen.unreadable,
        has_masks=has_masks,
    )
    rules = Rules(max_steps, torch.float32, False, origin, {}, None)
    return Inspection(spec, _interface(observation_space, action_space, origin), name, rules)


def _interface(observation_space: Any, action_space: Any, origin: np.ndarray) -> Interface:
    return Interface(
        flatten=Observations(observation_space).flatten,
        their_action=action_converter(action_space, origin),
        unflatten=partial(gymnasium.spaces.unflatten, observation_space),
        action_origin=origin,
        spaces=(observation_space, action_space),
    )


def _innermost(env: Any) -> Any:
    return env.unwrapped.vector.unwrapped if isinstance(env.unwrapped, OneOfMany) else env.unwrapped


def _signature(env: RandomPlayer) -> str:
    flatten = Observations(env.observation_space).flatten
    global_generators.seed_all(0)
    env.action_space.seed(0)
    numbers = [
        *flatten(env.reset(seed=0)[0]),
        *(own._max_episode_steps for own in time_limits(env)),
    ]
    for _ in range(REPEAT_STEPS):
        observation, reward, terminated, truncated, _ = env.step(env.random_action())
        numbers += [*flatten(observation), as_number(reward)]
        if terminated or truncated:
            break
    return hashlib.sha256(np.array(numbers, np.float32).tobytes()).hexdigest()[:6]


def _step_seconds(env: RandomPlayer) -> float:
    env.reset(seed=0)
    times = []
    for _ in range(REPEAT_STEPS):
        action, began = env.random_action(), time.perf_counter()
        _, _, terminated, truncated, _ = env.step(action)
        times.append(time.perf_counter() - began)
        if terminated or truncated:
            env.reset()
    return float(np.median(times))


def _check_interface(env: RandomPlayer) -> None:
    begun = env.reset(seed=0)
    if not (isinstance(begun, tuple) and len(begun) == 2):
        raise UserError("its reset must return (observation, info), and not as in the old Gym")
    env.action_space.seed(0)
    if len(stepped := env.step(env.random_action())) != 5:
        raise UserError(
            f"its step returns {len(stepped)} values, as the old four-value Gym step did. Return "
            "(observation, reward, terminated, truncated, info)"
        )
    as_number(stepped[1])


def _first_observations(env: RandomPlayer, count: int = REPEAT_STEPS) -> list[np.ndarray]:
    return [seen for seen, _ in islice(_random_play(env), count)]


def _specify(
    env: RandomPlayer, settings: GymnasiumSettings, actions: ActionSpace, statistics: Shapes
) -> TaskSpec:
    observations, notes, found = Observations(env.observation_space), [], FrozenDict()
    before, once = read_statistics(env, statistics), _first_observations(env)
    write_statistics(env, before)
    if not np.array_equal(once, _first_observations(env), equal_nan=True):
        notes.append(
            f"env.id={settings.id} ignores its seed, or carries something from one episode to the "
            "next, so a run or a resume may not repeat. Draw random numbers from self.np_random."
        )
    offset, scale = _scaling(env, observations)

    made_from = None if settings.factory else env.unwrapped.spec
    registered = made_from and gymnasium.registry[made_from.id]
    own_limit = registered and registered.max_episode_steps
    limit = settings.max_steps or own_limit or settings.default_max_steps
    limit = limit or min((each._max_episode_steps for each in time_limits(env)), default=0)
    if settings.max_steps and (cut := _cuts_an_episode_before(env, settings.max_steps)):
        notes.append(
            f"env.id={settings.id} or a wrapper cuts episodes short by itself, here after {cut:,} "
            f"steps, and env.max_steps={settings.max_steps} cannot lengthen them."
        )
    if not limit:
        ends, is_a_vector = _ends_an_episode(env, settings.id), isinstance(env.env, OneOfMany)
        if is_a_vector and not ends:
            raise UserError("a vector environment must end its own episodes. Give it a time limit")
        limit = found["env.default_max_steps"] = MAX_EPISODE_STEPS if ends else ENDLESS_LIMIT
        fate = f"run until it ends them, or {limit:,}" if ends else f"are cut at {limit:,}"
        if not is_a_vector:
            notes.append(
                f"env.id={settings.id} registers no time limit, so episodes {fate} steps. Set "
                "another with env.max_steps."
            )
    # A registered threshold was set for the task as registered.
    altered = settings.kwargs or settings.wrappers or settings.max_steps not in (None, own_limit)
    threshold = registered.reward_threshold if registered and not altered else None
    return TaskSpec(
        names=observations.names,
        offset=tuple(offset.tolist()),
        scale=tuple(scale.tolist()),
        actions=actions,
        max_steps=limit,
        criterion=None if threshold is None else Criterion(float(threshold)),
        measured=True,
        found=found,
        notes=tuple(notes),
        unreadable=observations.unreadable,
        has_masks=env.has_met_a_mask,
    )


def _cuts_an_episode_before(env: RandomPlayer, limit: int) -> int | None:
    """Return the length of a random episode that is truncated before `limit`, if there is one."""
    env.reset(seed=0)
    for length in range(1, min(limit, PROBE_STEPS)):
        _, _, terminated, truncated, _ = env.step(env.random_action())
        if terminated or truncated:
            return None if terminated else length
    return None


def _ends_an_episode(env: RandomPlayer, name: str) -> bool:
    endings = (ended for _, ended in _random_play(env))
    if any(islice(endings, PROBE_STEPS)):
        return True
    note(
        f"env.id={name} has not ended an episode in {PROBE_STEPS:,} steps. Playing on, up to "
        f"{MAX_EPISODE_STEPS:,}, to see whether it does; env.max_steps would skip this."
    )
    return any(islice(endings, MAX_EPISODE_STEPS + 1 - PROBE_STEPS))


def _random_play(env: RandomPlayer) -> Iterator[tuple[np.ndarray, bool]]:
    """Each observation, and whether it ends an episode, under a seed that is always the same."""
    flatten = Observations(env.observation_space).flatten
    global_generators.seed_all(0)
    env.action_space.seed(0)
    yield flatten(env.reset(seed=0)[0]).copy(), False
    while True:
        observation, _, terminated, truncated, _ = env.step(env.random_action())
        yield flatten(observation).copy(), bool(terminated or truncated)
        if terminated or truncated:
            yield flatten(env.reset()[0]).copy(), False


def _scaling(env: RandomPlayer, observations: Observations) -> tuple[np.ndarray, np.ndarray]:
    """Map each number to [−1, 1]: from its bounds if it fills them, else from the values seen.

    One-hot codes stay as they are. With more than eight other numbers, each is made smaller, so
    that their masked sum drives the modulator no harder than eight would.
    """
    low, high, one_hot = observations.low.copy(), observations.high.copy(), observations.one_hot
    bounded = np.maximum(np.abs(low), np.abs(high)) < UNBOUNDED
    low[~bounded], high[~bounded] = -UNBOUNDED, UNBOUNDED
    seen, (least, most) = [], np.full((2, len(low)), np.nan)
    for row, _ in islice(_random_play(env), PROBE_STEPS):
        seen.append(np.where(np.isfinite(row), row, np.nan))
        least, most = np.fmin(least, seen[-1]), np.fmax(most, seen[-1])
        filled = one_hot | (most - least >= FILLED * (high - low))
        if filled.all():
            break

    for column in np.flatnonzero(~filled):
        if most[column] > least[column]:
            central = np.nanpercentile([row[column] for row in seen], [0.5, 99.5])
            rare = central[0] == central[1]  # it hardly ever changes
            low[column], high[column] = (least[column], most[column]) if rare else central
        elif not bounded[column]:
            low[column] = high[column] = np.nan_to_num(least[column])
    crowding = math.sqrt(max((~one_hot).sum() / USUAL_INPUTS, 1))
    scale = np.where(high > low, (high - low) / 2, 1) * crowding
    return np.where(one_hot, 0, (low + high) / 2), np.where(one_hot, 1, scale)
