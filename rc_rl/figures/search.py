"""A search's trials, and its best point on fresh seeds."""

import textwrap
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rc_rl.analysis import tables
from rc_rl.analysis.groups import Group, groups
from rc_rl.figures import curves, labels, maps, style
from rc_rl.figures.chart import Chart, Panel
from rc_rl.figures.page import Page
from rc_rl.results import Results

LABEL_LETTERS = 21  # that fit under half a column


def add_search(page: Page, results: Results) -> None:
    if not results.run.plan.search:
        return
    every = groups(results)
    page.heading("The search")
    for line in tables.search_lines(results, every):
        page.text(line)
    if tried := [group for group in every if group.complete.all()]:
        page.figure(trials(tried, results.swept), "search", "Each trial, over each searched key.")
    if retrained := results.retrained():
        chart = curves.learning_curves(groups(retrained), page.look.width)
        page.figure(chart, "best", "The best point, on fresh seeds.")


def trials(every: Sequence[Group], keys: Sequence[str]) -> Chart:
    panels = [Panel(partial(_trials, every, key), key) for key in keys]
    note = f"Each dot is the mean of {labels.seeds_text([len(each.agents) for each in every])}"
    note += "; star: the best" if any(group.is_best for group in every) else ""
    columns = 2 if len(keys) > 2 else None
    return Chart(panels, labels.title(every), note, aspect=0.8 if columns else 0.5, columns=columns)


def _trials(every: Sequence[Group], key: str, axes: Axes) -> pd.DataFrame:
    values = [group.point.settings.get(key) for group in every]
    scores = np.array([group.objective for group in every])
    best = np.array([group.is_best for group in every])
    x = maps.places(key, values, axes)
    axes.set_xlabel(textwrap.fill(axes.get_xlabel(), LABEL_LETTERS, break_long_words=False))
    axes.plot(x[~best], scores[~best], "o", color=style.PALETTE[0], markersize=2.5)
    axes.plot(x[best], scores[best], "*", color=style.PALETTE[1], markersize=8)
    axes.margins(0.1)  # room for the star
    axes.set_ylabel("Mean return")
    shown = pd.Series(values, dtype=object)
    return pd.DataFrame({"key": key, "value": shown, "mean_return": scores, "best": best})
