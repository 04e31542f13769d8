"""A trained agent as the text of a `player.py`: that module's source, with the agent's numbers."""

import base64
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from torch import Tensor

from rc_rl.analysis import player
from rc_rl.controllers import Controllers
from rc_rl.envs import Continuous, Discrete
from rc_rl.envs.actions import ActionSpace
from rc_rl.envs.gym.descriptions import describe_space
from rc_rl.errors import UserError
from rc_rl.pipeline import Config
from rc_rl.reservoirs import Reservoir

LINE = 100


def player_source(config: Config, agent: Controllers) -> str:
    """Return it for a single `agent`, or raise a UserError that says why there is none."""
    for module in agent.reservoir.modules():
        if isinstance(module, Reservoir):
            _check_is_shipped(module, ("step", "step_into", "update"))
    _check_is_shipped(agent.learner, ("greedy", "outputs"))
    arrays: dict[str, Any] = {}

    def stored(values: Tensor | np.ndarray) -> dict[str, str]:
        arrays[name := str(len(arrays))] = np.asarray(values)
        return {"array": name}

    description = json.dumps(_describe(config, agent), default=stored)
    np.savez_compressed(file := io.BytesIO(), description=description, **arrays)
    text = base64.b85encode(file.getvalue()).decode()
    lines = "\n".join(text[first : first + LINE] for first in range(0, len(text), LINE))
    source = Path(player.__file__).read_text("utf-8")
    return source.replace('PACKED = ""', f'PACKED = """\n{lines}\n"""')


def _check_is_shipped(part: object, methods: tuple[str, ...]) -> None:
    """The player repeats these methods as they are shipped."""
    for name in methods:
        method = getattr(type(part), name, None)
        if method and not method.__module__.startswith("rc_rl."):
            raise UserError(f"{type(part).__name__}.{name} is code of your own, in torch.")


def _describe(config: Config, agent: Controllers) -> dict[str, Any]:
    task, actions = config.task.component.evaluated_as(config.task.settings), agent.action_space
    interface, observations = task.component.interface(task.settings), len(config.spec.names)
    theirs = interface.spaces or (spaces.Box(0, 1, (observations,)), _as_gymnasiums(actions))
    inputs, policy = agent.inputs, agent.policy()
    description = {
        "observation_space": describe_space(theirs[0]),
        "action_space": describe_space(theirs[1]),
        "observations": observations,
        "kept": inputs.kept,
        **{name: values[0] for name, values in inputs.policy().items()},
        "compress": config.values["env.compress"],
        "takes_last_action": config.values["env.last_action"],
        "reservoir": agent.reservoir.for_the_player(),
        "weights": policy["weights"][0],
        "counts": actions.counts,
    }
    if not isinstance(actions, Continuous):
        return description
    middle, half_range = actions.code()
    return description | {
        "action_low": actions.low,
        "action_high": actions.high,
        "action_middle": middle,
        "action_half_range": half_range,
        "action_origin": np.array(interface.action_origin, float),
    }


def _as_gymnasiums(actions: ActionSpace) -> spaces.Space:
    if isinstance(actions, Continuous):
        return spaces.Box(np.array(actions.low), np.array(actions.high), dtype=np.float64)
    is_one = isinstance(actions, Discrete)
    return spaces.Discrete(actions.width) if is_one else spaces.MultiDiscrete(list(actions.counts))
