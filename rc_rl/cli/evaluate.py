"""`rc-rl evaluate`."""

import argparse
import json
import os
from pathlib import Path

from rc_rl.cli.folders import output_folder
from rc_rl.cli.settings import parse_values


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
        help="episodes=100, or drifted hardware: reservoir.phi=-0.7",
    )
    parser.add_argument("--out", type=Path, help="default: FOLDER/evaluation")
    options = parser.parse_intermixed_args(arguments)
    changes = parse_values(options.changes)
    out = output_folder(options.out, options.folder / "evaluation")

    for name in "SDL_VIDEODRIVER", "SDL_AUDIODRIVER":
        os.environ.setdefault(name, "dummy")  # pygame draws into memory, and needs no display

    from rc_rl.analysis.episode import save_film
    from rc_rl.analysis.evaluate import evaluate
    from rc_rl.results import load
    from rc_rl.files import write_text

    results = load(options.folder)
    evaluation = evaluate(results, changes)
    evaluation.write_csv(out / "evaluation.csv")
    write_text(out / "changes.json", json.dumps(changes) + "\n")
    print(f"\n{evaluation.table()}\n")
    excuse = save_film(results, evaluation.best_row, changes, out / "episode.gif")
    film = f"episode.gif of seed {results.seed[evaluation.best_row]}, the best"
    print(f"Files: {out}  (evaluation.csv; {f'no film: {excuse}' if excuse else film})")
