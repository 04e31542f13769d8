"""What a search varies: ranges in Hydra's grammar, and Optuna's proposals from them."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from hydra.core.override_parser.types import Override

from rc_rl.config.keys import own_name
from rc_rl.errors import UserError
from rc_rl.sweep.jobs import Job
from rc_rl.sweep.overrides import count, parse


def default_ranges(jobs: Sequence[Job], typed: Collection[str]) -> list[str]:
    """Those that the components declare, each widened to take in the preset's own value."""
    ranges = {}
    for job in jobs:
        for key, declared in job.point.declarations.items():
            is_typed = key in typed or f"reservoir.{own_name(key)}" in typed
            if declared.search and not is_typed and not job.point.why_unused(key):
                ranges[key] = f"{key}={_widened(declared.search, job.point.values[key])}"
    return list(ranges.values())


def _widened(text: str, value: Any) -> str:
    ends = re.search(r"interval\(([^,()]+),([^,()]+)\)", text)
    if not ends or not isinstance(value, float) or (value <= 0 and "log" in text):
        return text
    low, high = min(float(ends[1]), value), max(float(ends[2]), value)
    return text.replace(ends[0], f"interval({low!r},{high!r})")


class Space:
    """A parameter is a number, or for a choice the text of one of its values."""

    def __init__(self, ranges: Sequence[str]) -> None:
        self.ranges = {each.key_or_group: each for each in parse(ranges)}
        if not self.ranges:
            raise UserError(
                "There is nothing to search. Give a range: 'reservoir.mu=interval(1,3)'."
            )
        for each in self.ranges.values():
            sweep: Any = each.value()
            if each.is_interval_sweep():
                is_sound = sweep.start < sweep.end and (sweep.start > 0 or "log" not in sweep.tags)
            else:
                is_sound = count(each) > 0
            if not is_sound:
                raise UserError(
                    f"{each.input_line} must run from low to high, and if logarithmic from above 0."
                )

    def propose(self, trial: Any) -> None:
        for key, each in self.ranges.items():
            sweep: Any = each.value()
            if each.is_interval_sweep():
                suggest = trial.suggest_int if isinstance(sweep.start, int) else trial.suggest_float
                suggest(key, sweep.start, sweep.end, log="log" in sweep.tags)
            elif whole := _whole_numbers(each):
                trial.suggest_int(key, whole[0], whole[-1], step=whole.step)
            else:
                trial.suggest_categorical(key, list(each.sweep_string_iterator()))

    def place_of(self, settings: Mapping[str, Any]) -> dict[str, Any] | None:
        """The parameters that give these settings, if they lie in this space."""
        place: dict[str, Any] = {}
        for key, each in self.ranges.items():
            sweep: Any = each.value()
            value = settings.get(key)
            if each.is_interval_sweep():
                if isinstance(value, int | float) and sweep.start <= value <= sweep.end:
                    place[key] = value
            elif whole := _whole_numbers(each):
                if isinstance(value, int) and value in whole:
                    place[key] = value
            else:
                texts = zip(each.sweep_iterator(), each.sweep_string_iterator(), strict=True)
                place.update((key, text) for choice, text in texts if choice == value)
        return place if len(place) == len(self.ranges) else None

    def overrides(self, parameters: Mapping[str, Any]) -> list[str]:
        return [f"{each.get_key_element()}={parameters[key]}" for key, each in self.ranges.items()]

    def summary(self, best: Any) -> dict[str, Any]:
        """Return the contents of optimization_results.yaml, for the `best` trial."""
        found = {each.key_or_group: each.value() for each in parse(self.overrides(best.params))}
        return {"name": "optuna", "best_params": found, "best_value": best.value}


def _whole_numbers(override: Override) -> range | None:
    sweep: Any = override.value()
    if not override.is_range_sweep() or sweep.step < 0:
        return None
    parts = sweep.start, sweep.stop, sweep.step
    return range(*parts) if all(isinstance(part, int) for part in parts) else None
