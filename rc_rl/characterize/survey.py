"""Characterise a grid of reservoirs over seeds, and write the table, the page and its figures."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from rc_rl.analysis.statistics import Estimate, iqm_estimate
from rc_rl.analysis.tables import FEW_SEEDS, text_table
from rc_rl.characterize import capacity, dynamics, figures, probes
from rc_rl.config.settings import Part
from rc_rl.errors import UserError
from rc_rl.figures import labels, maps
from rc_rl.figures.chart import Chart, Panel
from rc_rl.figures.page import Page
from rc_rl.figures.style import Look
from rc_rl.kernels import resolve_backend
from rc_rl.pipeline import Config
from rc_rl.reservoirs import Reservoir
from rc_rl.reservoirs.delay.loop import DelayLoop
from rc_rl.results.text import write_csv
from rc_rl.training.machine import usable_device


class Measure(NamedTuple):
    heading: str
    digits: int
    of: Callable[[capacity.Capacity], float]
    figure: str | None = None  # how its figure's name ends, if it has one


def _of_degree(degree: int) -> Measure:
    return Measure(f"Degree {degree}", 1, lambda found: found.by_degree[degree - 1])


TABLES = [  # each measure by its column in the CSV
    {
        "memory_capacity": Measure("Memory capacity", 1, lambda found: found.memory.sum(), ""),
        "narma10_nmse": Measure("NARMA10 NMSE", 3, lambda found: found.narma10, "-narma10"),
        "narma10_linear_nmse": Measure(
            "Linear filter's NMSE", 3, lambda found: found.narma10_linear
        ),
        "kernel_rank": Measure("Kernel rank", 0, lambda found: found.kernel_rank, "-rank"),
    },
    {
        "channel_ser": Measure("Symbol error rate", 4, lambda found: found.channel, "-channel"),
        "channel_linear_ser": Measure("Linear filter's", 4, lambda found: found.channel_linear),
        "ipc": Measure("Processing capacity", 1, lambda found: found.by_degree.sum(), "-ipc"),
        **{f"ipc_degree_{degree}": _of_degree(degree) for degree in probes.WINDOWS},
    },
    {
        "santa_fe_nmse": Measure("Santa Fe NMSE", 4, lambda found: found.santa_fe, "-santa-fe"),
        "santa_fe_linear_nmse": Measure("Linear filter's", 3, lambda found: found.santa_fe_linear),
        "consistency": Measure("Consistency", 3, lambda found: found.consistency, "-consistency"),
    },
]
MEASURES = TABLES[0] | TABLES[1] | TABLES[2]
LEAST_CONSISTENCY = 0.95


def characterize(
    points: Sequence[Config],
    swept: Sequence[str],
    changed: Sequence[str],
    seeds: Sequence[int],
    folder: Path,
    look: Look,
) -> str:
    """Measure the reservoir of each point. `changed` are the typed keys. Returns the tables."""
    parts = [point.reservoir for point in points]
    grid = [{key: _as_typed(p.values[key]) for key in swept if key in p.values} for p in points]
    _check(parts)
    found = _capacities(parts, seeds, points[0].run.device)
    values = {name: _of_each(found, measure.of) for name, measure in MEASURES.items()}
    loops = [part.settings if dynamics.has_a_theory(part.settings) else None for part in parts]
    onsets = _onsets(loops)

    columns: dict[str, Any] = {"seed": list(seeds) * len(grid)}
    columns |= {key: [point.get(key) for point in grid for _ in seeds] for key in swept}
    columns |= {name: values[name].ravel().astype(float) for name in TABLES[0]}
    columns |= dict(zip(("onset", "predicted_onset"), onsets.repeat(len(seeds), 0).T, strict=True))
    columns |= {name: values[name].ravel() for name in TABLES[1] | TABLES[2]}
    write_csv(folder / "characterize.csv", columns)

    estimates = {name: list(map(iqm_estimate, each)) for name, each in values.items()}
    texts = [{"point": list(map(figures.point_name, grid))} for _ in TABLES]
    for table, measures in zip(texts, TABLES, strict=True):
        for name, measure in measures.items():
            table[measure.heading] = [each.text(measure.digits) for each in estimates[name]]
    texts[0]["Onset |κβ| (theory)"] = [
        "–" if np.isnan(pair[0]) else "{:.3f} ({:.3f})".format(*pair) for pair in onsets
    ]
    tables = [(list(table), list(zip(*table.values(), strict=True))) for table in texts]

    page = Page(folder, "rc_rl: reservoir characterisation", look)
    page.text(f"Interquartile means over {len(seeds)} seeds, with 95% intervals. {FEW_SEEDS}")
    for headings, rows in tables:
        page.table(headings, rows)
    warnings = _inconsistent(grid, estimates["consistency"])
    for line in warnings:
        page.text(line, warning=True)
    first = points[0].values
    fixed = {k: first[k] for k in changed if "." in k and k in first and k not in swept}
    title = labels.settings_text(fixed)
    _maps(page, swept, grid, estimates, title, len(seeds))
    chart = figures.memory(_of_each(found, lambda each: each.memory), grid, title, look.width)
    page.figure(chart, "memory", "How well each past input is recalled.")
    chart = figures.degrees(_of_each(found, lambda each: each.by_degree), grid, title, look.width)
    page.figure(chart, "degrees", "Information processing capacity by degree.")
    if with_a_theory := [n for n, loop in enumerate(loops) if loop]:
        n = with_a_theory[-1]
        chart = figures.bifurcation(parts[n].settings, onsets[n, 1], title)
        page.figure(chart, "bifurcation", "The free-running loop.")
    if simulated := [n for n, part in enumerate(parts) if issubclass(part.component, DelayLoop)]:
        n = simulated[-1]
        chart = figures.waveform(parts[n], seeds[0], labels.settings_text(fixed | grid[n]))
        page.figure(chart, "waveform", "The response to random input.")
    page.save("report.html")
    return "\n\n".join([*(text_table(*table) for table in tables), *warnings])


def _inconsistent(grid: Sequence[Mapping[str, Any]], found: Sequence[Estimate]) -> list[str]:
    pairs = zip(grid, found, strict=True)
    names = [figures.point_name(at) for at, own in pairs if own.value < LEAST_CONSISTENCY]
    text = (
        f"Not consistent: {'; '.join(names[:8])}{' and more' * (len(names) > 8)}. The same input "
        "gives different responses, through chaos or noise. Lower the feedback or the noise."
    )
    return [text] if names else []


def _check(parts: Sequence[Part[Reservoir]]) -> None:
    for part in parts:
        if part.component.is_hardware:
            raise UserError(
                "characterize takes a simulated reservoir. Fit one to the bench with `rc-rl "
                "calibrate`."
            )
        part.component.check(part.settings, [""])
        if (nodes := part.component.size(part.settings, [""])) > capacity.MAX_NODES:
            raise UserError(
                f"reservoir.nodes gives {nodes:,} nodes, too many to characterise; use at most "
                f"{capacity.MAX_NODES:,}."
            )


def _of_each(found: Sequence[Sequence[capacity.Capacity]], value: Callable[..., Any]) -> np.ndarray:
    """[points, seeds, ...]."""
    return np.array([[value(each) for each in row] for row in found])


def _as_typed(value: Any) -> Any:
    is_a_small_whole_number = isinstance(value, float) and value.is_integer() and abs(value) < 1e6
    return int(value) if is_a_small_whole_number else value


def _onsets(loops: Sequence[Any]) -> np.ndarray:
    """[points, 2]: the simulated and the predicted onset, or NaN where there is no one loop."""
    free = [loop and dynamics.free_running(loop) for loop in loops]
    found = {
        loop: (dynamics.simulated_onset(loop), dynamics.predicted_onset(loop))
        for loop in set(free) - {None}
    }
    return np.array([found.get(loop, (np.nan, np.nan)) for loop in free])


def _capacities(
    parts: Sequence[Part[Reservoir]], seeds: Sequence[int], device_name: str
) -> list[list[capacity.Capacity]]:
    """By point, then seed. Points of one shape run as a batch."""
    device = usable_device(device_name, "auto")
    total = len(parts) * len(seeds)
    print(
        f"{total:,} reservoirs, device {device.type}, backend {resolve_backend('auto', device)}",
        file=sys.stderr,
    )
    shapes: dict[object, list[int]] = {}
    for point, part in enumerate(parts):
        shape = part.component, part.settings.structure()
        shapes.setdefault(shape, []).extend([point] * len(seeds))
    found: list[list[capacity.Capacity]] = [[] for _ in parts]
    with tqdm(total=total, disable=None, unit="reservoir") as bar:
        for points in shapes.values():
            batch = [parts[point] for point in points], list(seeds) * (len(points) // len(seeds))
            for point, each in zip(points, capacity.measure(*batch, device), strict=True):
                found[point].append(each)
                bar.update()
    return found


def _maps(
    page: Page,
    swept: Sequence[str],
    grid: Sequence[Mapping[str, Any]],
    estimates: dict[str, list[Estimate]],
    title: str,
    seeds: int,
) -> None:
    places = [[point.get(key) for key in swept] for point in grid]
    for name, measure in MEASURES.items():
        if measure.figure is None or len(swept) not in (1, 2):
            continue
        if len(swept) == 1:
            stem, draw = "sweep", partial(maps.measure_line, swept[0], [x for (x,) in places])
        else:
            stem, draw = "heatmap", partial(maps.heat_map, swept, places)
        panel = Panel(partial(draw, measure.heading, estimates[name]))
        chart = Chart([panel], title, labels.estimate_note([seeds], interval=len(swept) == 1))
        page.figure(chart, stem + measure.figure, f"{measure.heading} over {' and '.join(swept)}.")
