"""Start or resume a run: plan it, train its batches, and write its summary."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rc_rl.errors import Interrupted, UserError
from rc_rl.output import forgiving_output, note
from rc_rl.pipeline import Config
from rc_rl.results import Plan, Results, RunFolder
from rc_rl.files import locked
from rc_rl.results.folder import SITTING_KEYS
from rc_rl.results.summary import would_lose_episodes, write_summary
from rc_rl.sweep import planning, starts
from rc_rl.sweep.jobs import Job
from rc_rl.sweep.placement import Placement
from rc_rl.training.signals import StopRequest


class Trained(NamedTuple):
    """A run whose files are written, and why each of its failed batches did."""

    results: Results
    failures: dict[int, str]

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
    """A new run. A search that proposes jobs in rounds calls `train` once for each."""

    def __init__(self, folder: Path, swept: Sequence[str], placement: Placement) -> None:
        self.run = RunFolder(folder, Plan(list(swept), asdict(placement)))
        self.placement = placement
        self.numbers: dict[Config, int] = {}  # of the points in the plan
        self._noted: set[str] = set()
        self._sources = starts.Sources()

    def train(self, jobs: Sequence[Job]) -> Trained:
        run, earlier = self.run, len(self.run.plan.batches)
        with forgiving_output():
            if not earlier:
                run.check_unused()
            planning.extend(run.plan, self.numbers, jobs, self.placement)
            self.placement.check(run, list(self.numbers))
            batches, configs = range(earlier, len(run.plan.batches)), list(self.numbers)
            weights = [starts.of_batch(self._sources, run, index, configs) for index in batches]
            for text in self._notes(configs) - self._noted:
                note(text)
                self._noted.add(text)
            with locked(run.path):
                if not earlier:
                    run.check_unused()  # another process may have been quicker
                run.save_plan(file for point in configs for file in point.files())
                for index, start in zip(batches, weights, strict=True):
                    if start:
                        run.batch(index).write_start(start)
                return _train(run, batches, self.placement, {})

    def _notes(self, configs: Sequence[Config]) -> set[str]:
        notes = {text for config in configs for text in config.spec.notes}
        changes = (self._sources.changes(config) for config in configs if config.run.init)
        if changed := dict.fromkeys(text for each in changes for text in each):
            notes.add(f"The agents of init meet another {', '.join(changed)}.")
        return notes


def resume(
    folder: str | os.PathLike[str], changes: Mapping[str, Any], here: bool = False
) -> Trained:
    """Continue a run where it was placed before, or `here` in this process."""
    run = RunFolder.open(folder)
    if others := [key for key in changes if key not in SITTING_KEYS]:
        raise UserError(f"A resumed run cannot change {others[0]}; only {', '.join(SITTING_KEYS)}.")
    for index in range(len(run.plan.batches)):
        run.check_settings(index)
    placement = Placement() if here else Placement(**run.plan.placement)
    firsts = [run.config(run.plan.batches[index][0].point, changes) for index in run.unfinished()]
    for config in firsts:
        placement.budget(config)
    placement.check(run, firsts)
    with forgiving_output(), locked(run.path):
        for index in range(len(run.plan.batches)):
            if run.batch(index).finished:  # in case it was killed just before doing so itself
                run.batch(index).checkpoint.unlink(missing_ok=True)
        return _train(run, run.unfinished(), placement, changes)


def _train(
    run: RunFolder, batches: Sequence[int], placement: Placement, changes: Mapping[str, Any]
) -> Trained:
    with StopRequest() as stop:
        try:
            failures = placement.train(run, batches, changes, stop)
        except Interrupted as request:
            with suppress(UserError), stop.saving():
                _summarise(Results(run))
            where = "at a checkpoint" if request.saved else "at once; the last checkpoint stands"
            request.add_note(f"Stopped {where}. Continue with `rc-rl resume {run.name}`.")
            raise
        with stop.saving():
            results = Results(run)
            is_current = _summarise(results)

    # Imported late: SciPy and Matplotlib would hold up the first step by a second.
    from rc_rl.analysis.tables import closing_table
    from rc_rl.figures.curves import save_reward_figure

    if is_current:
        save_reward_figure(results)
    print(closing_table(results), flush=True)
    return Trained(results, failures)


def _summarise(results: Results) -> bool:
    """Write the summary files, unless that would replace finished results by less."""
    if would_lose_episodes(results):
        note("results.npz and summary.csv hold more than batches/ does, and are kept as they are.")
        return False
    write_summary(results)
    return True
