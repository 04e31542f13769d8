"""The option `--power`, from which a build sheet works out an energy."""

import argparse
import math

from rc_rl.errors import UserError


def add_power_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--power",
        action="append",
        default=[],
        metavar="PART=WATTS",
        help="the power of one of your parts, for the build sheet's energy; give it for each",
    )


def given_powers(options: argparse.Namespace) -> dict[str, float]:
    powers: dict[str, float] = {}
    for text in options.power:
        part, _, number = text.rpartition("=")
        try:
            watts = float(number)
        except ValueError:
            watts = math.nan
        if not (part and 0 <= watts < math.inf):
            raise UserError(f"--power {text} must be a part and its watts, such as laser=0.02.")
        if part in powers:
            raise UserError(f"--power gives {part} twice. Give each part a name of its own.")
        powers[part] = watts
    return powers
