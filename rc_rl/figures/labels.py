"""Settings as a figure shows them: by symbol and unit, on an axis that suits their values."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from rc_rl.analysis.groups import BOOKKEEPING, Group
from rc_rl.analysis.statistics import MIN_SEEDS
from rc_rl.catalogue import shipped
from rc_rl.config import Quantity
from rc_rl.config.keys import own_name
from rc_rl.figures.style import plain
from rc_rl.units import prefix_for

MAX_CHANGES = 6
OF_THE_TASK = ("env.hide", "env.observation_noise", "env.wrappers", "env.layout_file")


@cache
def _quantities() -> dict[str, set[Quantity]]:
    found: dict[str, set[Quantity]] = {}
    for section in shipped():
        for key, declared in section.declarations.items():
            if declared.quantity:
                found.setdefault(key, set()).add(declared.quantity)
    return found


def quantity(key: str) -> Quantity:
    """A key with no declared one goes by its own words. A loop's name follows in brackets."""
    name = own_name(key)
    section, *inner = key.removeprefix("trained.").removesuffix(name).split(".")[:-1] or [""]
    known = (
        _quantities().get(f"{section}.{name}".lstrip("."), set()) if inner != ["kwargs"] else set()
    )
    words = plain(name.replace("_", " "))
    found = min(known) if known else Quantity(words.capitalize(), "")
    if len({each.name for each in known}) > 1:  # its meaning depends on the component
        found = found._replace(name="")
    loop = f" ({plain('.'.join(inner))})" if inner and section == "reservoir" else ""
    if not found.symbol:
        return found._replace(name=found.name + loop)
    return found._replace(symbol=re.sub(r"_(\w+)", r"$_\\mathrm{\1}$", found.symbol) + loop)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def axis_label(key: str, values: Sequence[Any]) -> tuple[str, float]:
    """The label, and the unit in which to give `values`."""
    name, symbol, unit = quantity(key)
    size, unit = unit_for(unit, values)
    return " ".join(filter(None, [name, symbol, unit and f"({unit})"])), size


def unit_for(unit: str, values: Sequence[Any]) -> tuple[float, str]:
    sizes = [abs(value) for value in values if is_number(value) and value]
    if unit != "s" or not sizes:
        return 1, unit
    size, letter = prefix_for(min(float(np.median(sizes)), 1))
    return size, f"{letter}s"


def value_text(value: Any, size: float = 1) -> str:
    if is_number(value):
        is_whole = isinstance(value, int) and size == 1
        digits = f"{abs(value):,}" if is_whole else f"{abs(value) / size:.4g}"
        return f"−{digits}" if value < 0 else digits
    if isinstance(value, tuple):
        return ", ".join(map(value_text, value)) or "none"
    if isinstance(value, dict):
        return value_text(tuple(value.values()))
    if isinstance(value, bool) or value is None:
        return {True: "on", False: "off", None: "none"}[value]
    return plain(str(value).rpartition("/")[2])


def setting_text(key: str, value: Any) -> str:
    """Such as "θ = 50 ns"."""
    if key == "env.hide":
        hidden = " and ".join(plain(name.replace("_", " ")) for name in value)
        return f"{hidden or 'nothing'} hidden"
    if key.startswith("trained."):
        return f"trained with {setting_text(key.removeprefix('trained.'), value)}"
    if key == "init":
        return f"started from {value_text(value)}"
    name, symbol, unit = quantity(key)
    size, unit = unit_for(unit, [value])
    name = name if name[:2].isupper() else name.lower()
    if isinstance(value, bool):
        return f"{symbol or name} {value_text(value)}"
    if key.endswith((".kind", ".learner")):
        return value_text(value).replace("_", " ")
    return f"{symbol or name} = {value_text(value, size)}" + (
        f" {unit}" if unit and is_number(value) else ""
    )


def settings_text(settings: Mapping[str, Any]) -> str:
    return ", ".join(setting_text(key, value) for key, value in settings.items())


def of_group(group: Group) -> str:
    if not group.swept:
        return plain(group.label)
    return (f"{plain(group.run)}: " if group.run else "") + settings_text(group.swept)


def title(every: Sequence[Group], without: Collection[str] = ()) -> str:
    """The task, and what all these groups hide of it or change in their preset."""
    every = [group for group in every if not group.is_outside] or every
    first = every[0].point.settings
    tasks = ", ".join(dict.fromkeys(value_text(group.settings["env.id"]) for group in every))
    keys = [key for key in OF_THE_TASK if first.get(key) not in (None, (), (0,))]
    keys += ["env.layout"] if "env.layout" in first and not first["env.layout_file"] else []
    keys += [key for group in every for key in (*group.swept, *group.changed)]
    shared = [
        setting_text(key, first[key])
        for key in dict.fromkeys(keys)
        if key not in ("env.id", "experiment", *BOOKKEEPING, *without)
        and any(key in each.settings for each in every)
        and {each.point.settings.get(key, ...) for each in every} == {first.get(key)}
    ]
    if len(shared) > MAX_CHANGES:
        shared[MAX_CHANGES - 1 :] = [f"and {len(shared) - MAX_CHANGES + 1} more changes"]
    return ", ".join([tasks, *shared])


def seeds_text(sizes: Sequence[int]) -> str:
    """Such as "16 seeds"."""
    least, most = min(sizes, default=0), max(sizes, default=0)
    if least < most:
        return f"{least:,} to {most:,} seeds"
    return "1 seed" if most == 1 else f"{most:,} seeds"


def estimate_note(sizes: Sequence[int], interval: bool = True) -> str:
    most = max(sizes, default=0)
    if most <= 1:
        return seeds_text(sizes)
    return f"IQM of {seeds_text(sizes)}" + (
        ", 95% interval" if interval and most >= MIN_SEEDS else ""
    )


def dots_note(sizes: Sequence[int]) -> str:
    """Return the addition to an `estimate_note`, for a figure that shows each of a few seeds."""
    return ", and each seed" if any(1 < size < MIN_SEEDS for size in sizes) else ""


def scale(values: Sequence[float] | np.ndarray, least_ratio: float = 15) -> dict[str, Any]:
    """For `set_xscale`: logarithmic if the values lie more evenly so, or span decades."""
    levels = np.unique(values)
    levels = levels[np.isfinite(levels)]
    positive = levels[levels > 0]
    if len(positive) < 3 or levels[0] < 0 or positive[-1] < least_ratio * positive[0]:
        return {"value": "linear"}
    even = np.linspace(0, 1, len(positive))
    linear, logarithmic = (
        np.abs((each - each[0]) / np.ptp(each) - even).mean()
        for each in (positive, np.log(positive))
    )
    is_even = linear < max(0.05, logarithmic / 3)  # as are uniform draws, with one near 0
    if is_even or (linear <= logarithmic and positive[-1] < 7 * least_ratio * positive[0]):
        return {"value": "linear"}
    if levels[0] > 0:
        return {"value": "log"}
    return {"value": "symlog", "linthresh": 10 ** math.floor(math.log10(positive[0]) + 1e-9)}


def levels(values: Sequence[Any]) -> list[Any]:
    """The distinct values: numbers in order, and the rest as they came."""
    distinct = list(dict.fromkeys(values))
    return sorted(filter(is_number, distinct)) + [each for each in distinct if not is_number(each)]
