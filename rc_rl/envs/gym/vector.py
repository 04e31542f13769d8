"""A simulator that batches itself, through Gymnasium's vector interface.

Each agent has vector environments of its own, so that it does not depend on the other agents.
Gymnasium's default autoreset is the step loop's: the step after an episode's last begins the next.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import iterate
from torch import Tensor

from rc_rl import global_generators
from rc_rl.envs.gym.action_masks import read_mask
from rc_rl.envs.gym.batched import HostTask
from rc_rl.envs.gym.making import GymnasiumSettings, close, make
from rc_rl.envs.gym.one_of_many import info_of
from rc_rl.envs.gym.players import Moves, Rules
from rc_rl.envs.gym.spaces import Observations, action_converter
from rc_rl.errors import one_line

MOST_KEPT = 2**24  # numbers of one agent's actions; a resume plays them all again


class VectorPlayer:
    """One vector environment. Any places beyond its `rows` are played unseen."""

    def __init__(self, env: Any, rules: Rules, rows: slice, key: int) -> None:
        self.env, self.rules, self.rows, self.key = env, rules, rows, key % 2**64
        self.vector, self.size = env.vector, rows.stop - rows.start
        self.observations = Observations(env.observation_space)
        self.their_actions = action_converter(env.action_space, rules.action_origin, batched=True)
        self.beginnings, self.steps = 0, 0

    def step(self, actions: np.ndarray) -> tuple[Any, ...]:
        """Return the observations, the rewards, both kinds of ending and the infos."""
        self.beginnings += not self.steps
        if self.rules.uses_global_generators:
            global_generators.seed_all(self.key + self.beginnings + 7919 * self.steps)
        self.steps += 1
        if self.steps > 1:
            return self.env.step_all(self.their_actions(actions))
        seed = np.random.SeedSequence([self.key, self.beginnings]).generate_state(1)[0]
        observations, info = self.env.reset_all(int(seed) // 2)  # each place adds to it
        return observations, np.zeros(self.size), *np.zeros((2, self.size), bool), info

    def write_step(self, actions: np.ndarray, moves: Moves) -> None:
        observations, *outcomes, info = self.step(actions)
        reward, terminated, truncated = (np.ravel(each)[: self.size] for each in outcomes)
        moves.seen[self.rows] = self._flattened(observations)[: self.size]
        moves.reward[self.rows], moves.terminated[self.rows] = reward, terminated
        moves.last[self.rows] = np.logical_or(terminated, truncated)
        if space := self.rules.masked_actions:
            masks = [read_mask(info_of(info, place), space) for place in range(self.size)]
            moves.allowed[self.rows] = masks

    def _flattened(self, observations: Any) -> Any:
        if isinstance(self.env.observation_space, spaces.Box):
            return np.asarray(observations).reshape(self.vector.num_envs, -1)
        each = iterate(self.vector.observation_space, observations)
        return list(map(self.observations.flatten, each))


class VectorTask(HostTask):
    """An exception gives all the rows of that vector environment a reward of NaN."""

    def __init__(
        self, settings: Sequence[GymnasiumSettings], seeds: Sequence[int], render: bool = False
    ) -> None:
        super().__init__(settings, seeds, render)
        self._players: list[VectorPlayer] = []  # made for the first step
        self._grouping = {"copies": 1}
        self._idle = self.facts.spec.action_space.idle(len(seeds)).cpu().numpy()
        self._taken: list[np.ndarray] = []  # the actions of each step, while there is room

    def group_rows(self, copies: int) -> None:
        self._grouping["copies"] = copies

    def _all_players(self) -> list[VectorPlayer]:
        copies = self._grouping["copies"]
        first = self._players[-1].rows.stop if self._players else 0
        while first < len(self._keys):
            left = copies - first % copies
            with torch.device("cpu"), self._users_code():
                if self.facts.rules.uses_global_generators:
                    global_generators.seed_all(self._keys[first] % 2**32)
                env: Any = make(self._settings[first], left, **self._options)
            rows = slice(first, first + min(env.vector.num_envs, left))
            self._players.append(VectorPlayer(env, self.facts.rules, rows, self._keys[first]))
            first = rows.stop
        return self._players

    def _moves(self, action: Tensor, active: Tensor) -> list[tuple[int, Moves]]:
        actions = action.cpu().numpy().copy()
        if len(self._taken) * actions[: self._grouping["copies"]].size < MOST_KEPT:
            self._taken.append(actions)
        is_active, limit = active.cpu().numpy(), self.facts.spec.max_steps
        moves = self._play(actions, is_active)
        for row in np.flatnonzero(is_active & ~moves.last & (self.time.cpu().numpy() >= limit)):
            moves.failures[int(row)] = f"its vector environment went on past {limit:,} steps"
            moves.reward[row] = math.nan
        return [(0, moves)]

    def _play(self, actions: np.ndarray, playing: np.ndarray) -> Moves:
        moves = Moves.blank(len(actions), self.observation.shape[1], self.facts.rules)
        players = self._all_players()
        with self._users_code():
            for player in (each for each in players if playing[each.rows].any()):
                try:
                    player.write_step(actions[player.rows], moves)
                except (Exception, SystemExit) as error:
                    moves.reward[player.rows] = math.nan
                    rows = range(player.rows.start, player.rows.stop)
                    moves.failures.update(dict.fromkeys(rows, f"its task raised {one_line(error)}"))
        return moves

    def checkpoint(self) -> dict[str, Any]:
        players = self._all_players()
        counts = [(each.beginnings, each.steps) for each in players for _ in range(each.size)]
        taken = np.stack(self._taken or [self._idle], 1)[:, : len(self._taken)]
        return super().checkpoint() | {
            "counts": torch.tensor(counts),
            "actions": torch.from_numpy(taken),
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Play every action again. Where that ends elsewhere, the episodes begin anew."""
        super().restore(saved)
        (beginnings, steps), taken = saved["counts"].numpy().T, saved["actions"].numpy()
        self._taken[:] = taken.swapaxes(0, 1).copy()
        is_whole = (beginnings == 1) & (steps <= len(self._taken))
        seen = np.full(self.observation.shape, np.nan, np.float32)
        for step, actions in enumerate(self._taken):
            if (playing := is_whole & (step < steps)).any():
                seen[playing] = self._play(actions, playing).seen[playing]
        is_same = (seen == self.observation.float().cpu().numpy()).all(1)
        for player in self._all_players():
            if steps[player.rows.start] and not is_same[player.rows].all():
                player.beginnings, player.steps = int(beginnings[player.rows.start]), 0
                self._interrupted[player.rows] = (~self.last[player.rows]).tolist()
                self.last[player.rows] = True

    def _first_environment(self) -> Any:
        return self._all_players()[0].env

    def close(self) -> None:
        for player in self._players:
            close(player.env)
