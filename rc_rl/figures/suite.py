"""The part of a report that sums methods up over several tasks."""

import textwrap
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rc_rl.analysis.suite import AGGREGATES, Suite, bootstrap, profile
from rc_rl.analysis.tables import digits_for
from rc_rl.figures import labels, multiples, style
from rc_rl.figures.chart import Chart, Panel
from rc_rl.figures.page import Page
from rc_rl.results.text import write_csv

MAX_DRAWN, MAX_LISTED, THRESHOLDS = 8, 40, 101
LOWEST = -1  # that a profile's axis reaches


def add_suite(page: Page, suite: Suite, has_references: bool) -> None:
    page.heading("Over all tasks")
    usual = "0 is random play, and 1 is the best IQM on that task in this report"
    usual += ", unless --references gives a scale" * has_references
    page.text(
        f"Each final return becomes a score. {usual}. The intervals are rliable's: each task's "
        "seeds are drawn anew. They are too narrow if there are few seeds."
    )
    complete = suite.complete
    if unscaled := [name for task, name in suite.names.items() if task not in suite.scales]:
        text = f"Left out, since nothing is clearly above random play there: {', '.join(unscaled)}."
        page.text(f"{text} Give --references to count such a task.", warning=True)
    if suite.scales and (lacking := [name for name in suite.methods if name not in complete]):
        page.text(f"Left out, since they lack a task: {'; '.join(lacking[:MAX_LISTED])}.", True)
    if complete:
        _add_aggregates(page, suite, complete)
    _add_tasks(
        page, suite, (complete + [n for n in suite.methods if n not in complete])[:MAX_DRAWN]
    )


def _add_aggregates(page: Page, suite: Suite, names: Sequence[str]) -> None:
    drawn = [name for name in suite.methods if name in names[:MAX_DRAWN]]
    page.figure(chart(suite, drawn), "suite", "The IQM of the scores, and their distribution.")
    found = {
        name: {kind: bootstrap(of, suite.scores(name)) for kind, of in AGGREGATES.items()}
        for name in names[:MAX_LISTED]
    }
    rows = [[name, *(each.text(2) for each in own.values())] for name, own in found.items()]
    page.table(["method", *(f"{kind} [95%]" for kind in AGGREGATES)], rows)
    aggregates = [(name, kind, *each) for name, own in found.items() for kind, each in own.items()]
    _write(page, "aggregates", ["method", "aggregate", "value", "low", "high"], aggregates)
    scores = [
        (name, suite.names[task], *agent)
        for name in names
        for task, own in zip(suite.scales, suite.scores(name), strict=True)
        for agent in zip(
            *map(suite.methods[name][task].of_counted, ("seed", "final_return")), own, strict=True
        )
    ]
    _write(page, "scores", ["method", "task", "seed", "return", "score"], scores)


def _write(page: Page, name: str, headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    write_csv(page.folder / f"suite-{name}.csv", dict(pd.DataFrame(rows, columns=headings).items()))


def _add_tasks(page: Page, suite: Suite, names: Sequence[str]) -> None:
    rows = []
    for task, title in suite.names.items():
        groups = [suite.methods[name].get(task) for name in names]
        digits = digits_for(np.array([group.score for group in groups if group]))
        ends = [f"{end:.{digits}f}" for end in suite.scales.get(task, ())] or ["–", "–"]
        rows.append([title, *ends, *(g.final.text(digits) if g else "–" for g in groups)])
    page.table(["final return, IQM [95%]", "score 0", "score 1", *names], rows)


def chart(suite: Suite, names: Sequence[str]) -> Chart:
    texts = {name: labels.of_group(next(iter(suite.methods[name].values()))) for name in names}
    every = np.concatenate([own for name in names for own in suite.scores(name)])
    thresholds = np.linspace(np.clip(every.min(), LOWEST, 0), max(every.max(), 1), THRESHOLDS)
    curves = [
        multiples.Curve(partial(_profile, suite.scores(name), thresholds), texts[name], name, {})
        for name in names
    ]

    def finish(axes: Axes) -> None:
        axes.set(xlabel="Normalised score τ", ylabel="Share of agents above τ", ylim=(-0.03, 1.03))

    sizes = [len(own) for name in names for own in suite.scores(name)]
    note = f"{len(suite.scales)} tasks, {labels.seeds_text(sizes)} each"
    note += ", 95% interval" if min(sizes) > 1 else ""
    profiles = Panel(multiples.overlaid(curves, finish).draw, "profile")
    return Chart([profiles, Panel(partial(_iqms, suite, texts), "iqm")], note=note, aspect=0.55)


def _profile(scores: Any, thresholds: np.ndarray, axes: Axes, **line: Any) -> pd.DataFrame:
    estimate = profile(scores, thresholds)
    style.band(axes, thresholds, estimate, line.pop("color"), **line)
    columns = dict(zip(("value", "low", "high"), estimate, strict=True))
    return pd.DataFrame({"measure": "profile", "threshold": thresholds, **columns})


def _iqms(suite: Suite, texts: dict[str, str], axes: Axes) -> pd.DataFrame:
    found = np.array([bootstrap(AGGREGATES["IQM"], suite.scores(name)) for name in texts], float)
    (value, low, high), places = found.T, np.arange(len(texts))
    axes.use_sticky_edges = False
    axes.barh(places, high - low, 0.6, low, color=style.colours(len(texts)), alpha=0.6)
    axes.vlines(value, places - 0.3, places + 0.3, "black", linewidth=1)
    axes.set_yticks(
        places, [textwrap.fill(text, 22, break_long_words=False) for text in texts.values()]
    )
    axes.set(xlabel="IQM of the normalised score", ylim=(len(texts) - 0.5, -0.5))
    columns = {"value": value, "low": low, "high": high}
    return pd.DataFrame({"point": list(texts), "measure": "iqm", **columns})
