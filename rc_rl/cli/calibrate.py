"""`rc-rl calibrate`."""

import argparse
from pathlib import Path
from typing import Any

from rc_rl.cli.looks import add_look_options, chosen_look
from rc_rl.cli.settings import parse_values
from rc_rl.errors import UserError
from rc_rl.folders import dated, output_folder


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "rc-rl calibrate",
        description="Fit a simulated loop to a bench's recording or a scope's raw trace, and write "
        "it as the preset `twin`.",
    )
    parser.add_argument(
        "recording",
        type=Path,
        help="a run on a bench, a folder of its recordings or an .npz file; "
        "or with --levels, a trace",
    )
    parser.add_argument(
        "known",
        nargs="*",
        metavar="key=value",
        help="what you know, which is not fitted: reservoir.theta=5e-8. With experiment=lab, "
        "the twin has that preset's other settings.",
    )
    parser.add_argument(
        "--levels", type=Path, help="those played for a trace: a row for each period"
    )
    parser.add_argument("--column", help="the trace's, by heading or by number from 1")
    parser.add_argument("--samples-per-node", type=float, help="default: found from the trace")
    parser.add_argument("--point", type=int, help="of a sweep over benches, counted from 0")
    parser.add_argument("--out", type=Path, help="default: RUN/calibration, or a new folder")
    add_look_options(parser)
    options = parser.parse_intermixed_args(arguments)
    look = chosen_look(options)
    source, known = options.recording, parse_values(options.known)
    is_a_run = (source / "run.json").exists()
    out = output_folder(options.out, source / "calibration" if is_a_run else dated("calibration"))

    from rc_rl.calibrate.twin import calibrate
    from rc_rl.sweep.presets import settings_of_preset, write_preset

    preset = known.pop("experiment", None)
    measured, settings = (_trace if options.levels else _recordings)(options, known)
    settings = settings_of_preset(preset) if preset else settings
    twin, printed = calibrate(measured, settings, known, out, look)
    others = {key: value for key, value in settings.items() if not key.startswith("reservoir.")}
    command = write_preset(out, "twin", others | twin, "The simulated twin of a bench.")
    files = "report.html, calibration.csv" + ", alignment.json" * bool(options.levels)
    print(f"\n{printed}\n\nFiles: {out}  ({files})\nTrain: {command}")


def _recordings(options: argparse.Namespace, known: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return what was measured, and the settings with which."""
    from rc_rl.calibrate.stretches import recordings_of
    from rc_rl.calibrate.twin import of_recordings
    from rc_rl.results import RunFolder
    from rc_rl.sweep.presets import lasting_settings

    source, settings = options.recording, {}
    if (
        options.column
        or options.samples_per_node
        or (source.is_file() and source.suffix.lower() != ".npz")
    ):
        raise UserError(f"For {source} as a raw trace, give what was played as --levels FILE.")
    files = [source] if source.is_file() else sorted(source.glob("*.npz"))
    if (source / "run.json").exists():
        point, files = recordings_of(run := RunFolder.open(source), options.point)
        settings = lasting_settings(run, point)
    elif options.point is not None:
        raise UserError(f"--point applies only to a run, and {source} has no run.json.")
    if not files:
        raise UserError(f"{source} holds no recording. Give a run with reservoir.kind=bench.")
    return of_recordings(files), settings


def _trace(options: argparse.Namespace, known: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    from rc_rl.calibrate.capture import read_levels, read_trace
    from rc_rl.calibrate.latency import MOST_PER_NODE
    from rc_rl.calibrate.twin import of_a_trace
    from rc_rl.reservoirs.base import NodeSettings

    if (rate := options.samples_per_node) is not None and not 1 <= rate <= MOST_PER_NODE:
        raise UserError(f"--samples-per-node {rate:g} is out of range; use 1 to {MOST_PER_NODE}.")
    nodes = NodeSettings.read(known, "reservoir.").nodes if "reservoir.nodes" in known else None
    levels = read_levels(options.levels, nodes)
    return of_a_trace(levels, read_trace(options.recording, options.column), rate), {}
