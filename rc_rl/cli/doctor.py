"""`rc-rl doctor`."""

import argparse

from rc_rl.cli.settings import parse_values
from rc_rl.config import RunSettings
from rc_rl.errors import UserError


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "rc-rl doctor",
        description="Check this machine's fast path, and print a block to paste into a bug report. "
        "The exit status is 0 if every check passes.",
    )
    parser.add_argument("settings", nargs="*", metavar="key=value", help="device, backend")
    settings = parse_values(parser.parse_args(arguments).settings)
    if others := [key for key in settings if key not in ("device", "backend")]:
        raise UserError(f"{others[0]} does not apply to doctor; it takes device and backend.")
    config = RunSettings.read(settings)

    from rc_rl.doctor import examine

    failed = []
    for name, finding, passed in examine(config.device, config.backend):
        print(f"{name:<28}{finding}", flush=True)
        if not passed:
            failed.append(name)
    if failed:
        raise UserError(f"These checks failed: {', '.join(failed)}.")
    print("Every check passed.")
