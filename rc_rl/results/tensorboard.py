"""TensorBoard: one run per hyper-parameter point, aggregated over its seeds."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import summary_v2 as hparams
from tensorboard.summary.writer.record_writer import RecordWriter

from rc_rl.agents import learner_part
from rc_rl.errors import UserError
from rc_rl.results.batch_folder import Outcome
from rc_rl.results.folder import RunFolder
from rc_rl.results.measures import iqm, median_solved_at, recent_mean, solved_at

EVENTS = "events.out.tfevents."
SINGLE_SEEDS = 3
MAX_MARKS = 1000  # per curve; TensorBoard keeps no more
MAX_MARKS_IN_ALL = 30_000  # over all points, so that a large sweep is not slowed by its curves
FINAL = {
    "summary/final_return": "final return",
    "summary/solved": "share solved",
    "summary/solved_at": "solved at",
}


class CurveWriter:
    """The event file of one point. A new writer replaces the old file, so no step is doubled.

    If the old one is complete, that happens only once the new one is too.
    """

    def __init__(self, run: RunFolder, point: int, seeds: Sequence[int]) -> None:
        self.run, self.point, self.seeds = run, run.plan.points[point], seeds
        self.learner = learner_part(self.point.settings)
        episodes = self.point.episodes
        marks = min(max(MAX_MARKS_IN_ALL // len(run.plan.points), 5), MAX_MARKS, episodes)
        self.marks = np.linspace(episodes, 1, marks).round().astype(int)[::-1]
        self.written = 0
        folder = run.path / "tensorboard" / self.point.name
        self.file, self.mark_of_completion = folder / f"{EVENTS}{time.time_ns()}", folder / ".done"
        self.is_open = False
        if not self.mark_of_completion.exists():
            self._open()

    def _open(self) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        for old in self.file.parent.glob(f"{EVENTS}*"):
            old.unlink()
        self.is_open, plan = True, self.run.plan
        shown = plan.swept or list(self.point.used)
        values = {key: _hparam(self.point.settings.get(key)) for key in shown}
        columns = hparams.hparams_config_pb(
            [hparams.HParam(key) for key in shown],
            [hparams.Metric(tag, display_name=name) for tag, name in FINAL.items()],
        )
        self._append(
            Event(file_version="brain.Event:2"),
            Event(session_log=SessionLog(status=SessionLog.START)),  # a watching page starts over
            Event(summary=columns),
            Event(summary=hparams.hparams_pb(values, trial_id=f"{self.point.name} {plan.id}")),
        )

    def extend(self, outcome: Outcome) -> None:
        """Add the episodes that all of these seeds have now finished, but for any that failed."""
        if not self.is_open or outcome.failed.all():
            return
        single_seeds = outcome.returns[:SINGLE_SEEDS]
        outcome = outcome.take(~outcome.failed) if outcome.failed.any() else outcome
        reached = np.searchsorted(self.marks, outcome.played.min(), "right")
        marks = self.marks[self.written : reached]
        if not len(marks):
            return
        self.written += len(marks)
        returns = outcome.returns[:, marks - 1]
        lower, upper = np.percentile(returns, [25, 75], axis=0)
        curves = {
            "return/iqm": iqm(returns),
            "return/lower_quartile": lower,
            "return/upper_quartile": upper,
            "train/length": iqm(outcome.lengths[:, marks - 1]),
            "train/td_error": iqm(outcome.td_error[:, marks - 1]),
            "train/steps_per_second": outcome.speed[0, marks - 1],
        }
        schedules = self.learner.component.schedules(self.learner.settings, marks - 1)
        curves |= {f"train/{name}": values for name, values in schedules.items()}
        for seed, own in zip(self.seeds, single_seeds, strict=False):
            curves[f"seeds/{seed}"] = own[marks - 1]
        self._append(
            *(
                _scalars(mark, {tag: c[n] for tag, c in curves.items()})
                for n, mark in enumerate(marks)
            )
        )

    def finish(self, outcome: Outcome) -> None:
        """Complete the curves, and add the figures of the hparams tab."""
        if not self.is_open:
            self._open()
        self.extend(outcome)
        outcome, episodes = outcome.take(~outcome.failed), self.point.episodes
        values = (
            [float(iqm(recent_mean(outcome.returns, outcome.played)))]
            if outcome.returns.size
            else []
        )
        if values and self.point.judged:
            record = outcome.returns[:, :episodes], outcome.lengths[:, :episodes]
            at = solved_at(*record, self.point.criterion) * ~outcome.diverged
            values += [float(np.mean(at > 0)), median_solved_at(at)]
        finite = {tag: v for tag, v in zip(FINAL, values, strict=False) if np.isfinite(v)}
        self._append(_scalars(episodes, finite))
        self.mark_of_completion.touch()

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
