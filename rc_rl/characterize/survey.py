"""Characterise a grid of reservoirs over seeds, and write the table, the page and its figures."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from rc_rl.analysis.statistics import Estimate, iqm_estimate
from rc_rl.analysis.tables import FEW_SEEDS, text_table
from rc_rl.characterize import capacity, dynamics, figures
from rc_rl.config.settings import Part
from rc_rl.errors import UserError
from rc_rl.figures import maps
from rc_rl.figures.curves import MAX_CURVES
from rc_rl.figures.page import Page
from rc_rl.kernels import resolve_backend
from rc_rl.pipeline import Config
from rc_rl.reservoirs import Reservoir
from rc_rl.results.summary import write_csv
from rc_rl.training.machine import usable_device

MEASURES = {  # column: its heading and digits
    "memory_capacity": ("Memory capacity", 1),
    "narma10_nmse": ("NARMA10 NMSE", 3),
    "narma10_linear_nmse": ("Linear filter's NMSE", 3),
    "kernel_rank": ("Kernel rank", 0),
}


def characterize(
    points: Sequence[Config], swept: Sequence[str], seeds: Sequence[int], folder: Path
) -> str:
    """Measure the reservoir of each point. Returns the table."""
    parts = [point.reservoir for point in points]
    grid = [{key: _as_typed(point.values.get(key)) for key in swept} for point in points]
    labels = [
        ", ".join(f"{k.partition('.')[2]}={v}" for k, v in each.items() if k in point.values)
        or "reservoir"
        for each, point in zip(grid, points, strict=True)
    ]
    for part in parts:
        part.component.check(part.settings, [""])
        if (nodes := part.component.size(part.settings, [""])) > capacity.MAX_NODES:
            raise UserError(
                f"reservoir.nodes gives {nodes:,} nodes, too many to characterise; use at most "
                f"{capacity.MAX_NODES:,}."
            )

    found = _capacities(parts, seeds, points[0].run.device)
    memory = np.array([[each.memory for each in row] for row in found])
    others = np.array([[each[1:] for each in row] for row in found]).transpose(2, 0, 1)
    values = dict(zip(MEASURES, [memory.sum(2), *others], strict=True))  # each [points, seeds]
    loops = [part.component.delay_loop(part.settings) for part in parts]
    onsets = _onsets(loops)

    columns: dict[str, Any] = {"seed": list(seeds) * len(grid)}
    columns |= {key: [point[key] for point in grid for _ in seeds] for key in swept}
    columns |= {name: each.ravel() for name, each in values.items()}
    columns |= dict(zip(("onset", "predicted_onset"), onsets.repeat(len(seeds), 0).T, strict=True))
    write_csv(folder / "characterize.csv", columns)

    estimates = {
        MEASURES[name][0]: [iqm_estimate(row) for row in each] for name, each in values.items()
    }
    headings = ["point", *estimates, "Onset |κβ| (theory)"]
    rows = [
        [
            label,
            *(estimates[heading][n].text(digits) for heading, digits in MEASURES.values()),
            "{:.3f} ({:.3f})".format(*onsets[n]) if loops[n] else "–",
        ]
        for n, label in enumerate(labels)
    ]
    page = Page(folder, "rc_rl: reservoir characterisation")
    page.text(f"Interquartile means over {len(seeds)} seeds, with 95% intervals. {FEW_SEEDS}")
    page.table(headings, rows)
    _maps(page, swept, grid, estimates)
    shown = np.unique(np.linspace(0, len(grid) - 1, MAX_CURVES).round().astype(int))
    page.figure(
        figures.memory({labels[n]: memory[n] for n in shown}),
        "memory",
        "How well each past input is recalled.",
    )
    if with_a_loop := [n for n, loop in enumerate(loops) if loop]:
        last = with_a_loop[-1]
        caption = "The free-running loop."
        page.figure(figures.bifurcation(loops[last], onsets[last, 1]), "bifurcation", caption)
        caption = f"The response to random input ({labels[last]})."
        page.figure(figures.waveform(loops[last], seeds[0]), "waveform", caption)
    page.save("report.html")
    return text_table(headings, rows)


def _as_typed(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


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
) -> None:
    drawn = {k: v for k, v in estimates.items() if not k.startswith("Linear")}
    if len(swept) == 1:
        figure = maps.line_plot(swept[0], [point[swept[0]] for point in grid], drawn)
        page.figure(figure, "sweep", f"The measures over {swept[0]}.")
    elif len(swept) == 2:
        pairs = [[point[key] for key in swept] for point in grid]
        figure = maps.heat_map(
            swept, pairs, {name: [float(e.value) for e in each] for name, each in drawn.items()}
        )
        page.figure(figure, "heatmap", f"The measures over {' and '.join(swept)}.")
