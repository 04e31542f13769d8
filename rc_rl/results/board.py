"""TensorBoard: one run per hyper-parameter point, aggregated over its seeds."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import summary_v2 as hparams
from tensorboard.summary.writer.record_writer import RecordWriter

from rc_rl.agents import LEARNERS
from rc_rl.config import flatten
from rc_rl.errors import UserError
from rc_rl.results.folder import Outcome, RunFolder
from rc_rl.results.measures import iqm, median_solved_at, recent_mean, solved_at

SINGLE_SEEDS = 3
MAX_MARKS = 1000  # per curve; TensorBoard keeps no more
MAX_MARKS_IN_ALL = 30_000  # over all points, so that a large sweep is not slowed by its curves
FINAL = {
    "summary/final_return": "final return",
    "summary/solved": "share solved",
    "summary/solved_at": "solved at",
}


class Board:
    """The event file of one point. A new Board replaces the old file, so no step is doubled."""

    def __init__(self, run: RunFolder, point: int, seeds: Sequence[int]) -> None:
        self.point, self.seeds = run.plan.points[point], seeds
        episodes = self.point.config.episodes
        marks = min(max(MAX_MARKS_IN_ALL // len(run.plan.points), 5), MAX_MARKS, episodes)
        self.marks = np.linspace(episodes, 1, marks).round().astype(int)[::-1]
        self.written = 0

        folder = run.path / "tensorboard" / self.point.name
        folder.mkdir(parents=True, exist_ok=True)
        for old in folder.glob("events.out.tfevents.*"):
            old.unlink()
        self.file = folder / f"events.out.tfevents.{time.time_ns()}"
        settings = flatten(self.point.config)
        shown = run.plan.swept or [k for k in settings if self._matters(k)]
        values = {key: _hparam(settings[key]) for key in shown}
        columns = hparams.hparams_config_pb(
            [hparams.HParam(key) for key in shown],
            [hparams.Metric(tag, display_name=name) for tag, name in FINAL.items()],
        )
        self._append(
            Event(file_version="brain.Event:2"),
            Event(session_log=SessionLog(status=SessionLog.START)),  # a watching page starts over
            Event(summary=columns),
            Event(summary=hparams.hparams_pb(values, trial_id=f"{self.point.name} {run.plan.id}")),
        )

    def _matters(self, key: str) -> bool:
        return key not in ("seed", "num_seeds") and not self.point.config.unmet_need(key)

    def extend(self, outcome: Outcome) -> None:
        """Add the episodes that all of these seeds have now finished."""
        marks = self.marks[
            self.written : np.searchsorted(self.marks, outcome.played.min(), "right")
        ]
        if not len(marks):
            return
        self.written += len(marks)
        config, returns = self.point.config, outcome.returns[:, marks - 1]
        lower, upper = np.percentile(returns, [25, 75], axis=0)
        curves = {
            "return/iqm": iqm(returns),
            "return/lower_quartile": lower,
            "return/upper_quartile": upper,
            "train/length": iqm(outcome.lengths[:, marks - 1]),
            "train/td_error": iqm(outcome.td_error[:, marks - 1]),
            "train/steps_per_second": outcome.speed[0, marks - 1],
        }
        schedules = LEARNERS[config.agent.learner].schedules(config, marks - 1)
        curves |= {f"train/{name}": values for name, values in schedules.items()}
        curves |= {
            f"seeds/{s}": row for s, row in zip(self.seeds[:SINGLE_SEEDS], returns, strict=False)
        }
        self._append(
            *(
                _scalars(mark, {tag: c[n] for tag, c in curves.items()})
                for n, mark in enumerate(marks)
            )
        )

    def finish(self, outcome: Outcome) -> None:
        """Complete the curves, and add the figures of the hparams tab."""
        self.extend(outcome)
        episodes = self.point.config.episodes
        at = solved_at(
            outcome.returns[:, :episodes], outcome.lengths[:, :episodes], self.point.criterion
        )
        at[outcome.diverged] = 0
        final = float(iqm(recent_mean(outcome.returns, outcome.played)))
        values = (final, float(np.mean(at > 0)), median_solved_at(at))
        self._append(
            _scalars(episodes, {t: v for t, v in zip(FINAL, values, strict=True) if np.isfinite(v)})
        )

    def _append(self, *events: Event) -> None:
        try:
            with self.file.open("ab") as file:
                for event in events:
                    event.wall_time = time.time()
                    RecordWriter(file).write(event.SerializeToString())
        except OSError as error:
            raise UserError(
                f"Cannot write {self.file}: {error.strerror}. Make room, then resume."
            ) from None


def _scalars(step: int, values: dict[str, Any]) -> Event:
    parts = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
    return Event(step=int(step), summary=Summary(value=parts))


def _hparam(value: Any) -> Any:
    return value if isinstance(value, int | float | str) else str(value)
