"""Settings on the command line: their listing, and key=value arguments outside `train`."""

import json
import math
import textwrap
from typing import Any

from rc_rl.config.keys import freeze
from rc_rl.errors import UserError
from rc_rl.sweep.overrides import count, parse, texts_of


def settings_help() -> str:
    from rc_rl.catalogue import shipped

    lines: list[str] = []
    listed: set[tuple[object, ...]] = set()
    for section in shipped():
        lines.append(f"\nFor {section.title}:")
        own = {
            key: (key, each, section.defaults[key]) for key, each in section.declarations.items()
        }
        if repeated := [key.partition(".")[2] for key in own if own[key] in listed]:
            text = f"As above: {', '.join(repeated)}."
            lines.append(textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="  "))
        for key, declared in section.declarations.items():
            if own[key] in listed:
                continue
            listed.add(own[key])
            value = section.defaults[key]
            shown = f"{value:.6g}" if isinstance(value, float) else json.dumps(value).strip('"')
            text = declared.help + (f" ({declared.range_text})" if declared.range_text else "")
            head = f"{'*' if declared.shape else ' '} {key}={shown}"
            lines.append(
                textwrap.fill(text, 100, initial_indent=f"{head:<35} ", subsequent_indent=" " * 36)
            )
    return "\n".join(lines)


def parse_values(arguments: list[str]) -> dict[str, Any]:
    """One value for each key, in Hydra's grammar."""
    overrides = parse(arguments)
    if swept := [each.key_or_group for each in overrides if each.is_sweep_override()]:
        raise UserError(f"{swept[0]} takes one value here.")
    return {each.key_or_group: each.value() for each in overrides}


def parse_lists(arguments: list[str], most: int) -> dict[str, list[Any]]:
    """The distinct values of each key, which may have `most` combinations."""
    overrides = parse(arguments)
    if not 0 < (size := math.prod(map(count, overrides))) <= most:
        raise UserError(f"The lists make {size:,} combinations; give 1 to {most:,}.")
    return {
        each.key_or_group: list({freeze(parse([text])[0].value()): 0 for text in texts_of(each)})
        for each in overrides
    }
