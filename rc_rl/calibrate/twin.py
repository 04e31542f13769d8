"""Fit a recording, show the fit, and give the settings of the bench's simulated twin."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rc_rl.analysis.tables import text_table
from rc_rl.calibrate.charts import alignment_chart, fit_chart
from rc_rl.calibrate.fit import WIDEST, Fit, fit, misfit
from rc_rl.calibrate.latency import LEAST_MATCH, Match, best_match, match, stretches_at
from rc_rl.calibrate.stretches import Stretch, read_stretches, size
from rc_rl.calibrate.trace_fit import fit_to_a_trace
from rc_rl.config.keys import prefixed, under, unknown_key
from rc_rl.errors import UserError
from rc_rl.figures import style
from rc_rl.figures.page import Page
from rc_rl.reservoirs.delay.loop import DelayLoop
from rc_rl.reservoirs.kinds import reservoir_part
from rc_rl.results.text import write_csv
from rc_rl.training.stepper import computing_on

HEADINGS = ["setting", "value", "error"]
POOR_FIT = 0.1  # the misfit's r.m.s., as a share of the samples'
VAGUE = 0.1  # a standard error, as a share of its value


class Measured(NamedTuple):
    """What is to be fitted. A raw trace also has the `Match` by which it was cut into nodes."""

    to_fit: list[Stretch]
    to_check: list[Stretch]
    trace: np.ndarray | None = None
    match: Match | None = None


def of_recordings(files: Sequence[Path]) -> Measured:
    to_fit, to_check = read_stretches(files)
    longest = max(to_fit, key=lambda each: each.levels.size)
    found = match(longest.levels, longest.samples.ravel().astype(float), 1)
    if found.place and found.strength > LEAST_MATCH:
        raise UserError(
            f"The samples of {files[0]} lie {found.place:+d} nodes from their levels. Calibrate "
            "from a raw trace, with --levels, and use its alignment.json in your play()."
        )
    return Measured(to_fit, to_check)


def of_a_trace(levels: np.ndarray, trace: np.ndarray, samples_per_node: float | None) -> Measured:
    found = best_match(levels, trace, samples_per_node)
    to_fit, to_check = zip(
        *(each.split() for each in stretches_at(levels, trace, found)), strict=True
    )
    return Measured(list(to_fit), list(to_check), trace, found)


def calibrate(
    measured: Measured,
    of_the_bench: Mapping[str, Any],
    typed: Mapping[str, Any],
    folder: Path,
    look: style.Look,
) -> tuple[dict[str, Any], str]:
    """Returns the twin's `reservoir.` settings, and what to print. What is typed is not fitted."""
    to_fit, to_check = measured[:2]
    if middle := _middle_of_unsigned(to_fit):
        to_fit, to_check = (
            [s._replace(levels=s.levels - middle) for s in each] for each in (to_fit, to_check)
        )
    nodes = {"reservoir.nodes": to_fit[0].levels.shape[1]}
    part = reservoir_part({**of_the_bench, "reservoir.kind": "electro_optic", **typed, **nodes})
    _check(part.component, part.settings, typed, to_fit)
    fixed, alignment = list(under("reservoir.", typed)), None
    with computing_on():
        if measured.match:
            found, alignment, scaled = fit_to_a_trace(part, fixed, to_fit, measured.match)
            to_check = list(map(scaled, to_check))
        else:
            found = fit(part, fixed, to_fit, is_raw=False)
        errors = misfit(part.component, [found.settings], to_check)[0] - found.offset
    samples = np.concatenate([each.samples[each.skipped :].ravel() for each in to_check])
    noise = math.sqrt(np.mean(errors**2))
    if noise > POOR_FIT * samples.std():  # the model is wrong, so its errors would mean nothing
        found = found._replace(errors=dict.fromkeys(found.errors, math.nan))

    loop = replace(found.settings, points=part.settings.points, substeps=part.settings.substeps)
    if "reservoir.noise" not in typed:
        loop = replace(loop, noise=0.0)  # the misfit holds it
    if "reservoir.detection_noise" not in typed:
        loop = replace(loop, detection_noise=noise)
    if loop.kind == "electro_optic":  # cos² repeats
        loop = replace(loop, phi=math.remainder(loop.phi, math.pi))
    if loop.dac_range and not loop.dac_bits:  # a bench clips even with no bits, and a loop does not
        loop = replace(loop, dac_bits=24)

    names = list(dict.fromkeys([*found.errors, "delay_nodes", "theta", "detection_noise"]))
    columns: dict[str, list[Any]] = {
        "setting": [f"reservoir.{name}" for name in names],
        "value": [getattr(loop, name) for name in names],
        "standard_error": [found.errors.get(name) for name in names],
    }
    rows = _rows(loop, names, found.errors, knows_theta="reservoir.theta" in typed)
    if alignment:
        of_the_trace = asdict(alignment)
        del of_the_trace["sample_phase"]
        bars = {"latency": found.errors["sample_phase"]}
        for name, value in of_the_trace.items():
            for column, cell in zip(columns.values(), (name, value, bars.get(name)), strict=True):
                column.append(cell)
            rows.append([name, f"{value:.6g}", _error_text(bars.get(name))])
        alignment.save(folder / "alignment.json")
    summary = (
        f"Fitted to {size(to_fit):,} samples. On {len(samples):,} others it misses by "
        f"{noise / samples.std():.1%} of their deviation, which the twin takes as detection noise."
    )
    warnings = _warnings(found, noise / samples.std(), noise)
    if middle:
        warnings.append(
            f"The twin's level 0 is the recording's {middle:.4g}. Add that in your play()."
        )
    if "reservoir.theta" not in typed:
        warnings.append(
            f"The samples show times only as multiples of θ. The twin and calibration.csv take θ "
            f"for {loop.theta * 1e9:g} ns; give reservoir.theta for your own."
        )
    write_csv(folder / "calibration.csv", columns)
    page = Page(folder, "rc_rl: calibration", look)
    page.text(summary)
    for text in warnings:
        page.text(text, warning=True)
    page.table(HEADINGS, rows)
    page.figure(
        fit_chart(samples, samples - errors), "fit", "Samples that were not used in the fit."
    )
    if alignment and measured.trace is not None:
        caption = "The trace, the levels' intervals, and the samples that the alignment takes."
        page.figure(
            alignment_chart(measured.trace, alignment, to_fit[0].levels.shape[1]),
            "alignment",
            caption,
        )
    page.save("report.html")
    loop = replace(
        loop,
        **{
            n: float(f"{getattr(loop, n):.6g}")
            for n in names
            if n != "delay_nodes" or n in found.errors
        },
    )
    used = {key: value for key, value in loop.values().items() if key not in loop.unmet_needs()}
    return prefixed("reservoir.", used), "\n".join([text_table(HEADINGS, rows), summary, *warnings])


def _middle_of_unsigned(stretches: Sequence[Stretch]) -> float:
    """Return the middle of levels that are a converter's unsigned codes, and 0 for any others."""
    levels = np.concatenate([each.levels for each in stretches])
    are_codes = levels.min() >= 0 and levels.max() > 16
    return float(levels.min() + levels.max()) / 2 if are_codes else 0.0


def _rows(
    loop: Any, names: Sequence[str], errors: Mapping[str, float], knows_theta: bool
) -> list[list[str]]:
    rows = []
    for name in names if knows_theta else [name for name in names if name != "theta"]:
        unit, suffix = (1, "") if knows_theta or name[:4] != "tau_" else (loop.theta, " / θ")
        value = f"{getattr(loop, name) / unit:.{6 if name == 'delay_nodes' else 4}g}"
        rows.append([f"reservoir.{name}{suffix}", value, _error_text(errors.get(name), unit)])
    return rows


def _error_text(error: float | None, unit: float = 1) -> str:
    return "" if error is None else "unknown" if math.isnan(error) else f"{error / unit:.1g}"


def _check(component: Any, loop: Any, typed: Mapping[str, Any], to_fit: Sequence[Stretch]) -> None:
    if not issubclass(component, DelayLoop):
        raise UserError("Only one simulated delay loop can be fitted. Leave out reservoir.kind.")
    known = prefixed("reservoir.", loop.values())
    for key in typed.keys() - known.keys():
        raise unknown_key(key, known)
    if typed.get("reservoir.nodes", loop.nodes) != loop.nodes:
        raise UserError(f"The recording has {loop.nodes} nodes. Leave out reservoir.nodes.")
    for name in "levels", "samples":
        if not np.ptp(np.concatenate([getattr(each, name) for each in to_fit])):
            raise UserError(
                f"The recording's {name} never change. Check the bench, and record anew."
            )


def _warnings(found: Fit, share: float, noise: float) -> list[str]:
    loop, warnings = found.settings, []
    if share > POOR_FIT:
        warnings.append(
            "The fit is poor. Check the node (reservoir.kind), reservoir.delay_nodes, the scope's "
            "timing, and whether the loop keeps its state between calls (reservoir.forgets)."
            + " Mackey–Glass has no gains, so levels and samples must be in its z."
            * ("beta" not in loop.fitted)
        )
    vague = [
        name
        for name, error in found.errors.items()
        if error
        > VAGUE
        * max(abs(getattr(loop, name)), 0.1 * found.units.get(name, 0) * (name in ("phi", "kappa")))
        or (name == "tau_low" and loop.theta / loop.tau_low > WIDEST / 4)
    ]
    if vague:
        warnings.append(
            f"The samples say little of {' and '.join(vague)}, so do not take that for a "
            "measurement. Give the value if you know it."
        )
    if abs(found.offset) > noise:
        warnings.append(
            f"The samples lie {found.offset:+.3g} from the twin's. Subtract that in your play()."
        )
    return warnings
