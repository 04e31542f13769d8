"""`rc-rl evaluate`."""

import argparse
import itertools
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rc_rl.cli.looks import add_look_options, chosen_look
from rc_rl.cli.settings import parse_lists
from rc_rl.cli.stored_runs import add_playing_options, opened
from rc_rl.folders import output_folder

if TYPE_CHECKING:
    from rc_rl.figures.style import Look
    from rc_rl.results import Results

MAX_CHOICES = 1000


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "rc-rl evaluate",
        description="Play each trained agent greedily, on fresh episodes of the task's own "
        "environment.",
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "changes",
        nargs="*",
        metavar="key=value",
        help="episodes=100, or other hardware; a list draws a curve: reservoir.phi=-0.9,-0.8,-0.7",
    )
    parser.add_argument("--out", type=Path, help="default: FOLDER/evaluation")
    add_playing_options(parser)
    add_look_options(parser)
    options = parser.parse_intermixed_args(arguments)
    look = chosen_look(options)
    lists = parse_lists(options.changes, MAX_CHOICES)
    out = output_folder(options.out, options.folder / "evaluation")

    for name in "SDL_VIDEODRIVER", "SDL_AUDIODRIVER":
        os.environ.setdefault(name, "dummy")  # pygame draws into memory, and needs no display

    with opened(options) as results:
        _play_and_write(results, lists, out, look)


def _play_and_write(results: "Results", lists: dict[str, Any], out: Path, look: "Look") -> None:
    from rc_rl.analysis.episode import save_film
    from rc_rl.analysis.evaluate import evaluate_each
    from rc_rl.analysis.evaluation_tables import evaluation_table, write_evaluations
    from rc_rl.figures.page import save_chart
    from rc_rl.figures.tolerance import tolerance_curves
    from rc_rl.files import write_text

    listed = [key for key in lists if len(lists[key]) > 1]
    choices = [dict(zip(lists, each, strict=True)) for each in itertools.product(*lists.values())]
    plays = evaluate_each(results, choices)
    write_evaluations(plays, listed, out / "evaluation.csv")
    changes = {key: values if key in listed else values[0] for key, values in lists.items()}
    write_text(out / "changes.json", json.dumps(changes) + "\n")
    print(f"\n{evaluation_table(plays, listed)}\n")
    if listed:
        save_chart(tolerance_curves(plays, listed, look.width), out / "tolerance", look)
        picture = f"tolerance.{look.formats[0]}"
    elif excuse := save_film(results, plays[0].best_row, changes, out / "episode.gif"):
        picture = f"no film: {excuse}"
    else:
        picture = f"episode.gif of seed {results.seed[plays[0].best_row]}, the best"
    print(f"Files: {out}  (evaluation.csv; {picture})")
