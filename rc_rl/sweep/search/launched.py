"""A search whose trials go to one of Hydra's own launchers, and so each have a folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from hydra.core.utils import JobStatus
from hydra.plugins.launcher import Launcher
from omegaconf import DictConfig, OmegaConf

from rc_rl.errors import UserError
from rc_rl.files import locked, write_text
from rc_rl.sweep.overrides import parse, with_sweeper_params
from rc_rl.sweep.search.space import Space
from rc_rl.sweep.search.study import opened


def search(hydra: DictConfig, arguments: Sequence[str], launcher: Launcher) -> None:
    sweeper: Any = OmegaConf.to_container(hydra.sweeper, resolve=True)
    overrides = with_sweeper_params(hydra.sweeper, parse(arguments))
    fixed = [each.input_line or "" for each in overrides if not each.is_sweep_override()]
    space = Space([each.input_line or "" for each in overrides if each.is_sweep_override()])
    folder = Path(hydra.sweep.dir)
    with locked(folder), opened(folder / "study.db", sweeper, str(folder.absolute())) as study:
        while trials := study.next_round(space, None):
            jobs = [[*fixed, *space.overrides(trial.params)] for trial in trials]
            returns = launcher.launch(jobs, initial_job_idx=trials[0].number)
            failed = UserError("Its job failed.")
            outcomes = [
                job.return_value if job.status == JobStatus.COMPLETED else failed for job in returns
            ]
            study.tell(trials, outcomes)
            study.check_failure_rate(outcomes)
        if (best := study.best()) is None:
            raise UserError("Every trial of the search failed.")
    write_text(folder / "optimization_results.yaml", yaml.safe_dump(space.summary(best)))
