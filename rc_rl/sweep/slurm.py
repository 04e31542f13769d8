"""Start, watch and stop workers as a Slurm job array."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rc_rl.errors import UserError
from rc_rl.sweep.shard import Shard
from rc_rl.sweep.workers import import_submitit


class SlurmWorkers:
    """A job array. It is watched with squeue, since submitit's sacct needs Slurm's accounting."""

    poll_seconds = 10

    def __init__(self, logs: Path, shards: Sequence[Shard], settings: Mapping[str, Any]) -> None:
        parameters = {key: value for key, value in settings.items() if value is not None}
        try:
            executor = import_submitit().AutoExecutor(
                logs, cluster="slurm", slurm_max_num_timeout=parameters.pop("max_requeues")
            )
            executor.update_parameters(
                name="rc-rl", slurm_array_parallelism=len(shards), **parameters
            )
            self.array = executor.submit_array(shards)[0].job_id.partition("_")[0]
        except (RuntimeError, NameError, ValueError) as error:
            raise UserError(
                f"Slurm did not take the jobs: {' '.join(str(error).split())[:300]} Check "
                "hydra.launcher.slurm, or train here with `rc-rl resume --here` and the folder."
            ) from None

    def running(self) -> bool:
        queue = subprocess.run(
            ["squeue", "--noheader", "--jobs", self.array], capture_output=True, text=True
        )
        if queue.returncode:  # Slurm has forgotten the array, or is not answering just now
            return "Invalid job id" not in queue.stderr
        return bool(queue.stdout.strip())

    def terminate(self) -> None:
        subprocess.run(["scancel", "--quiet", self.array], check=False)  # SIGTERM comes first

    def kill(self) -> None:
        """Nothing more is needed: Slurm's own SIGKILL follows `terminate`."""
        self.terminate()
