"""Expand a sweep's overrides into jobs."""

import itertools
import math

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, RangeSweep
from omegaconf import DictConfig

from rc_rl.errors import UserError
from rc_rl.sweep import checks
from rc_rl.sweep.compose import Composer, unresolved


def sweep_overrides(loader: ConfigLoader, master: DictConfig) -> list[Override]:
    """The sweep's overrides: the sweeper's `params`, and then the command line's."""
    params = unresolved(master.hydra.sweeper).get("params") or {}
    texts = [f"{key}={value}" for key, value in params.items()]
    texts += unresolved(master.hydra.overrides.task)
    parsed = OverridesParser.create(loader).parse_overrides(texts)
    return list({override.get_key_element(): override for override in parsed}.values())


def grid(loader: ConfigLoader, master: DictConfig) -> list[list[str]]:
    """Every combination of the swept values, checked before any is trained."""
    overrides = sweep_overrides(loader, master)
    checks.check_size(math.prod(map(count, overrides)))
    axes = [
        [f"{o.get_key_element()}={value}" for value in o.sweep_string_iterator()]
        if o.is_sweep_override()
        else [o.input_line or ""]
        for o in overrides
    ]
    combinations = [list(each) for each in itertools.product(*axes)]
    if not combinations:
        raise UserError("The sweep has no jobs: one of its ranges is empty.")
    composer, jobs, agents = Composer(loader, master), [], 0
    for each in combinations:
        jobs.append(composer.job(each))
        agents += len(jobs[-1].seeds)
        checks.check_size(agents)
    checks.check_distinct_seeds(jobs)
    return combinations


def count(override: Override) -> int:
    """How many values an override has."""
    if not override.is_sweep_override():
        return 1
    if not override.is_discrete_sweep():
        raise UserError(f"{override.input_line} needs a search, such as search=optuna.")
    sweep = override.value()
    if isinstance(sweep, RangeSweep):  # its values may be too many to list
        if not sweep.step:
            raise UserError(f"{override.input_line} needs a step other than 0.")
        return max(math.ceil((sweep.stop - sweep.start) / sweep.step), 0)  # type: ignore[operator]
    return len(list(override.sweep_string_iterator()))
