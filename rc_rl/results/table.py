"""A run's results in memory: a row per agent, ordered by point and then seed."""

import os
from typing import Any

import numpy as np
import pandas as pd

from rc_rl.catalogue import shipped_keys
from rc_rl.config.keys import unknown_key
from rc_rl.envs.base import WRAPPER
from rc_rl.errors import UserError
from rc_rl.output import note
from rc_rl.results.agent import TrainedAgent
from rc_rl.results.batch_folder import DIAGNOSTICS, Outcome
from rc_rl.results.folder import RunFolder
from rc_rl.results.measures import Scores, best_evaluation, can_be_judged, step_of, verdicts
from rc_rl.results.trained import trained_arrays

HEALTHY = ("solved", "unsolved", "finished")
COLUMNS = (
    "seed",
    "solved_at",
    "solved_at_step",
    "final_return",
    "recent_return",
    "mean_return",
    "best_return",
    "best_step",
    "stopped_at_step",
    "status",
    "failure",
)
COMPLETE = (*HEALTHY, "diverged")  # it spent its whole budget


class Results:
    """What `rc_rl.load` and `rc_rl.train` return. Every array has a row per agent.

    `results["reservoir.kappa"]` gives any setting as such an array, with None where an agent's
    components have no such setting. A column of summary.csv is a key too.

    Attributes:
        seed, point, batch, place: [B]. `point` indexes `points`, and `place` its batch's arrays.
        returns, lengths: [B, episodes]. Episodes not played are NaN and 0.
        solved_at: [B], counted from 1; 0 if the agent did not solve the task.
        solved_at_step: [B]: the step with which that episode began.
        final_return: [B]: the trained agent's mean in greedy play. With no such play it is the
            `recent_return`. `final_episodes` [B] says of how many episodes it is the mean.
        recent_return: [B], over training's last 50 episodes; under `steps`, the last 5% if more.
        mean_return: [B], over all episodes of training.
        best_step, best_return: [B]: the step of the agent's best evaluation in training, and that
            policy's mean on the episodes of the final play. They are 0 and NaN with none.
        stopped_at_step: [B]: the step at which it reached `stop_at_return`, or 0.
        random_return: [B]: the mean return of uniformly random actions in its task.
        status: [B]: solved, unsolved, finished (with no verdict), diverged, failed or unfinished.
        is_saved: [B]: it has not failed, and has finished or has a checkpoint, so it can play.
        failure: [B]: why the agent failed, or an empty text.
    """

    def __init__(self, run: RunFolder, at_best: bool = False) -> None:
        self.run, self.folder, self.is_at_best = run, run.path, at_best
        self.points, self.swept = run.plan.points, run.plan.swept
        members = [
            (index, place, *agent)
            for index in range(len(run.plan.batches))
            for place, agent in enumerate(zip(*run.plan.agents(index), strict=True))
        ]
        agents = pd.DataFrame(members, columns=["batch", "place", "point", "seed"])
        agents = agents.sort_values(["point", "seed"], ignore_index=True)
        self.batch, self.place, self.point, self.seed = agents.to_numpy().T.copy()
        self.rows: dict[Any, Any] = agents.groupby("point").indices  # of each point

        outcomes = [self._outcome_of(index) for index in range(len(run.plan.batches))]
        episodes = max((point.budget for point in self.points if not point.steps), default=0)
        self.outcome = Outcome.with_room_for(len(agents), list(filter(None, outcomes)), episodes)
        self.status = np.full(len(agents), "unfinished")
        self.is_saved = np.zeros(len(agents), bool)
        for index, own in agents.sort_values("place").groupby("batch"):
            self._enter_batch(int(index), own.index.to_numpy(), outcomes[index])
        self.returns, self.lengths = self.outcome.returns, self.outcome.lengths
        self.played, self.failure = self.outcome.played, self.outcome.failure
        self.in_steps = np.array([bool(point.steps) for point in self.points])[self.point]
        self.best_step = np.nan_to_num(best_evaluation(self.outcome.evaluations)[:, 0]).astype(int)
        self.best_return, self.stopped_at_step = (
            self.outcome.best_play[:, 0],
            self.outcome.stopped_at,
        )
        if at_best:
            self.outcome.final_play = self.outcome.best_play
        scores = Scores.of(self.outcome, self.in_steps)
        self.final_return, self.final_episodes, self.recent_return, self.mean_return = scores
        self.random_return = self.outcome.random_play[:, 0]
        self.solved_at, self.judged = np.zeros(len(agents), int), np.zeros(len(self.points), bool)
        self._judge()
        self.solved_at_step = step_of(self.solved_at, self.lengths)

    def _outcome_of(self, index: int) -> Outcome | None:
        self.run.check_settings(index)
        batch = self.run.batch(index)
        return batch.read_outcome() if batch.finished or batch.outcome.exists() else None

    def _enter_batch(self, index: int, rows: np.ndarray, outcome: Outcome | None) -> None:
        batch, point = self.run.batch(index), self.points[self.point[rows[0]]]
        if outcome:
            if len(outcome.returns) != len(rows) or outcome.returns.shape[1] > point.budget:
                raise UserError(
                    f"{self.run.name}/run.json was edited: batch {index + 1} has other seeds "
                    "or episodes. Undo the edit."
                )
            self.outcome.put(rows, outcome)
            self.is_saved[rows] = ~outcome.failed & (batch.finished or bool(batch.checkpoints()))
        if batch.finished:
            self.status[rows] = "finished"
        elif cause := batch.failure:
            self.outcome.failure[rows[~self.outcome.failed[rows]]] = cause

    def _judge(self) -> None:
        for number, rows in self.rows.items():
            point, done = self.points[number], rows[self.status[rows] == "finished"]
            if can_be_judged(self.outcome.take(done[~self.outcome.failed[done]]), point):
                self.judged[number] = True
                self.solved_at[rows] = verdicts(self.outcome.take(rows), point)
                self.status[done] = np.where(self.solved_at[done], "solved", "unsolved")
        self.status[self.outcome.diverged & (self.status != "unfinished")] = "diverged"
        self.status[self.outcome.failed] = "failed"

    @property
    def finished(self) -> bool:
        return not self.run.unfinished()

    def at_best(self) -> "Results":
        """Return the run with each agent's best policy in the place of its last."""
        if (self.is_saved & (self.best_step == 0)).any() or not self.best_step.any():
            raise UserError(
                f"Not every agent of {self.run.name} has been evaluated in training, so there are "
                "no best policies. Train with evaluate_every."
            )
        return Results(self.run, at_best=True)

    def retrained(self) -> "Results | None":
        """A search's best point on fresh seeds, once that has begun."""
        has_begun = self.run.plan.search and (self.run.retrained / "run.json").exists()
        return load(self.run.retrained) if has_begun else None

    def setting(self, key: str) -> list[Any]:
        """A setting's value at each point."""
        if not any(key in point.settings for point in self.points) and key not in shipped_keys():
            raise KeyError(str(unknown_key(key, [*self.points[0].settings, *COLUMNS])))
        return [point.settings.get(key) for point in self.points]

    def __getitem__(self, key: str) -> np.ndarray:
        if key in COLUMNS:
            return getattr(self, key)
        values = np.bincount(self.point).tolist() if key == "num_seeds" else self.setting(key)
        plain = all(isinstance(value, int | float) for value in values)
        plain = plain or all(isinstance(value, str) for value in values)
        return (np.array(values) if plain else np.fromiter(values, object))[self.point]

    def __len__(self) -> int:
        return len(self.seed)

    def __repr__(self) -> str:
        counts = pd.Series(self.status).value_counts()
        listing = ", ".join(f"{count} {status}" for status, count in counts.items())
        return f"<Results of {len(self)} agents: {listing}; {self.run.name}>"

    def identity_columns(self) -> dict[str, np.ndarray]:
        """The seed and each swept key: what tells one row from another."""
        return {"seed": self.seed, **{key: self[key] for key in self.swept}}

    def to_pandas(self) -> pd.DataFrame:
        """A row per agent, with the columns of summary.csv."""
        solving = ["solved_at", "solved_at_step"] if self.in_steps.any() else ["solved_at"]
        solved = self.solved_at > 0
        columns = {
            **self.identity_columns(),
            **{key: pd.Series(getattr(self, key), dtype="Int64").where(solved) for key in solving},
            "final_return": self.final_return,
            "mean_return": self.mean_return,
            "status": self.status,
        }
        if self.best_step.any():
            columns |= {"best_return": self.best_return, "best_step": self.best_step}
        if (stopped := self.stopped_at_step > 0).any():
            columns["stopped_at_step"] = pd.Series(self.stopped_at_step, dtype="Int64").where(
                stopped
            )
        failures = {"failure": self.failure} if self.outcome.failed.any() else {}
        return pd.DataFrame(columns | failures)

    def curves(self) -> pd.DataFrame:
        """A row per episode played: the agent's `row`, seed and swept keys, and how it went.

        `episode` counts from 1, and `step` is the agent's steps up to that episode's end.
        """
        rows, episodes = self.lengths.nonzero()
        return pd.DataFrame(
            {
                **self._who(rows),
                "episode": episodes + 1,
                "step": self.lengths.cumsum(1)[rows, episodes],
                "return": self.returns[rows, episodes],
                "length": self.lengths[rows, episodes],
            }
        )

    def evaluations(self) -> pd.DataFrame:
        """Return a row for each agent and greedy evaluation in training: its step and return."""
        rows, marks = np.nonzero(~np.isnan(self.outcome.evaluations[..., 0]))
        steps, returns = self.outcome.evaluations[rows, marks].T
        return pd.DataFrame(self._who(rows) | {"step": steps.astype(int), "return": returns})

    def _who(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {"row": rows, **{key: each[rows] for key, each in self.identity_columns().items()}}

    def diagnostics(self) -> pd.DataFrame:
        """Return a row for each agent and mark, with the figures that docs/results.md explains."""
        rows, marks = np.nonzero(~np.isnan(self.outcome.diagnostics[..., 0]))
        figures = pd.DataFrame(self.outcome.diagnostics[rows, marks], columns=list(DIAGNOSTICS))
        figures = figures.astype({"step": int, "episode": int})
        return pd.concat([pd.DataFrame(self._who(rows)), figures], axis=1)

    def best_row(self, among: np.ndarray | None = None) -> int:
        """The healthy agent with the highest final return, of all or of the mask `among` [B].

        A tie goes to the quicker learner.
        """
        rows = np.arange(len(self)) if among is None else np.flatnonzero(among)
        healthy = np.isin(self.status[rows], HEALTHY)
        returns = np.nan_to_num([self.mean_return[rows], self.final_return[rows]], nan=-np.inf)
        return int(rows[np.lexsort((*returns, self.is_saved[rows], healthy))[-1]])

    def policy(self, rows: int | np.ndarray) -> dict[str, np.ndarray]:
        """The trained arrays of one row, or stacked for several rows of one batch."""
        index, *others = np.unique(self.batch[rows]).tolist()
        if others:
            raise UserError(
                "Those rows are in different batches. Ask for each `results.batch` apart."
            )
        places = self.place[rows]
        arrays = trained_arrays(self.run, index, np.ravel(places).tolist(), self.is_at_best)
        return {name: each if np.ndim(places) else each[0] for name, each in arrays.items()}

    def check_saved(self, row: int) -> None:
        if self.is_saved[row]:
            return
        if self.status[row] == "failed":
            raise UserError(f"Seed {self.seed[row]} failed: {self.failure[row]}. Choose another.")
        command = self.run.resume_command
        raise UserError(f"Seed {self.seed[row]} has no checkpoint yet. Run `{command}`.")

    def agent(self, row: int) -> TrainedAgent:
        """One trained agent, to call with observations. This imports what the run names."""
        if not -len(self) <= row < len(self):
            raise UserError(f"Row {row} is not in this run, whose rows are 0 to {len(self) - 1}.")
        self.check_saved(row)
        policy = self.policy(np.array([row]))
        kinds = {name.split(".")[1] for name in policy if name.startswith(WRAPPER)}
        if kinds := kinds - {"NormalizeReward"}:
            note(f"For {', '.join(sorted(kinds))} as it was trained, play in agent.make_env().")
        config, recordings = self.run.config(self.point[row]), self.run.recordings("agent")
        return TrainedAgent(config, int(self.seed[row]), policy, recordings)


def load(folder: str | os.PathLike[str]) -> Results:
    """Read a run or a sweep, finished or not. No code is run, in the folder or named by it."""
    return Results(RunFolder.open(folder))
