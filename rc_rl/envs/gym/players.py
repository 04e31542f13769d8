"""Some rows' Gymnasium environments, in one process.

Their state is not ours to save. Instead each episode has a seed of its own, and a checkpoint
holds the actions of the episode in progress, which are played again.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

import numpy as np
import torch

from rc_rl import global_generators
from rc_rl.envs.actions import ActionSpace
from rc_rl.envs.gym.action_masks import read_mask
from rc_rl.envs.gym.making import GymnasiumSettings, close, make, plain_torch
from rc_rl.envs.gym.spaces import Observations, action_converter, as_number
from rc_rl.envs.gym.wrapper_statistics import (
    Shapes,
    read_statistics,
    tap_unscaled_rewards,
    write_statistics,
)
from rc_rl.errors import one_line


class Rules(NamedTuple):
    """What `inspect` has found that playing needs."""

    max_steps: int
    dtype: torch.dtype  # torch's default in the user's program
    uses_global_generators: bool
    action_origin: np.ndarray
    statistics: Shapes
    masked_actions: ActionSpace | None  # its actions, if it has masks for them


class Moves(NamedTuple):
    """One step of each row."""

    seen: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    last: np.ndarray
    unscaled_reward: np.ndarray
    allowed: np.ndarray  # with no columns, if it has no masks
    failures: dict[int, str]

    @classmethod
    def blank(cls, rows: int, size: int, rules: Rules) -> "Moves":
        """Return those of rows that do not play."""
        (reward, unscaled), last = np.zeros((2, rows)), np.ones(rows, bool)
        allowed = np.ones((rows, rules.masked_actions.width if rules.masked_actions else 0), bool)
        return cls(np.zeros((rows, size)), reward, ~last, last, unscaled, allowed, {})


class UsersCode:
    """Call it for a context in which a user's environment finds its program as it was."""

    def __init__(self, rules: Rules) -> None:
        self.rules, self._numpy_errors = rules, np.geterr()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        borrows = self.rules.uses_global_generators
        with (
            plain_torch(self.rules.dtype),
            np.errstate(**self._numpy_errors),
            global_generators.borrowed() if borrows else nullcontext(),
        ):
            yield


class Player:
    """One row's environment. Episode n has the seed (key, n)."""

    def __init__(self, settings: GymnasiumSettings, rules: Rules, key: int, **options: Any) -> None:
        self.key, self.max_steps = key % 2**64, rules.max_steps
        self.seeds_globals = rules.uses_global_generators
        self.begun, self.seed = 0, self.key % 2**32
        self.actions: list[Any] = []  # of the episode in progress
        self.shapes = rules.statistics
        self.first_statistics: dict[str, np.ndarray] = {}  # as they were before that episode
        self._seed_globals()
        self.env = make(settings, **options)
        self.tap = tap_unscaled_rewards(self.env)
        self.their_action = action_converter(self.env.action_space, rules.action_origin)
        self.write = Observations(self.env.observation_space).write

    def _seed_globals(self) -> None:
        """Agents share those generators, so each step seeds them anew."""
        if self.seeds_globals:
            global_generators.seed_all(self.seed + 7919 * len(self.actions))

    def begin(self) -> Any:
        """The first observation."""
        self.seed = int(np.random.SeedSequence([self.key, self.begun]).generate_state(1)[0])
        self.begun, self.actions = self.begun + 1, []
        self.first_statistics = read_statistics(self.env, self.shapes)
        self._seed_globals()
        seen, self.info = self.env.reset(seed=self.seed)
        return seen

    def move(self, action: Any) -> tuple[Any, float, bool, bool]:
        """The observation, the reward, whether the task has ended, and whether the episode has."""
        self.actions.append(action)
        if self.tap:
            self.tap.total = 0.0
        self._seed_globals()
        seen, reward, terminated, truncated, self.info = self.env.step(self.their_action(action))
        last = terminated or truncated or len(self.actions) >= self.max_steps
        return seen, as_number(reward), bool(terminated), bool(last)

    def play_again(self, actions: Sequence[Any], observation: np.ndarray) -> bool:
        """Whether the latest episode's seed and `actions` lead back to `observation`."""
        self.begun -= 1
        seen = self.begin()
        for action in actions:
            seen, _, _, last = self.move(action)
            if last:
                return False
        self.write(seen, row := np.zeros(len(observation)))
        return np.array_equal(np.float32(row), np.float32(observation), equal_nan=True)


class Players:
    """An environment that raises gives its row a reward of NaN."""

    def __init__(
        self,
        settings: Sequence[GymnasiumSettings],
        rules: Rules,
        keys: Sequence[int],
        **options: Any,
    ) -> None:
        self.rules, self._users_code = rules, UsersCode(rules)
        # An environment's own tensors must not follow ours to a GPU.
        with torch.device("cpu"), self._users_code():
            self.each = [
                Player(s, rules, k, **options) for s, k in zip(settings, keys, strict=True)
            ]
        self.size = Observations(self.each[0].env.observation_space).size

    def step(self, actions: list[Any], playing: list[bool], beginning: list[bool]) -> Moves:
        seen, failures = np.zeros((len(actions), self.size)), {}
        outcomes = [(0.0, False, True, 0.0)] * len(actions)
        space = self.rules.masked_actions
        allowed = np.ones((len(actions), space.width if space else 0), bool)
        with self._users_code():
            for b, player in enumerate(self.each):
                try:
                    if playing[b] and beginning[b]:
                        player.write(player.begin(), seen[b])
                        outcomes[b] = 0.0, False, False, 0.0
                    elif playing[b]:
                        observation, reward, terminated, last = player.move(actions[b])
                        player.write(observation, seen[b])
                        unscaled = player.tap.total if player.tap else reward
                        outcomes[b] = reward, terminated, last, unscaled
                    if space and playing[b]:
                        allowed[b] = read_mask(player.info, space)
                except (Exception, SystemExit) as error:
                    failures[b] = f"its task raised {one_line(error)}"
                    outcomes[b] = math.nan, False, True, math.nan
        return Moves(seen, *map(np.array, zip(*outcomes, strict=True)), allowed, failures)  # type: ignore[call-arg,arg-type]

    def progress(self) -> list[tuple[int, list[Any]]]:
        """Each row's episodes begun, and its actions in the latest."""
        return [(player.begun, player.actions) for player in self.each]

    def statistics(self, ended: list[bool]) -> list[dict[str, np.ndarray]]:
        """Return the wrappers' numbers from before each episode that has not `ended`."""
        return [
            read_statistics(player.env, player.shapes) if is_over else player.first_statistics
            for player, is_over in zip(self.each, ended, strict=True)
        ]

    def load_statistics(self, values: list[dict[str, np.ndarray]], frozen: list[bool]) -> None:
        for player, own, is_frozen in zip(self.each, values, frozen, strict=True):
            write_statistics(player.env, own, is_frozen)

    def restore(self, begun: list[int], actions: list[Any], seen: np.ndarray) -> list[bool]:
        """Play again each episode whose `actions` are not None. Returns which have gone astray."""
        astray = []
        with self._users_code():
            for player, count, taken, last_seen in zip(
                self.each, begun, actions, seen, strict=True
            ):
                player.begun, is_astray = count, taken is not None
                with suppress(Exception, SystemExit):  # the new episode will meet it again
                    is_astray = is_astray and not player.play_again(taken, last_seen)
                astray.append(is_astray)
        return astray

    def close(self, first: int = 0) -> None:
        """Those from `first` on."""
        for player in self.each[first:]:
            close(player.env)
        del self.each[first:]
