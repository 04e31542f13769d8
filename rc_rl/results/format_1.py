"""What 0.1.0 stored, in format 2's terms. The names here are frozen, whatever the code does."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

_MAZE = "rc_rl/Maze-v0"
_AS_IT_WAS = {
    "reservoir.kind": "electro_optic",
    "reservoir.mask_headings": False,
    "env.default_max_steps": 1000,
}
_TIME_LIMITS = {"MountainCar-v0": 200, "Acrobot-v1": 500}  # for which the thresholds were set
_READOUT = "memory_size memory_dtype epsilon_start epsilon_final epsilon_rate"
_LEARNER_KEYS = {
    "q_learning": f"{_READOUT} alpha normalized batch_size",
    "least_squares": f"{_READOUT} fit_interval fit_iterations return_steps ridge damping "
    "action_gap target_return",
    "actor_critic": "clocks alpha eta temperature eta_critic trace_decay optimism selectivity",
    "paper_actor_critic": "clocks alpha eta temperature eta_clock sigma",
}
_PREFIXES = {  # the longest first
    "agent.features.reservoir.": "reservoir.",
    "agent.features.": "inputs.",
    "agent.memory.": "learner.",
    "agent.": "learner.",
}


def upgrade_plan(stored: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Every point had every key, used or not. Settings that are new say what was done then."""
    base = stored["settings"] | _AS_IT_WAS
    points = []
    for point in stored["points"]:
        settings = base | point["settings"]
        if settings["env.layout_file"] and not settings["env.schedule"]:
            maze = folder / stored["inputs"][settings["env.layout_file"]]
            point["settings"] |= _first_of_several_schedules(maze)
        if "popgym-" in settings["env.id"]:  # none had a batched twin
            point["settings"] |= {"env.use_twin": False}
        limit = _TIME_LIMITS.get(settings["env.id"].rpartition(":")[2])
        holds = limit is None or settings["env.max_steps"] in (None, limit)
        unused = [key for key in settings if not _is_used(key, settings)]
        criterion = point["criterion"] if holds else None
        points.append(point | {"absent": [], "unused": unused, "criterion": criterion, "task": ""})
    return stored | {"settings": base, "points": points}


def _first_of_several_schedules(maze: Path) -> dict[str, str]:
    text = maze.read_text("utf-8-sig") if maze.exists() else ""
    schedules = re.findall(r"schedule\s*[:=]\s*(\w+)", text, re.IGNORECASE)
    return {"env.schedule": schedules[0]} if len(schedules) > 1 else {}


def _is_used(key: str, settings: dict[str, Any]) -> bool:
    section, _, name = key.rpartition(".")
    learner = settings["agent.learner"]
    has_readout = "actor_critic" not in learner
    if section == "agent":
        return name in f"learner gamma {_LEARNER_KEYS[learner]}".split()
    if section == "reservoir":
        return has_readout and (name == "enabled" or settings["reservoir.enabled"])
    if name in ("layout", "layout_file", "schedule"):
        return settings["env.id"].endswith(_MAZE)
    return has_readout or name not in ("hide", "offset", "scale")


def upgrade_checkpoint(old: dict[str, Tensor]) -> dict[str, Any]:
    """It held every buffer, constants too, by its path. The record had a spare last column."""
    state = {name: old[name] for name in ("steps", "action", "speed")}
    task = {path.removeprefix("env."): old[path] for path in old if path.startswith("env.")}
    uses = Counter(path.rpartition(".")[2] for path in task)
    for path, tensor in task.items():
        name = path.rpartition(".")[2]
        state[f"task.{name if uses[name] == 1 else path}"] = tensor
    for path, tensor in old.items():
        if prefix := next((each for each in _PREFIXES if path.startswith(each)), None):
            state[_PREFIXES[prefix] + path.removeprefix(prefix)] = tensor
    if "reservoir.clock" in state:
        state["reservoir.elapsed"] = state.pop("reservoir.clock")

    returns, episode = old["returns"][:, :-1], old["episode"]
    rewards = state["learner.transitions"][..., 2] if "learner.transitions" in state else returns
    return state | {
        "learner.paused": torch.zeros(len(episode), dtype=torch.bool),
        "record.returns": returns.double(),
        "record.td_sums": old["td_errors"][:, :-1],
        "record.lengths": old["lengths"][:, :-1],
        "record.largest_reward": torch.maximum(returns.abs().amax(1), rewards.abs().amax(1)),
        "record.steps": old["agent_steps"],
        "record.episode": episode,
        "record.fault": torch.zeros_like(episode),
        "record.active": episode < returns.shape[1],
    }
