"""The options of every command that draws figures."""

import argparse
from typing import TYPE_CHECKING

from rc_rl.errors import UserError

if TYPE_CHECKING:
    from rc_rl.figures.style import Look

COLUMNS = {"single": 85.0, "double": 175.0}  # mm
WIDTHS = (50, 400)
FORMATS = ("pdf", "svg", "eps", "png", "tiff")


def add_look_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--width", default="single", help="single (85 mm; the default), double (175 mm), or mm"
    )
    parser.add_argument(
        "--formats", default="pdf,png", help=f"some of {','.join(FORMATS)}; default: pdf,png"
    )
    parser.add_argument("--no-titles", action="store_true", help="for figures that get a caption")


def chosen_look(options: argparse.Namespace) -> "Look":
    try:
        width = COLUMNS.get(options.width.lower()) or float(options.width.removesuffix("mm"))
    except ValueError:
        width = 0
    if not WIDTHS[0] <= width <= WIDTHS[1]:
        raise UserError(
            f"--width {options.width} must be single, double, or {WIDTHS[0]} to {WIDTHS[1]} (mm)."
        )
    formats = list(dict.fromkeys(options.formats.lower().replace(",", " ").split()))
    if not formats or set(formats) - set(FORMATS):
        raise UserError(f"--formats {options.formats} must be some of {','.join(FORMATS)}.")

    from rc_rl.figures.style import Look

    return Look(width, formats, not options.no_titles)
