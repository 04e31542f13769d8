"""Start or resume a run: plan it, train its batches, and write its summary."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from rc_rl.errors import Interrupted, UserError
from rc_rl.files import locked
from rc_rl.output import forgiving_output, note
from rc_rl.pipeline import Config
from rc_rl.results import Plan, Results, RunFolder
from rc_rl.results.folder import INVOCATION_KEYS
from rc_rl.results.summary import would_lose_episodes, write_summary
from rc_rl.sweep import planning, starts
from rc_rl.sweep.jobs import Job
from rc_rl.sweep.placement import Placement
from rc_rl.sweep.planning import stored_settings
from rc_rl.training import machine
from rc_rl.training.callback import Callback
from rc_rl.training.signals import BY_THE_CALLBACK, StopRequest
from rc_rl.training.teachers import check_teacher


def print_table(results: Results) -> None:
    from rc_rl.analysis.tables import closing_table

    with forgiving_output():
        print(closing_table(results), flush=True)


class Trained(NamedTuple):
    """A run whose files are written, and why each of its failed batches did."""

    results: Results
    failures: dict[int, str]
    numbers: dict[Config, int]  # the point of each job that was given
    signal_number: int  # of a request to stop that came when nothing was left to stop; or 0

    def print_summary(self) -> Self:
        """Print the closing table."""
        print_table(self.results)
        return self

    def checked(self, every_agent: bool = True) -> Results:
        """The results, or a UserError if a batch has failed, or with `every_agent` any agent."""
        results = self.results
        if self.failures:
            index, cause = next(iter(self.failures.items()))
            raise UserError(
                f"{len(self.failures)} of {len(results.run.plan.batches)} batches failed. Batch "
                f"{index + 1}: {cause}"
            )
        if every_agent and len(rows := np.flatnonzero(results.status == "failed")):
            raise UserError(
                f"{len(rows):,} of {len(results):,} agents failed; the others are saved. Seed "
                f"{results.seed[rows[0]]}: {results.failure[rows[0]]}."
            )
        return results


class Experiment:
    """A run that grows by jobs. A search calls `train` once for each round."""

    def __init__(self, folder: Path, swept: Sequence[str], placement: Placement) -> None:
        self.run = RunFolder(folder, Plan(list(swept), asdict(placement)))
        self.placement = placement
        self.changes: Mapping[str, Any] = {}  # of this invocation alone
        self._tried = 0  # batches
        self._noted: set[str] = set()
        self._sources = starts.Sources()

    @classmethod
    def reopened(cls, run: RunFolder, changes: Mapping[str, Any], here: bool) -> Self:
        """To go on where the run was placed before, or `here` in this process."""
        if others := [key for key in changes if key not in INVOCATION_KEYS]:
            raise UserError(
                f"A resumed run cannot change {others[0]}; only {', '.join(INVOCATION_KEYS)}."
            )
        for index in range(len(run.plan.batches)):
            run.check_settings(index)
        experiment = cls(run.path, [], Placement() if here else Placement(**run.plan.placement))
        experiment.run, experiment.changes = run, changes
        firsts = [run.config(run.plan.batches[n][0].point, changes) for n in run.unfinished()]
        for config in firsts:
            config.check_playable()
            experiment.placement.room(config)
        experiment.placement.check(run, firsts)
        return experiment

    def beside(self, folder: Path) -> Self:
        """Another run, new or stopped, that is placed like this one."""
        other = type(self)(folder, self.run.plan.swept, self.placement)
        other.run = RunFolder.open(folder) if (folder / "run.json").exists() else other.run
        other.changes = self.changes
        return other

    def number_of(self, config: Config) -> int:
        return planning.point_numbers(self.run.plan)[stored_settings(config)]

    def train(self, jobs: Sequence[Job], callback: Callback | None = None) -> Trained:
        """Add `jobs`, and train each unfinished batch that this invocation has not yet tried."""
        run, earlier = self.run, len(self.run.plan.batches)
        if callback and not self.placement.in_process:
            raise UserError("A callback cannot watch workers. Leave it out, or use workers=1.")
        with forgiving_output():
            if not earlier:
                run.check_unused()
            for point in {id(job.point): job.point for job in jobs}.values():
                check_teacher(point)
            numbers = planning.extend(run.plan, jobs, self.placement) if jobs else {}
            self.placement.check(run, list(numbers))
            configs = {number: config for config, number in numbers.items()}
            new = range(earlier, len(run.plan.batches))
            weights = [self._sources.of_batch(run, index, configs) for index in new]
            for text in self._notes(list(numbers)) - self._noted:
                note(text)
                self._noted.add(text)
            with locked(run.path):
                if not earlier:
                    run.check_unused()  # another process may have been quicker
                if new:
                    run.save_plan(file for point in numbers for file in point.files())
                for index, start in zip(new, weights, strict=True):
                    if start:
                        run.batch(index).write_start(start)
                batches = [index for index in run.unfinished() if index >= self._tried]
                for index in set(range(self._tried, earlier)) - set(batches):
                    run.batch(index).delete_checkpoints()  # a kill may have left them
                self._tried = len(run.plan.batches)
                return _train(run, batches, self.placement, self.changes, numbers, callback)

    def _notes(self, configs: Sequence[Config]) -> set[str]:
        notes = {text for config in configs for text in config.spec.notes}
        if any(c.run.device == "auto" for c in configs) and (
            cause := machine.why_the_gpu_is_unseen()
        ):
            notes.add(f"device=auto cannot use this machine's GPU. {cause}")
        changes = (
            self._sources.of(config).changes(config) for config in configs if config.run.init
        )
        if changed := dict.fromkeys(text for each in changes for text in each):
            notes.add(f"The agents of init meet another {', '.join(changed)}.")
        return notes


def resume(
    folder: str | os.PathLike[str],
    changes: Mapping[str, Any],
    here: bool = False,
    callback: Callback | None = None,
) -> Trained:
    """Finish a run's batches."""
    experiment = Experiment.reopened(RunFolder.open(folder), changes, here)
    return experiment.train([], callback).print_summary()


def _train(
    run: RunFolder,
    batches: Sequence[int],
    placement: Placement,
    changes: Mapping[str, Any],
    numbers: dict[Config, int],
    callback: Callback | None,
) -> Trained:
    with StopRequest(callback=callback) as stop:
        try:
            failures = placement.train(run, batches, changes, stop)
        except Interrupted as request:
            where = "at a checkpoint" if request.saved else "at once; the last checkpoint stands"
            message, failures = f"Stopped {where}. Continue with `{run.resume_command}`.", {}
            if request.signal_number != BY_THE_CALLBACK:
                with suppress(UserError), stop.saving():
                    _summarise(Results(run))
                request.add_note(message)
                raise
            note(message)
        with stop.saving():
            results = Results(run)
            if _summarise(results):
                # Imported late: SciPy and Matplotlib would hold up the first step by a second.
                from rc_rl.figures.curves import save_reward_figure

                save_reward_figure(results)
    if stop.callback_error:
        raise stop.callback_error
    return Trained(results, failures, numbers, stop.signal_number)


def _summarise(results: Results) -> bool:
    """Write the summary files, unless that would replace finished results by less."""
    if would_lose_episodes(results):
        note("results.npz and summary.csv hold more than batches/ does, and are kept as they are.")
        return False
    write_summary(results)
    return True
