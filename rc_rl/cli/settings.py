"""Settings on the command line: their listing, and key=value arguments outside `train`."""

import json
import textwrap
from typing import Any

from rc_rl.errors import UserError
from rc_rl.sweep.overrides import parse


def settings_help() -> str:
    from rc_rl.pipeline import shipped

    lines: list[str] = []
    listed: set[tuple[object, ...]] = set()
    for section in shipped():
        lines.append(f"\nFor {section.title}:")
        own = {key: (key, each, section.defaults[key]) for key, each in section.declarations.items()}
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
