"""The return of trained agents against a setting that has changed under them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from rc_rl.analysis.evaluate import Evaluation
from rc_rl.analysis.groups import by_environment, groups
from rc_rl.analysis.statistics import iqm_estimate
from rc_rl.figures import labels, maps, multiples
from rc_rl.figures.chart import Chart


def tolerance_curves(
    plays: Sequence[Evaluation], keys: Sequence[str], width: float | None
) -> Chart:
    """Over the key with most values, with a curve for each point and each choice of the others."""
    key, *others = sorted(keys, key=lambda each: -len({play.changes[each] for play in plays}))
    results, curves = plays[0].results, []
    sizes: list[int] = []
    every = groups(results)
    choices: dict[tuple[Any, ...], list[Evaluation]] = {}
    for play in plays:
        choices.setdefault(tuple(play.changes[each] for each in others), []).append(play)
    for point, group in enumerate(every):
        for choice, own in choices.items():
            means = [_means(play, point) for play in own]
            if not any(map(len, means)):
                continue
            sizes += map(len, means)
            estimates = [iqm_estimate(each.to_numpy()) for each in means]
            changed = dict(zip(others, choice, strict=True))
            draw = partial(_line, key, [play.changes[key] for play in own], estimates, means)
            trained = {f"trained.{k}" if k in keys else k: v for k, v in group.swept.items()}
            texts = [labels.settings_text(each) for each in (trained, changed) if each]
            name = ", ".join([group.label, *(f"{k}={v}" for k, v in changed.items())])
            curves.append(
                multiples.Curve(draw, "; ".join(texts), name, trained | changed, group.score)
            )

    as_trained: set[Any] = {group.point.settings.get(key) for group in every}
    values = [play.changes[key] for play in plays]
    marked = len(as_trained) == 1 and all(map(labels.is_number, [*as_trained, *values]))

    def finish(axes: Axes) -> None:
        axes.set_ylabel("Return in greedy play")
        if marked:
            place = next(iter(as_trained)) / labels.axis_label(key, values)[1]
            axes.axvline(place, color="0.35", linestyle=":", linewidth=0.8)

    fixed = {k: v for k, v in plays[0].changes.items() if k not in (*keys, "episodes")}
    title = labels.title(every, without=plays[0].changes)
    title += f"; played with {labels.settings_text(fixed)}" if fixed else ""
    note = labels.estimate_note(sizes) + labels.dots_note(sizes) + "; dotted: as trained" * marked
    if len(by_environment(every)) > 1:  # whose returns have their own scales
        panels = [multiples.overlaid([curve], finish) for curve in curves[: multiples.MAX_PANELS]]
        note += f"; the first {len(panels)} of {len(curves):,} curves" * (len(panels) < len(curves))
        return Chart(panels, title, note, aspect=0.5)
    return multiples.chart(curves, finish, title, note, width)


def _means(play: Evaluation, point: int) -> pd.Series:
    """Return the mean return of each of a point's agents, by seed."""
    own = play.results.point[play.rows] == point
    return pd.Series(play.returns[own].mean(1), play.results.seed[play.rows[own]])


def _line(key: str, values: Any, estimates: Any, means: Any, axes: Axes, **look: Any) -> Any:
    table = maps.line(key, values, estimates, axes, means, **look)
    table["seeds"] = table[key].map(dict(zip(values, map(len, means), strict=True)))
    return table.rename(columns={"value": "mean_return"})
