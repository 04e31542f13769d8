"""Gymnasium's spaces as plain data, for a run that is opened without its task, and for a player."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rc_rl.envs.gym.spaces import can_be_flattened


def describe_space(space: Any) -> dict[str, Any]:
    """Return it in JSON's types. A space of an unusual kind becomes its flattened form."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        kind = "Dict" if isinstance(space, spaces.Dict) else "Tuple"
        return {"kind": kind, "parts": [[_plain(key), describe_space(each)] for key, each in parts]}
    if not can_be_flattened(space):
        return {"kind": "Space"}
    if isinstance(space, spaces.Discrete):
        return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "MultiBinary", "shape": list(space.shape)}
    if isinstance(space, spaces.MultiDiscrete):
        numbers = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
        return {"kind": "MultiDiscrete", "dtype": str(space.dtype), **numbers}
    box: Any = space if isinstance(space, spaces.Box) else spaces.flatten_space(space)
    ends = {"low": _short(box.low), "high": _short(box.high)}
    return {"kind": "Box", "dtype": str(box.dtype), "shape": list(box.shape), **ends}


def space_from(description: dict[str, Any]) -> spaces.Space:
    own = dict(description)
    match own.pop("kind"):
        case "Dict":
            return spaces.Dict([(key, space_from(part)) for key, part in own["parts"]])
        case "Tuple":
            return spaces.Tuple(space_from(part) for _, part in own["parts"])
        case "Discrete":
            return spaces.Discrete(**own)
        case "MultiBinary":
            return spaces.MultiBinary(own["shape"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(**own)
        case "Box":
            low, high = (np.full(own["shape"], own[end], own["dtype"]) for end in ("low", "high"))
            return spaces.Box(low, high, dtype=own["dtype"])
    return spaces.Space()


def _short(values: np.ndarray) -> Any:
    return values.flat[0].item() if len(np.unique(values)) == 1 else values.tolist()


def _plain(key: Any) -> Any:
    return int(key) if isinstance(key, int | np.integer) else str(key)
