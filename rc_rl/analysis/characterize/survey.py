"""Characterise a grid of reservoirs over seeds, and write the table, the page and its figures."""

import itertools
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from rc_rl.analysis import maps
from rc_rl.analysis.characterize import capacity, dynamics, figures
from rc_rl.analysis.curves import MAX_CURVES
from rc_rl.analysis.overview import text_table
from rc_rl.analysis.page import Page
from rc_rl.analysis.statistics import Estimate, iqm_estimate
from rc_rl.config import Config, ReservoirConfig, assign
from rc_rl.errors import UserError
from rc_rl.kernels import resolve_backend
from rc_rl.reservoir import ElectroOpticReservoir
from rc_rl.results.summary import write_csv
from rc_rl.training.machine import usable_device

MEASURES = {  # column: its heading and digits
    "memory_capacity": ("Memory capacity", 1),
    "narma10_nmse": ("NARMA10 NMSE", 3),
    "narma10_linear_nmse": ("Linear filter's NMSE", 3),
    "kernel_rank": ("Kernel rank", 0),
}


def characterize(
    axes: Mapping[str, Sequence[Any]], seeds: Sequence[int], device_name: str, folder: Path
) -> str:
    """`axes` gives the values of `reservoir.` keys. Returns the table."""
    swept = [key for key, values in axes.items() if len(values) > 1]
    grid = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    configs = [assign(Config(), point).reservoir for point in grid]
    labels = [
        ", ".join(f"{k.partition('.')[2]}={point[k]}" for k in swept) or "reservoir"
        for point in grid
    ]
    for config in configs:
        if config.nodes > capacity.MAX_NODES:
            raise UserError(
                f"reservoir.nodes={config.nodes} is too many to characterise; use at most "
                f"{capacity.MAX_NODES:,}."
            )
        ElectroOpticReservoir([0], 1, configs=[config])  # so that a bad one fails before any work

    found = _capacities(configs, seeds, device_name)
    memory = np.array([[each.memory for each in row] for row in found])
    others = np.array([[each[1:] for each in row] for row in found]).transpose(2, 0, 1)
    values = dict(zip(MEASURES, [memory.sum(2), *others], strict=True))  # each [points, seeds]
    loops = [dynamics.free_running(config) for config in configs]
    by_loop = {
        loop: (dynamics.simulated_onset(loop), dynamics.predicted_onset(loop))
        for loop in set(loops)
    }
    onsets = np.array([by_loop[loop] for loop in loops])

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
            "{:.3f} ({:.3f})".format(*onsets[n]),
        ]
        for n, label in enumerate(labels)
    ]
    page = Page(folder, "rc_rl: reservoir characterisation")
    page.text(f"Interquartile means over {len(seeds)} seeds, with 95% bootstrap intervals.")
    page.table(headings, rows)
    _maps(page, swept, grid, estimates)
    shown = np.unique(np.linspace(0, len(grid) - 1, MAX_CURVES).round().astype(int))
    page.figure(
        figures.memory({labels[n]: memory[n] for n in shown}),
        "memory",
        "How well each past input is recalled.",
    )
    page.figure(
        figures.bifurcation(configs[-1], onsets[-1, 1]), "bifurcation", "The free-running loop."
    )
    page.figure(
        figures.waveform(configs[-1], seeds[0]),
        "waveform",
        f"The response to random input ({labels[-1]}).",
    )
    page.save("report.html")
    return text_table(headings, rows)


def _capacities(
    configs: Sequence[ReservoirConfig], seeds: Sequence[int], device_name: str
) -> list[list[capacity.Capacity]]:
    """By point, then seed. Points of one shape run as a batch."""
    device = usable_device(device_name, "auto")
    total = len(configs) * len(seeds)
    print(
        f"{total:,} reservoirs, device {device.type}, backend {resolve_backend('auto', device)}",
        file=sys.stderr,
    )
    shapes: dict[tuple[int, int], list[int]] = {}
    for point, config in enumerate(configs):
        shapes.setdefault((config.nodes, config.delay), []).extend([point] * len(seeds))
    found: list[list[capacity.Capacity]] = [[] for _ in configs]
    with tqdm(total=total, disable=None, unit="reservoir") as bar:
        for points in shapes.values():
            batch = [configs[point] for point in points], list(seeds) * (len(points) // len(seeds))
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
