"""`rc-rl fit`: a readout from a bench's recording, as a run of its own. The bench stays off."""

from collections.abc import Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rc_rl.config.keys import FrozenDict, unknown_key
from rc_rl.controllers import Controllers, as_arrays
from rc_rl.envs import TimeStep
from rc_rl.envs.base import WRAPPER
from rc_rl.errors import UserError
from rc_rl.files import locked, read_arrays
from rc_rl.pipeline import Config
from rc_rl.results import Results
from rc_rl.results.batch_folder import Outcome
from rc_rl.results.summary import write_summary
from rc_rl.sweep import planning
from rc_rl.sweep.execute import Experiment
from rc_rl.sweep.jobs import Job
from rc_rl.sweep.placement import Placement
from rc_rl.training.demonstration import learn_from
from rc_rl.training.stepper import computing_on
from rc_rl.training.teachers import teacher_for

KEYS = ("agent.teacher", "agent.ridge")
LEAST_STEPS = 100
SAME_LEVELS = 0.02  # of their r.m.s.


def fit(source: Results, row: int, changes: Mapping[str, Any], folder: Path) -> str:
    """Fit to the teacher's advice at each recorded step, or with none to the recorded actions.

    Returns what to print.
    """
    for key in changes.keys() - KEYS:
        raise (
            unknown_key(key, KEYS)
            if key.startswith("agent.")
            else UserError(
                f"{key} is fixed by the recording. Only {' and '.join(KEYS)} can be given."
            )
        )
    source.check_saved(row)
    steps = _recorded_steps(source, row)
    trained, seed = source.run.config(source.point[row]), int(source.seed[row])
    others = {key: value for key, value in trained.values.items() if not key.startswith("agent.")}
    others |= {"init": None, "init_point": None, "learning": True, "agent.learner": "imitation"}
    config = Config.read(others | {"agent.copies": steps["is_step"].shape[1], **changes})
    arrays = source.policy(np.array([row]))

    with computing_on():
        student = Controllers([config], [seed])
        student.load_policy({name: each for name, each in arrays.items() if name != "weights"})
        used, agreement = _learn(student, config, steps)
        policy = as_arrays(student.policy()) | {
            n: a for n, a in arrays.items() if n.startswith(WRAPPER)
        }
    _write_run(
        folder,
        config.changed(
            {"steps": max(used, config.learner.component.least_steps(config.learner.settings))}
        ),
        seed,
        policy,
    )
    return (
        f"Fitted to {used:,} of the {int(steps['is_step'].sum()):,} recorded steps. On the last "
        f"ones, before it had seen them, its agreement was {agreement:.2f}."
    )


def _recorded_steps(source: Results, row: int) -> dict[str, Tensor]:
    """Return the arrays of an agent's training as [T, copies, …]."""
    batch = source.run.batch(source.batch[row])
    files = map(read_arrays, sorted(source.run.recordings(batch.path.name).glob("*.npz")))
    parts = [{n: a[each["is_step"]] for n, a in each.items()} for each in files if "copy" in each]
    if not parts:
        raise UserError(
            f"{source.run.name} has no recording with observations. Give a run that this release "
            "has trained with reservoir.kind=bench."
        )
    steps = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    copy = steps["copy"]
    turn = pd.Series(copy).groupby(copy).cumcount().to_numpy()
    tables = {}
    for name, values in steps.items():
        table = np.zeros((turn.max() + 1, copy.max() + 1, *values.shape[1:]), values.dtype)
        table[turn, copy] = values
        tables[name] = torch.from_numpy(table)
    return tables


def _learn(student: Controllers, config: Config, steps: Mapping[str, Tensor]) -> tuple[int, float]:
    """Return the steps that it could use, and its agreement on the last."""
    times, actions, is_step = steps["time_in_episode"], steps["actions"], steps["is_step"]
    ends = steps["terminated"], steps["ends_episode"]
    now = TimeStep(steps["observations"], steps["rewards"], times, times > 0, *ends)
    now = now._replace(allowed=steps.get("allowed"))
    teacher = teacher_for(config, config.copies) if config.values["agent.teacher"] else None
    advice, counted = actions.clone(), is_step.clone()
    drive: Any = student.reservoir.drive
    for t, played in enumerate(actions.roll(1, 0)):
        then = now.each(itemgetter(t))
        if teacher:
            advice[t] = teacher.advise(then, played, is_step[t])
        if not any(config.values["env.observation_noise"]):
            # Scales or a mask that changed in training gave other levels than the agent now would.
            error = drive(student.inputs.step(then, played, times[t, :, None])) - steps["levels"][t]
            counted[t] &= error.norm(dim=1) <= SAME_LEVELS * steps["levels"][t].norm(dim=1)
    if (used := int(counted.sum())) < LEAST_STEPS:
        raise UserError(
            f"Only {used} recorded steps were played with the agent's final mask and scales, and a "
            f"fit needs {LEAST_STEPS}. Record for longer, or with env.scaling=random_play."
        )
    learn_from(student, now, steps["samples"], advice, counted)
    return used, float(student.learner.diagnostics()["agreement"])


def _write_run(folder: Path, config: Config, seed: int, policy: dict[str, np.ndarray]) -> None:
    """It has one finished agent, who has played no episode."""
    run, point = Experiment(folder, [], Placement()).run, config.without_seeds()
    run.check_unused()
    planning.extend(run.plan, [Job(point, range(seed, seed + 1), FrozenDict(), ())], Placement())
    with locked(run.path):
        run.save_plan(point.files())
        run.note_settings(0)
        run.batch(0).write_outcome(Outcome.blank(1, 0))
        run.batch(0).write_policy(policy)
        write_summary(Results(run))
