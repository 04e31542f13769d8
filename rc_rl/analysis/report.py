"""The report of one run, or the comparison of several."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rc_rl.analysis import curves, maps, maze_figures
from rc_rl.analysis.groups import HEADINGS, Group, groups, pooled, ranked
from rc_rl.analysis.page import Page
from rc_rl.analysis.statistics import chance_of_improvement, iqm_estimate, share_estimate
from rc_rl.config import flatten, varying_keys
from rc_rl.config.schema import ACTOR_CRITICS
from rc_rl.errors import UserError
from rc_rl.results import Results

MAX_ROWS = 300
MAX_MAPS = 6
FINAL, MEAN = "Final return, IQM", "Return over all episodes, IQM"
BOOKKEEPING = ("seed", "num_seeds", "device", "backend", "memory_gb", "checkpoint_seconds")


def report(runs: Sequence[Results], folder: Path) -> Path:
    """Write `report.html` and its figures into `folder`."""
    every = _comparable_groups(runs)
    differing = varying_keys([group.point.config for group in every])
    keys = [key for key in differing if key not in BOOKKEEPING]
    page = Page(folder, "rc_rl report: " + ", ".join(run.folder.resolve().name for run in runs[:4]))
    for run in runs:
        if not run.finished:
            waiting = np.isin(run.status, ["unfinished", "failed"]).sum()
            page.text(
                f"Unfinished: {waiting:,} of the {len(run):,} agents in {run.folder} have not "
                "finished. Every figure shows what they have played so far.",
                warning=True,
            )

    page.heading("Results")
    shown = every if len(every) <= MAX_ROWS else [every[n] for n in ranked(every)[:MAX_ROWS]]
    page.text(
        f"{sum(map(len, runs)):,} agents at {len(every):,} points"
        + (f", of which the best {len(shown)} are listed. " if len(shown) < len(every) else ". ")
        + "The final return is an agent's mean over its last 50 episodes. Intervals are Wilson's "
        "for shares and bootstrapped for the interquartile mean (IQM). Unsolved and diverged "
        "agents count in every figure."
    )
    page.table(HEADINGS, [group.cells() for group in shown])

    page.heading("Learning")
    page.figure(curves.learning_curves(every), "curves", "Learning curves.")
    judged = all(group.point.criterion for group in every)
    if judged:
        page.figure(
            curves.solved_share(every), "solved", "The share of agents that have solved the task."
        )
    _parameter_maps(page, every, keys, judged)
    if len(runs) > 1 and len(every) > 1:
        _comparison(page, every)
    _maze(page, runs[0])
    _provenance(page, runs, every[0], keys)
    return page.save("report.html")


def _comparable_groups(runs: Sequence[Results]) -> list[Group]:
    """A group for each point. Runs of the same point with different seeds are pooled."""
    if len({run.run.plan.id for run in runs}) < len(runs):
        raise UserError("The same run is given twice. Give each folder once.")
    tasks = [{(p.config.env.id, p.config.env.max_steps) for p in run.points} for run in runs]
    if len(every_task := set().union(*tasks)) > 1 and len(runs) > 1:
        names = sorted(name + (f" ({limit} steps)" if limit else "") for name, limit in every_task)
        raise UserError(
            f"Returns on {' and '.join(names)} cannot be compared. Report each task apart."
        )
    if not any(run.played.any() for run in runs):
        raise UserError(
            "No episode is saved yet. Wait for a checkpoint, or run `rc-rl resume "
            f"{runs[0].folder}`."
        )
    if len(runs) == 1:
        return groups(runs[0])

    pools: dict[str, list[Group]] = {}
    for number, run in enumerate(runs):
        for group in groups(run):
            name = run.folder.resolve().name
            group = replace(group, label=f"{name}: {group.label}" if run.swept else name)
            point = str([_settings(group), run.run.plan.inputs])
            repeats = any(np.isin(group.seeds, other.seeds).any() for other in pools.get(point, []))
            pools.setdefault(f"{point}{number}" if repeats else point, []).append(group)
    return [pooled(each) for each in pools.values()]


def _settings(group: Group) -> dict[str, Any]:
    return {
        key: value for key, value in flatten(group.point.config).items() if key not in BOOKKEEPING
    }


def _parameter_maps(page: Page, every: Sequence[Group], keys: Sequence[str], judged: bool) -> None:
    """With more than two keys, the map of the two with most values, for each choice of the rest."""
    settings = [_settings(group) for group in every]
    keys = sorted(keys, key=lambda key: -len({each[key] for each in settings}))
    slices: dict[str, dict[tuple[Any, ...], Group]] = {}
    for group, each in zip(every, settings, strict=True):
        where = ", ".join(f"{key}={each[key]}" for key in keys[2:])
        slices.setdefault(where, {}).setdefault(tuple(each[key] for key in keys[:2]), group)
    slices = {where: cells for where, cells in slices.items() if len(cells) > 1}
    if slices:
        page.heading("Parameters")
    for number, (where, cells) in enumerate(list(slices.items())[:MAX_MAPS]):
        members = list(cells.values())
        if len(keys) == 1:
            lines = {
                FINAL: [group.final for group in members],
                MEAN: [iqm_estimate(g.mean_return[g.started]) for g in members],
            }
            if judged:
                lines["Solved (%)"] = [
                    share_estimate(group.solved, len(group.seeds)) for group in members
                ]
            figure = maps.line_plot(keys[0], [value for (value,) in cells], lines)
            page.figure(figure, "sweep", f"Results over {keys[0]}, with 95% intervals.")
        else:
            measures = {
                FINAL: [group.score for group in members],
                MEAN: [group.typical(group.mean_return) for group in members],
            }
            if judged:
                measures["Solved (%)"] = [
                    100 * group.solved / len(group.seeds) for group in members
                ]
            caption = f"Results over {keys[0]} and {keys[1]}" + (f", at {where}." if where else ".")
            page.figure(
                maps.heat_map(keys, list(cells), measures),
                "heatmap" + f"-{number + 1}" * bool(number),
                caption,
            )
    if len(slices) > MAX_MAPS:
        page.text(f"These are the first {MAX_MAPS} of {len(slices)} maps.")


def _comparison(page: Page, every: Sequence[Group]) -> None:
    first, *others = [group for group in every if group.started.any()][: MAX_ROWS + 1]
    page.heading(f"Comparison with {first.label}")
    page.text(
        "The chance that an agent's final return beats that of one from the first run, ties "
        "counting half, with the Mann–Whitney test."
    )
    rows = []
    for group in others:
        chance, p_value = chance_of_improvement(
            *(g.final_return[g.started] for g in (group, first))
        )
        rows.append(
            [group.label, f"{group.score - first.score:+.3g}", f"{chance:.2f}", f"{p_value:.2g}"]
        )
    page.table(["point", "difference in IQM", "chance of improvement", "p"], rows)


def _maze(page: Page, run: Results) -> None:
    walkers = np.isin(run["agent.learner"], ACTOR_CRITICS) & np.isin(
        run.status, ["solved", "unsolved"]
    )
    if not walkers.any():
        return
    row = run.best_row(walkers)
    agent = f"seed {run.seed[row]} of {run.points[run.point[row]].name}, the best agent"
    page.heading("In the maze")
    page.figure(maze_figures.path(run, row), "path", f"The greedy path of {agent}.")
    if run.points[run.point[row]].config.agent.clocks:
        page.figure(maze_figures.clocks(run, row), "clocks", f"The clocks λ(t) of {agent}.")


def _provenance(page: Page, runs: Sequence[Results], first: Group, keys: Sequence[str]) -> None:
    page.heading("Settings and provenance")
    config = first.point.config
    shared = [
        [k, str(v)]
        for k, v in _settings(first).items()
        if k not in keys and not config.unmet_need(k)
    ]
    page.table(
        ["setting", "value"], shared, folded=f"Settings of {first.label}, less the swept ones"
    )
    rows = {
        (str(run.folder), ", ".join(f"{name} {value}" for name, value in environment.items()))
        for run in runs
        for index in range(len(run.run.plan.batches))
        for environment in run.run.batch(index).environments()
    }
    page.table(["run", "trained with"], sorted(rows))
