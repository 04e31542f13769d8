"""The report's figures, each on axes of your own. See docs/figures.md.

Each function takes a run's `Results` or its folder, or for a comparison a list of them, and returns
the axes. With no `ax` it makes a pyplot figure. `where` keeps the points with those settings, as in
`where={"reservoir.kappa": 0.9}`.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes

from rc_rl.analysis.comparison import comparable_groups
from rc_rl.analysis.groups import Group
from rc_rl.config.keys import varying_keys
from rc_rl.errors import UserError
from rc_rl.figures import curves as curve_charts
from rc_rl.figures import maze, parameters
from rc_rl.figures.chart import Chart
from rc_rl.figures.style import save
from rc_rl.results import Results, load

__all__ = ["clocks", "curves", "evaluations", "heat_map", "path", "save", "solved", "sweep"]

Runs = Results | Sequence[Results]
Where = Mapping[str, Any] | None


def curves(results: Runs, ax: Axes | None = None, *, where: Where = None) -> Axes:
    """Learning curves, one for each point."""
    return _on(ax, curve_charts.learning_curves(_groups(results, where), None))


def evaluations(results: Runs, ax: Axes | None = None, *, where: Where = None) -> Axes:
    """Greedy returns during training, one curve for each point."""
    if not (evaluated := [group for group in _groups(results, where) if group.is_evaluated]):
        raise UserError("No agent was evaluated in training. Train with evaluate_every.")
    return _on(ax, curve_charts.learning_curves(evaluated, None, greedy=True))


def solved(results: Runs, ax: Axes | None = None, *, where: Where = None) -> Axes:
    """The share of agents that have solved the task."""
    if not (judged := [group for group in _groups(results, where) if len(group.solved_at)]):
        raise UserError("No agent has a verdict: the task has no criterion, or the run is short.")
    return _on(ax, curve_charts.solved_share(judged, None))


def sweep(
    results: Runs, ax: Axes | None = None, *, measure: str = "final_return", where: Where = None
) -> Axes:
    """`measure` over the one swept key. It is final_return, mean_return or solved."""
    return _over(1, _groups(results, where), None, measure, ax)


def heat_map(
    results: Runs,
    ax: Axes | None = None,
    *,
    x: str | None = None,
    measure: str = "final_return",
    where: Where = None,
) -> Axes:
    """`measure` over the two swept keys, with `x` along the bottom."""
    return _over(2, _groups(results, where), x, measure, ax)


def path(results: Results, ax: Axes | None = None, *, row: int | None = None) -> Axes:
    """One agent's way through the maze; by default the best one's."""
    return _on(ax, maze.path(*_walker(results, row)))


def clocks(results: Results, ax: Axes | None = None, *, row: int | None = None) -> Axes:
    """The clocks λ(t) of one maze agent; by default the best one's."""
    return _on(ax, maze.clocks(*_walker(results, row, clocks=True)))


def _loaded(run: Any) -> Results:
    if not isinstance(run, Results | str | os.PathLike):
        raise UserError(f"A plot takes a run's Results or its folder, and not {run!r:.60}.")
    return run if isinstance(run, Results) else load(run)


def _walker(run: Results, row: int | None, clocks: bool = False) -> tuple[Results, int]:
    results = _loaded(run)
    row = results.best_row() if row is None else row
    settings = results.points[results.point[row]].settings
    if "env.layout" not in settings:
        raise UserError(f"This plot is of a maze, and the run has env.id={settings['env.id']}.")
    if clocks and not settings.get("agent.clocks"):
        raise UserError("This agent has no clocks. Train it with experiment=maze.")
    return results, row


def _over(count: int, every: list[Group], x: str | None, measure: str, ax: Axes | None) -> Axes:
    keys = varying_keys([group.settings for group in every])
    if measure not in parameters.MEASURES:
        raise UserError(
            f"measure={measure} is unknown; choose from {', '.join(parameters.MEASURES)}."
        )
    if len(keys) != count or x not in (None, *keys):
        raise UserError(
            f"This plot is over {'1 swept key' if count == 1 else '2 swept keys'}, and the points "
            f"differ in {', '.join(keys) or 'none'}. Fix any others with where={{KEY: VALUE}}."
        )
    return _on(ax, parameters.over(sorted(keys, key=lambda key: key != x), every, measure))


def _groups(results: Runs, where: Where) -> list[Group]:
    runs = [results] if isinstance(results, Results | str | os.PathLike) else results
    every = comparable_groups(list(map(_loaded, runs)))
    for key, value in (where or {}).items():
        there = dict.fromkeys(group.point.settings.get(key) for group in every)
        if not (every := [group for group in every if group.point.settings.get(key) == value]):
            raise UserError(f"No point has {key}={value}; there is {', '.join(map(str, there))}.")
    if len(runs) > 1 and len(tasks := {group.settings["env.id"] for group in every}) > 1:
        raise UserError(
            f"Returns on {' and '.join(sorted(tasks))} cannot share axes. Plot each apart."
        )
    return every


def _on(ax: Axes | None, chart: Chart) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # which chooses a backend, so only when it is needed

        _, ax = pyplot.subplots(layout="constrained")
    return chart.on(ax)
