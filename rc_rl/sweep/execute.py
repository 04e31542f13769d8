"""Start or resume a run: plan it, train its batches, and write its summary."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rc_rl.config import assign
from rc_rl.envs import spaces
from rc_rl.errors import Interrupted, UserError
from rc_rl.results import Plan, Results, RunFolder
from rc_rl.results.files import locked
from rc_rl.results.summary import write_summary
from rc_rl.sweep import planning
from rc_rl.sweep.compose import Job
from rc_rl.sweep.placement import Placement
from rc_rl.training.signals import StopRequest

RESUME_KEYS = ("device", "backend", "checkpoint_seconds")


class Experiment:
    """A new run. A search that proposes jobs in rounds calls `train` once for each."""

    def __init__(self, folder: Path, swept: Sequence[str], placement: Placement) -> None:
        self.run = RunFolder(folder, Plan(list(swept), asdict(placement)))
        self.placement = placement
        spaces.inspect.cache_clear()  # a notebook may have registered an environment anew

    def train(self, jobs: Sequence[Job]) -> Results:
        run, new = self.run, not self.run.plan.batches
        if new:
            RunFolder.check_unused(run.path)
        planning.extend(run.plan, jobs, self.placement.budget, self.placement.workers)
        with locked(run.path):
            if new:
                RunFolder.check_unused(run.path)  # another process may have been quicker
            run.save_plan()
            return _train(run, self.placement, {})


def resume(
    folder: str | os.PathLike[str], changes: Mapping[str, Any], here: bool = False
) -> Results:
    """Continue a run where it was placed before, or `here` in this process."""
    run = RunFolder.open(folder)
    if others := [key for key in changes if key not in RESUME_KEYS]:
        raise UserError(f"A resumed run cannot change {others[0]}; only {', '.join(RESUME_KEYS)}.")
    placement = Placement() if here else Placement(**run.plan.placement)
    for index in run.unfinished():
        placement.budget(assign(run.config(run.plan.batches[index][0].point), changes))
    with locked(run.path):
        for index in range(len(run.plan.batches)):
            if run.batch(index).finished:  # in case it was killed just before doing so itself
                run.batch(index).checkpoint.unlink(missing_ok=True)
        return _train(run, placement, changes)


def _train(run: RunFolder, placement: Placement, changes: Mapping[str, Any]) -> Results:
    with StopRequest() as stop:
        try:
            failures = placement.train(run, changes, stop)
        except Interrupted as request:
            with suppress(UserError):
                write_summary(Results(run))
            request.add_note(f"Stopped at a checkpoint. Continue with `rc-rl resume {run.path}`.")
            raise
        results = Results(run)
        write_summary(results)

    # Imported late: SciPy and Matplotlib would hold up the first step by a second.
    from rc_rl.analysis.overview import closing_table, save_reward_figure

    save_reward_figure(results)
    print(closing_table(results), flush=True)
    if failures:
        index, cause = next(iter(failures.items()))
        raise UserError(
            f"{len(failures)} of {len(run.plan.batches)} batches failed. Batch {index + 1}: {cause}"
        )
    return results
