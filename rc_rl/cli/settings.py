"""Settings on the command line: their listing, and key=value arguments outside Hydra apps."""

import json
import textwrap
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser

from rc_rl.config import Config, declarations, flatten
from rc_rl.errors import UserError
from rc_rl.sweep.checks import check_size
from rc_rl.sweep.compose import short_errors
from rc_rl.sweep.grid import count


def settings_help() -> str:
    defaults, lines = flatten(Config()), []
    for key, declared in declarations(Config).items():
        value = defaults[key]
        shown = f"{value:.6g}" if isinstance(value, float) else json.dumps(value).strip('"')
        text = declared.help + (f" ({declared.range_text})" if declared.range_text else "")
        head = f"{'*' if declared.shape else ' '} {key}={shown}"
        lines.append(
            textwrap.fill(text, 100, initial_indent=f"{head:<35} ", subsequent_indent=" " * 36)
        )
    return "\n".join(lines)


def parse_axes(arguments: list[str]) -> dict[str, list[Any]]:
    """The values of each key, in Hydra's grammar: `a=1 b=1,2 c=range(0,4)`."""
    with short_errors():
        overrides = OverridesParser.create().parse_overrides(arguments)
    axes = {}
    for override in overrides:
        check_size(size := count(override))
        if not size:
            raise UserError(f"{override.input_line} is an empty range.")
        values = override.sweep_iterator() if override.is_sweep_override() else [override.value()]
        axes[override.key_or_group] = [getattr(value, "text", value) for value in values]
    return axes


def parse_values(arguments: list[str]) -> dict[str, Any]:
    """One value for each key."""
    axes = parse_axes(arguments)
    if swept := [key for key, values in axes.items() if len(values) != 1]:
        raise UserError(f"{swept[0]} takes one value here.")
    return {key: values[0] for key, values in axes.items()}
