"""`rc-rl calibrate`."""

import argparse
from pathlib import Path
from typing import Any

from rc_rl.cli.folders import dated, output_folder
from rc_rl.cli.looks import add_look_options, chosen_look
from rc_rl.cli.settings import parse_values
from rc_rl.errors import UserError


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "rc-rl calibrate",
        description="Fit a simulated loop to a bench's recording, and write it as the preset "
        "`twin`.",
    )
    parser.add_argument(
        "recording", type=Path, help="a run on a bench, a folder of its recordings, or an .npz file"
    )
    parser.add_argument(
        "known",
        nargs="*",
        metavar="key=value",
        help="what you know, which is not fitted: reservoir.theta=5e-8",
    )
    parser.add_argument("--point", type=int, help="of a sweep over benches, counted from 0")
    parser.add_argument("--out", type=Path, help="default: RUN/calibration, or a new folder")
    add_look_options(parser)
    options = parser.parse_intermixed_args(arguments)
    look = chosen_look(options)
    source, known = options.recording, parse_values(options.known)
    is_a_run = (source / "run.json").exists()
    out = output_folder(options.out, source / "calibration" if is_a_run else dated("calibration"))

    from rc_rl.calibrate.stretches import recordings_of
    from rc_rl.calibrate.twin import calibrate
    from rc_rl.results import RunFolder
    from rc_rl.sweep.presets import lasting_settings, write_preset

    settings: dict[str, Any] = {}
    files = [source] if source.is_file() else sorted(source.glob("*.npz"))
    if is_a_run:
        point, files = recordings_of(run := RunFolder.open(source), options.point)
        settings = lasting_settings(run, point)
    elif options.point is not None:
        raise UserError(f"--point applies only to a run, and {source} has no run.json.")
    if not files:
        raise UserError(f"{source} holds no recording. Give a run with reservoir.kind=bench.")
    twin, printed = calibrate(files, settings, known, out, look)
    others = {key: value for key, value in settings.items() if not key.startswith("reservoir.")}
    command = write_preset(out, "twin", others | twin, "The simulated twin of a bench.")
    print(f"\n{printed}\n\nFiles: {out}  (report.html, calibration.csv)\nTrain: {command}")
