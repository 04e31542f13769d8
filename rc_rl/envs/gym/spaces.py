"""Between Gymnasium's spaces and ours: observations, actions and rewards."""

import operator
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces

from rc_rl.envs.actions import ActionSpace, Continuous, Discrete, MultiDiscrete
from rc_rl.errors import UserError

MAX_OBSERVATIONS = 4096
MAX_ACTIONS = 4096
FAR = 64  # half-ranges from 0: beyond this, float32 would resolve a range of actions too coarsely
UNREADABLE = spaces.Box(0, 1, (1,))  # it stands for a part that has no numbers, and is always 0
_NUMBER, _WHOLE = float | int | np.generic, int | np.integer


class Leaf(NamedTuple):
    """A part of an observation that has no parts of its own."""

    path: tuple[Any, ...]
    space: spaces.Space


class Observations:
    """Flattens as Gymnasium does, but into float64, whatever type the space declares."""

    def __init__(self, space: spaces.Space) -> None:
        self.leaves, size = list(_leaves(space)), _size(space)
        if size > MAX_OBSERVATIONS:
            raise UserError(
                f"its observations have {size:,} numbers, and the limit is {MAX_OBSERVATIONS:,}. "
                "Reduce them in a wrapper, given as env.wrappers"
            )
        self.size, self.names = size, _distinct_names(space)
        firsts = np.cumsum([0, *(_size(leaf.space) for leaf in self.leaves)])
        pairs = zip(firsts, self.leaves, strict=False)
        self.unreadable = tuple(self.names[n] for n, leaf in pairs if leaf.space is UNREADABLE)
        self._is_one_box = isinstance(space, spaces.Box)
        self._codes = range(0)
        if isinstance(space, spaces.Discrete):
            self._codes = range(int(space.start), int(space.start) + size)
        boxes: list[Any] = [spaces.flatten_space(leaf.space) for leaf in self.leaves]
        self.low = np.concatenate([box.low.astype(float) for box in boxes])
        self.high = np.concatenate([box.high.astype(float) for box in boxes])
        codes = [
            isinstance(each, spaces.Discrete | spaces.MultiDiscrete) for _, each in self.leaves
        ]
        self.one_hot = np.repeat(codes, [len(box.low) for box in boxes])

    def write(self, observation: Any, row: np.ndarray) -> None:
        """Flatten into a row of zeros. The two usual kinds take a short way."""
        if self._is_one_box and type(observation) is np.ndarray and observation.shape == row.shape:
            row[:] = observation
        elif isinstance(observation, _WHOLE) and int(observation) in self._codes:
            row[int(observation) - self._codes.start] = 1
        else:
            row[:] = self.flatten(observation)

    def flatten(self, observation: Any) -> np.ndarray:
        if self._is_one_box:
            flat = np.asarray(observation, float).ravel()
        else:
            flat = np.concatenate([_flat_part(leaf, observation) for leaf in self.leaves])
        if len(flat) != self.size:
            raise ValueError(f"an observation has {len(flat)} numbers, and its space {self.size}")
        return flat


def _flat_part(leaf: Leaf, observation: Any) -> Any:
    (path, space), part = leaf, observation
    if space is UNREADABLE:
        return np.zeros(1)
    for key in path:
        part = part[key]
    if isinstance(space, spaces.Box):
        return np.asarray(part, float).ravel()
    if not isinstance(space, spaces.Discrete):
        return spaces.flatten(space, part)
    code, index = np.zeros(space.n), np.asarray(part).item() - int(space.start)
    if not 0 <= index < len(code):
        raise ValueError(f"the observation {part} is not in its space, {space}")
    code[index] = 1
    return code


def _leaves(space: spaces.Space, path: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(part, (*path, key))
    else:
        yield Leaf(path, space if can_be_flattened(space) else UNREADABLE)


def can_be_flattened(space: spaces.Space) -> bool:
    with suppress(NotImplementedError, ValueError):  # as from a space of a package's own
        return spaces.flatdim(space) >= 0
    return False


def _size(space: spaces.Space) -> int:
    return sum(spaces.flatdim(leaf.space) for leaf in _leaves(space))


def _distinct_names(space: spaces.Space) -> tuple[str, ...]:
    """By the innermost key; by all the keys where that is shared; and at worst by position."""
    paths = list(_name_paths(space, ()))
    uses = Counter(path[-1] for path in paths)
    names = [path[-1] if uses[path[-1]] == 1 else ".".join(path) for path in paths]
    uses = Counter(names)
    return tuple(name if uses[name] == 1 else f"{name}.{n}" for n, name in enumerate(names))


def _name_paths(space: spaces.Space, keys: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            yield from _name_paths(part, (*keys, str(key)))
        return
    *outer, name = keys or ("obs",)
    size = _size(space)
    for index in range(size):
        yield (*outer, name if size == 1 else f"{name}_{index}")


def action_origin(space: spaces.Space, given: tuple[float, ...] | None) -> np.ndarray:
    """Return what to add to our actions, for each entry of a real `space`."""
    if not isinstance(space, spaces.Box):
        return np.zeros(1)
    low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
    if given is None:
        with np.errstate(invalid="ignore", over="ignore"):
            middle = low / 2 + high / 2
            return np.where((high > low) & (np.abs(middle) > FAR * (high - low) / 2), middle, 0)
    if len(given) not in (1, len(low)):
        raise UserError(f"env.action_origin must have one value, or {len(low)}")
    return np.full(len(low), given)


def our_actions(space: spaces.Space, origin: np.ndarray) -> ActionSpace:
    ours: ActionSpace | None = None
    if isinstance(space, spaces.Discrete):
        ours = Discrete(int(space.n))
    elif isinstance(space, spaces.MultiDiscrete):
        ours = MultiDiscrete(space.nvec.ravel().tolist())
    elif isinstance(space, spaces.MultiBinary):
        ours = MultiDiscrete([2] * spaces.flatdim(space))
    elif isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        ours = Continuous(*((end.ravel() - origin).tolist() for end in (space.low, space.high)))
    if ours is None or ours.width > MAX_ACTIONS:
        raise UserError(
            f"its actions are {str(space)[:80]}, and not a Discrete, MultiDiscrete, MultiBinary or "
            f"real Box space of size at most {MAX_ACTIONS:,}. Convert them in a wrapper"
        )
    return ours


def action_converter(space: Any, origin: np.ndarray, batched: bool = False) -> Callable[[Any], Any]:
    """From one row's action to a member of Gymnasium's `space`; if `batched`, from many to many."""
    shape, dtype = (-1, *space.shape) if batched else space.shape, space.dtype
    if isinstance(space, spaces.Discrete):
        return partial(operator.add, int(space.start))
    if isinstance(space, spaces.Box):
        low, high = space.low, space.high
        return lambda action: np.minimum(
            np.maximum((origin + action).astype(dtype).reshape(shape), low), high
        )
    start = getattr(space, "start", 0)
    return lambda action: (np.reshape(action, shape) + start).astype(dtype)


def as_number(reward: Any) -> float:
    """A reward may also come as an array, a tensor or a list, of one number."""
    if isinstance(reward, _NUMBER):
        return float(reward)
    try:
        numbers = torch.as_tensor(reward, dtype=torch.float64)
    except (TypeError, ValueError):
        raise UserError(f"its reward is {str(reward)[:40]}. Return a number") from None
    if numbers.numel() != 1:
        raise UserError(f"its reward has {numbers.numel()} numbers. Return one")
    return numbers.item()
