"""The table of a run's points, and its form in a terminal."""

import math
import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rc_rl.analysis.groups import Group, groups, ranked
from rc_rl.analysis.statistics import MIN_SEEDS, iqm_estimate, median_text, solved_text
from rc_rl.results import Results

HEADINGS = [
    "point",
    "solved [95%]",
    "median solved_at",
    "final return, IQM [95%]",
    "range",
    "random play",
    "",
]
BEST_HEADINGS = ["point", "last policy, IQM [95%]", "best policy", "its median step"]
NEAR_RANDOM = "near random"
MAX_ROWS = 40
MAX_FAILURES = 5
FEW_SEEDS = f"An interval for the IQM needs {MIN_SEEDS} seeds or more."


def digits_for(values: np.ndarray) -> int:
    """Decimals: one for large returns, and enough to show two figures of small ones."""
    largest = np.abs(values).max(initial=0, where=np.isfinite(values)) or 1
    return 1 if largest > 10 else max(2, 1 - math.floor(math.log10(largest)))


def cells(group: Group) -> list[str]:
    """Its row under `HEADINGS`."""
    point, finals, notes = group.point, group.of_counted("final_return"), group.others
    if group.is_outside:
        notes.append("the end of its curves")
    elif group.counted.any() and not group.complete.any():
        notes.append("returns so far")
    elif not group.has_final_play:
        notes.append("returns of training")
    if not (group.judged or group.is_outside):
        needed = point.criterion and f"solving takes {point.criterion.window} episodes"
        notes.append(needed or "no criterion")
    if group.near_random:
        notes.append(NEAR_RANDOM)
    if group.is_best:
        notes.append("★ best of the search")
    digits, median, chance = digits_for(finals), median_text(group.solved_at), group.random_play[0]
    return [
        group.label,
        solved_text(group.solved_at),
        f"step {median}" if point.steps and median != "–" else median,
        group.final.text(digits),
        f"{finals.min():.{digits}f} to {finals.max():.{digits}f}" if len(finals) > 1 else "",
        "–" if np.isnan(chance) else f"{chance:.{max(digits, digits_for(np.array(chance)))}f}",
        ", ".join(notes),
    ]


def best_cells(group: Group) -> list[str]:
    """Return its row under `BEST_HEADINGS`."""
    digits, best = digits_for(group.of_counted("final_return")), group.of_counted("best_return")
    step = f"{np.median(group.of_counted('best_step')):,.0f}"
    return [group.label, group.final.text(digits), iqm_estimate(best).text(digits), step]


def random_play_lines(every: Sequence[Group]) -> list[str]:
    """What to try, if some points are not clearly above random play."""
    if not (poor := [group for group in every if group.near_random and not group.is_outside]):
        return []
    presets = {group.point.settings["experiment"] for group in poor}
    advice = "Try experiment=general, which needs no tuning."
    if presets == {"general"}:
        advice = (
            "Try more steps, or experiment=long_memory if the task asks what was seen long ago."
        )
    which = "This run is" if len(every) == 1 else f"{len(poor):,} of {len(every):,} points are"
    return [f"{which} not clearly above random play. {advice}"]


def search_lines(results: Results, every: Sequence[Group]) -> list[str]:
    """The best point, its honest score, and its preset."""
    folder = shlex.quote(results.run.name)
    if not (best := next((group for group in every if group.is_best), None)):
        return [f"The search is unfinished. Continue it with `{results.run.resume_command}`."]
    lines = [f"Best point: {best.label}", f"In the search, which flatters it: {_scores(best)}"]
    if (retrained := results.retrained()) and retrained.finished:
        lines.append(f"On fresh seeds: {_scores(groups(retrained)[0])}")
    return [*lines, f"Its preset: rc-rl train --config-dir {folder} experiment=best"]


def _scores(group: Group) -> str:
    digits, seeds = digits_for(group.of_counted("final_return")), group.agents["seed"]
    return (
        f"mean return {group.objective:.{digits}f}, final return {group.final.text(digits)} "
        f"(seeds {seeds.min()} to {seeds.max()})"
    )


def filled_columns(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """Return the headings and then the rows, without the columns that have nothing in them."""
    columns = zip(headings, *rows, strict=True)
    return list(
        zip(*(each for each in columns if not rows or {*each[1:]} - {"", "–"}), strict=True)
    )


def text_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    headings, *rows = filled_columns(headings, rows)
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = ["   ".join(map(str.ljust, cells, widths)).rstrip() for cells in (headings, *rows)]
    return "\n".join([lines[0], "─" * max(map(len, lines)), *lines[1:]])


def failure_lines(seeds: np.ndarray, causes: np.ndarray) -> list[str]:
    """The first few distinct causes, each with the first seed that met it."""
    failed = np.flatnonzero(causes != "")
    first = {causes[row]: seeds[row] for row in failed[::-1]}
    shown = list(dict.fromkeys(causes[failed]))[:MAX_FAILURES]
    lines = [f"Seed {first[cause]} failed: {cause}" for cause in shown]
    if len(failed) > len(lines):
        lines.append(f"{len(failed):,} agents failed in all.")
    return lines


def closing_table(results: Results) -> str:
    every = groups(results)
    shown = every if len(every) <= MAX_ROWS else ranked(every)[:MAX_ROWS]
    lines = ["", text_table(HEADINGS, list(map(cells, shown)))]
    if any(1 < group.counted.sum() < MIN_SEEDS for group in shown):
        lines.append(FEW_SEEDS)
    if evaluated := [group for group in shown if group.is_evaluated and group.complete.any()]:
        lines += ["", text_table(BEST_HEADINGS, list(map(best_cells, evaluated)))]
    if len(shown) < len(every):
        lines.append(
            f"These are the best {len(shown)} of {len(every):,} points; summary.csv has all."
        )
        if diverged := int((results.status == "diverged").sum()):
            lines.append(f"{diverged:,} agents diverged.")
    lines += random_play_lines(every) + failure_lines(results.seed, results.failure)
    folder = Path(results.run.name)
    lines += [
        "",
        f"Files:  {folder}  (summary.csv, results.npz, rewards.png)",
        f"Curves: tensorboard --logdir {shlex.quote(str(folder / 'tensorboard'))}",
    ]
    return "\n".join(lines)
