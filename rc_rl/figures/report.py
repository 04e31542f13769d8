"""The report of one run, or the comparison of several."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from rc_rl.analysis import comparison, tables
from rc_rl.analysis.build_sheet import build_sheet
from rc_rl.analysis.groups import Group, by_environment, by_task, ranked
from rc_rl.analysis.outside import outside_groups
from rc_rl.analysis.suite import read_references, suite_of
from rc_rl.config.keys import varying_keys
from rc_rl.errors import UserError
from rc_rl.figures import curves, labels, maze, parameters, search
from rc_rl.figures.nodes import add_nodes
from rc_rl.figures.page import Page
from rc_rl.figures.style import Look
from rc_rl.figures.suite import add_suite
from rc_rl.results import Results

MAX_ROWS = 300
MAX_MAPS = 6
MAX_COMPARED = 8
SUFFIXES = {"final_return": "", "mean_return": "-mean", "solved": "-solved"}


def report(
    runs: Sequence[Results],
    folder: Path,
    look: Look,
    powers: Mapping[str, float] | None = None,
    curve_files: Sequence[Path] = (),
    references: Path | None = None,
) -> Path:
    """Write `report.html` and its figures into `folder`. It runs no code that a run names."""
    every = comparison.comparable_groups(runs)
    if not (played := [group for group in every if group.counted.any()]):
        remedy = f"Wait for a checkpoint, or run `{runs[0].run.resume_command}`."
        if all(run.finished for run in runs):
            remedy = "The budget ended before any did, so train again with more steps."
        raise UserError(f"No episode has been saved. {remedy}")
    outside = [group for file in curve_files for group in outside_groups(file, played)]
    scales = read_references(references, played) if references else {}
    keys, played = varying_keys([group.settings for group in every]), played + outside
    page = Page(folder, "rc_rl report: " + ", ".join(comparison.run_labels(runs)[:4]), look)
    for run in runs:
        _warn_of_missing_agents(page, run)
    search.add_search(page, runs[0])
    is_a_suite, drawn = len(by_task(played)) > 1, every + outside
    if is_a_suite:
        suite = suite_of(played, scales)
        add_suite(page, suite, bool(scales))
        if len(by_environment(played)) == len(suite.names):
            drawn = [group for own in suite.methods.values() for group in own.values()]
    _results(page, every + [_with_its_task(each) if is_a_suite else each for each in outside])
    _learning(page, every, drawn)
    if not any(run.is_at_best for run in runs):
        _best_policies(page, every)
    _parameter_maps(page, every)
    for own in by_task(played)[:MAX_ROWS]:
        if len(own) > 1 and (len(runs) > 1 or len(own) <= MAX_COMPARED):
            _comparison(page, own)
    if is_a_suite:
        page.text("Points are compared only with others of the same task.")
    add_nodes(page, runs[0])
    maze.add_best_walk(page, runs[0])
    _build_sheet(page, runs[0], powers or {})
    _provenance(page, runs, every[0], keys)
    return page.save("report.html")


def _with_its_task(group: Group) -> Group:
    return replace(group, label=f"{group.label}, {group.settings['env.id']}")


def _learning(page: Page, ours: Sequence[Group], drawn: Sequence[Group]) -> None:
    page.heading("Learning")
    width = page.look.width
    page.figure(curves.learning_curves(drawn, width), "curves", "Learning curves.")
    if any(group.is_evaluated for group in ours):
        shown = [group for group in drawn if group.is_evaluated or group.is_outside]
        chart = curves.learning_curves(shown, width, greedy=True)
        page.figure(chart, "evaluations", "Greedy returns during training.")
    if judged := [group for group in ours if len(group.solved_at)]:
        caption = "The share of agents that have solved the task."
        page.figure(curves.solved_share(judged, width), "solved", caption)


def _best_policies(page: Page, ours: Sequence[Group]) -> None:
    rows = [tables.best_cells(group) for group in ours[:MAX_ROWS] if group.is_evaluated]
    if rows:
        page.text(
            "An agent's best policy is the one with its highest evaluation. That figure flatters "
            "it, so it has played again, on the same fresh episodes as the last policy."
        )
        page.table(tables.BEST_HEADINGS, rows)


def _warn_of_missing_agents(page: Page, run: Results) -> None:
    if waiting := int((run.status == "unfinished").sum()):
        page.text(
            f"Unfinished: {waiting:,} of the {len(run):,} agents in {run.run.name} have not "
            "finished. A point shows their returns so far only if none of its agents has.",
            warning=True,
        )
    for line in tables.failure_lines(run.seed, run.failure):
        page.text(f"In {run.run.name}: {line}", warning=True)


def _results(page: Page, every: Sequence[Group]) -> None:
    page.heading("Results")
    shown = every if len(every) <= MAX_ROWS else ranked(every)[:MAX_ROWS]
    page.text(
        f"{sum(len(group.agents) for group in every):,} agents at {len(every):,} points"
        + (f", of which the best {len(shown)} are listed. " if len(shown) < len(every) else ". ")
        + "The final return is the trained agent's mean in greedy play, on episodes of its own. A "
        "point with no such play says so, and has that of its last episodes. The IQM is the mean "
        f"of the middle half of the seeds. {tables.FEW_SEEDS} Unsolved and diverged agents count "
        "in every figure; failed ones count in none."
    )
    page.table(tables.HEADINGS, list(map(tables.cells, shown)))
    for line in tables.random_play_lines(every):
        page.text(line, warning=True)


def _parameter_maps(page: Page, every: Sequence[Group]) -> None:
    """With more than two keys, the map of the two with most values, for each choice of the rest.

    Each environment has maps of its own, since its returns have their own scale.
    """
    slices = []
    for own in by_environment(every):
        keys = varying_keys([group.settings for group in own])
        keys.sort(key=lambda key: -len({group.settings.get(key) for group in own}))
        values = (group.settings.get(key) for group in own for key in keys)
        if len(own) < len(every) and not any(map(labels.is_number, values)):
            continue  # the suite's table already sets a few names side by side
        slices += [(keys[:2], members) for members in parameters.slices(keys, own)]
    if slices:
        page.heading("Parameters")
    for number, (keys, members) in enumerate(slices[:MAX_MAPS], 1):
        charts = {"sweep" if len(keys) == 1 else "heatmap": parameters.over}
        if len(keys) > 1 and parameters.suits_lines(keys, members):
            charts["sweep"] = parameters.lines
        for (name, chart), (measure, suffix) in product(charts.items(), SUFFIXES.items()):
            if measure != "solved" or any(len(group.solved_at) for group in members):
                file = (name if number == 1 else f"{name}-{number}") + suffix
                caption = f"{parameters.MEASURES[measure].label} over {' and '.join(keys)}."
                page.figure(chart(keys, members, measure), file, caption)
    if len(slices) > MAX_MAPS:
        page.text(f"These are the first {MAX_MAPS} of {len(slices)} maps.")


def _comparison(page: Page, played: Sequence[Group]) -> None:
    first, *others = played
    page.heading(f"Comparison with {first.label}")
    page.text(
        "Final returns, and the chance that an agent's beats that of one of this point, with "
        "ties counting half. Shared seeds are paired, for Wilcoxon's signed-rank test; otherwise "
        "the test is Mann and Whitney's."
        + (f" These are the first {MAX_ROWS} of {len(others):,}." if len(others) > MAX_ROWS else "")
    )
    page.table(comparison.HEADINGS, [comparison.compare(each, first) for each in others[:MAX_ROWS]])


def _build_sheet(page: Page, run: Results, powers: Mapping[str, float]) -> None:
    try:
        row = run.best_row()
        run.check_saved(row)
        if run.points[run.point[row]].names_code("reservoir." if run.finished else ""):
            raise UserError("It needs the run's own code, which `rc-rl export` runs.")
        entries = build_sheet(run, row, powers)
    except UserError as error:
        page.text(f"There is no build sheet. {error}")
        return
    if entries:
        page.heading("Build sheet")
        page.text(
            f"What a lab would build for the best agent, seed {run.seed[row]} of "
            f"{run.points[run.point[row]].name}. The time leaves out the digital work and the "
            "instruments' latency." + " Give --power for an energy." * (not powers)
        )
        page.table(["quantity", "value"], [[entry.name, entry.text] for entry in entries])


def _provenance(page: Page, runs: Sequence[Results], first: Group, keys: Sequence[str]) -> None:
    page.heading("Settings and provenance")
    shared = [[key, str(first.point.settings[key])] for key in first.settings if key not in keys]
    page.table(
        ["setting", "value"], shared, folded=f"Settings of {first.label}, less the swept ones"
    )
    rows = {
        (run.run.name, ", ".join(f"{name} {value}" for name, value in environment.items()))
        for run in runs
        for index in range(len(run.run.plan.batches))
        for environment in run.run.batch(index).environments()
    }
    page.table(["run", "trained with"], sorted(rows))
