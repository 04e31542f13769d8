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
from rc_rl.config.keys import prefixed
from rc_rl.errors import UserError
from rc_rl.results.batch_folder import DIAGNOSTICS, Outcome
from rc_rl.results.folder import RunFolder
from rc_rl.results.measures import (
    Scores,
    by_steps,
    can_be_judged,
    carried_on,
    evaluation_steps,
    evaluations_at,
    iqm,
    median_solved_at,
    step_of,
    verdicts,
)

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
        budget = self.point.budget
        marks = min(max(MAX_MARKS_IN_ALL // len(run.plan.points), 5), MAX_MARKS, budget)
        first = budget / marks if self.point.steps else 1
        self.marks = np.linspace(budget, first, marks).round().astype(int)[::-1]
        self.written = self.diagnosed = self.evaluated = 0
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

    def extend(self, outcome: Outcome, finished: bool = False) -> None:
        """Add the marks that all of these seeds have now passed, but for any that failed."""
        counted = ~outcome.failed & (outcome.played > 0 if finished else True)
        if not self.is_open or not counted.any():
            return
        sound, in_steps = outcome if counted.all() else outcome.take(counted), self.point.steps
        self._add_diagnostics(sound.diagnostics, sound.stopped_at == 0)
        self._add_evaluations(sound, finished)
        progress = sound.lengths.sum(1) if in_steps else sound.played
        passed = progress.min(where=sound.stopped_at == 0, initial=progress.max())
        reached = len(self.marks) if finished else np.searchsorted(self.marks, passed, "right")
        if sound.stopped_at.all():
            reached = min(reached, np.searchsorted(self.marks, passed) + bool(in_steps))
        marks = self.marks[self.written : reached]
        if not len(marks):
            return
        edges = np.append(0, self.marks)[self.written : reached + 1]
        self.written += len(marks)

        def at_marks(values: np.ndarray, lengths: np.ndarray = sound.lengths) -> np.ndarray:
            if in_steps:
                return by_steps(values, lengths, edges)
            return carried_on(values, np.count_nonzero(lengths, axis=1))[:, marks - 1]

        returns, first_lengths = at_marks(sound.returns), sound.lengths[:1]
        lower, upper = np.percentile(returns, [25, 75], axis=0)
        curves = {
            "return/iqm": iqm(returns),
            "return/lower_quartile": lower,
            "return/upper_quartile": upper,
            "return/random_play": np.full(len(marks), sound.random_play[0, 0]),
            "train/length": iqm(at_marks(sound.lengths)),
            "train/td_error": iqm(at_marks(sound.td_error)),
            "train/steps_per_second": at_marks(sound.speed[:1], first_lengths)[0],
        }
        numbers = np.broadcast_to(np.arange(sound.lengths.shape[1]), sound.lengths.shape)
        episodes = iqm(at_marks(numbers))
        schedules = self.learner.component.schedules(self.learner.settings, episodes)
        curves |= {f"train/{name}": values for name, values in schedules.items()}
        singles = at_marks(outcome.returns[:SINGLE_SEEDS], outcome.lengths[:SINGLE_SEEDS])
        curves |= {f"seeds/{seed}": own for seed, own in zip(self.seeds, singles, strict=False)}
        self._append(
            *(
                _scalars(mark, {tag: c[n] for tag, c in curves.items()})
                for n, mark in enumerate(marks)
            )
        )

    def _add_evaluations(self, outcome: Outcome, finished: bool) -> None:
        """Add those that all of these seeds have had, by step."""
        table, steps = outcome.evaluations, evaluation_steps(outcome.evaluations)
        counts = np.isfinite(table[..., 0]).sum(1)
        goes_on = (outcome.stopped_at == 0) & (not finished)
        steps = steps[self.evaluated : counts.min(where=goes_on, initial=len(steps))]
        self.evaluated += len(steps)
        for step, returns in zip(steps, evaluations_at(table, steps).T, strict=True):
            lower, upper = np.percentile(returns, [25, 75])
            values = {"iqm": iqm(returns), "lower_quartile": lower, "upper_quartile": upper}
            self._append(_scalars(step, prefixed("evaluation/", values)))

    def _add_diagnostics(self, table: np.ndarray, goes_on: np.ndarray) -> None:
        """Add the marks that all the seeds that go on have, as the median over those with one."""
        has_it = ~np.isnan(table[..., 0])
        reached = int(has_it.sum(1).min(where=goes_on, initial=has_it.sum(1).max()))
        every = max(MAX_MARKS // 10 // len(self.marks), 1)  # in a large sweep
        for mark in range(self.diagnosed + -self.diagnosed % every, reached, every):
            step, episode, *figures = np.median(table[has_it[:, mark], mark], axis=0)
            known = zip(DIAGNOSTICS[2:], figures, strict=True)
            values = {f"diagnostics/{name}": value for name, value in known if value == value}
            self._append(_scalars(step if self.point.steps else episode, values))
        self.diagnosed = max(reached, self.diagnosed)

    def finish(self, outcome: Outcome) -> None:
        """Complete the curves, and add the figures of the hparams tab."""
        if not self.is_open:
            self._open()
        self.extend(outcome, finished=True)
        outcome, point = outcome.take(~outcome.failed & (outcome.played > 0)), self.point
        finals = Scores.of(outcome, bool(point.steps)).final_return
        values = [float(iqm(finals))] if len(finals) else []
        if values and can_be_judged(outcome, point):
            at = verdicts(outcome, point)
            at = step_of(at, outcome.lengths) if point.steps else at
            values += [float(np.mean(at > 0)), median_solved_at(at)]
        finite = {tag: v for tag, v in zip(FINAL, values, strict=False) if np.isfinite(v)}
        self._append(_scalars(point.budget, finite))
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


class BatchCurves:
    """The curves of a batch's points. Of a point that spans batches, the first draws them live."""

    def __init__(self, run: RunFolder, index: int) -> None:
        points, seeds = map(np.array, run.plan.agents(index))
        earlier = {block.point for blocks in run.plan.batches[:index] for block in blocks}
        own, starts, sizes = np.unique(points, return_index=True, return_counts=True)
        self.writers = [
            (CurveWriter(run, point, seeds[rows].tolist()), rows)
            for point, rows in zip(own.tolist(), map(slice, starts, starts + sizes), strict=True)
            if point not in earlier
        ]

    def extend(self, outcome: Outcome) -> None:
        for writer, rows in self.writers:
            writer.extend(outcome.take(rows))

    def finish(self, outcome: Outcome) -> None:
        for writer, rows in self.writers:
            writer.finish(outcome.take(rows))


def _scalars(step: int, values: dict[str, Any]) -> Event:
    parts = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
    return Event(step=int(step), summary=Summary(value=parts))


def _hparam(value: Any) -> Any:
    return value if isinstance(value, int | float | str) else str(value)
