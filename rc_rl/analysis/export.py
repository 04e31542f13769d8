"""One agent's arrays, SI parameters and drive waveform, for a lab bench. See docs/results.md."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from rc_rl.agents.features import visible
from rc_rl.analysis.episode import play
from rc_rl.config import ReservoirConfig
from rc_rl.config.schema import READOUTS
from rc_rl.envs import describe
from rc_rl.errors import UserError
from rc_rl.reservoir import scheme
from rc_rl.results import Results
from rc_rl.results.files import write_arrays
from rc_rl.results.summary import write_csv

MAX_SAMPLES = 20_000_000


def export(results: Results, row: int, folder: Path, sample_rate: float | None = None) -> None:
    """`sample_rate` is in samples per second; None is one sample per node."""
    config = results.run.config(results.point[row])
    if config.agent.learner not in READOUTS or not config.reservoir.enabled:
        raise UserError(
            "This agent has no reservoir to put on a bench. `rc_rl.load(DIR).policy(row)` has its "
            "weights."
        )
    if results.status[row] == "diverged":
        raise UserError(
            f"Seed {results.seed[row]} diverged, so its weights are useless. Choose another."
        )
    settings, spec = config.reservoir, describe(config.env)
    sample_rate = 1 / settings.theta if sample_rate is None else sample_rate
    per_node = sample_rate * settings.theta
    if not 1 - 1e-9 <= per_node < math.inf:
        raise UserError(
            f"--sample-rate must be at least one sample per node, {1 / settings.theta:g}."
        )

    policy, episode, seen = results.policy(row), play(results, row, {}), visible(config.env, spec)
    levels = np.concatenate([episode.drives[0]] * settings.washout + episode.drives)
    samples = math.ceil(len(levels) * per_node - 1e-6)
    if samples > MAX_SAMPLES:
        raise UserError(
            f"The waveform would have {samples:,} samples; the limit is {MAX_SAMPLES:,}. Lower "
            "--sample-rate."
        )
    waveform = {
        "time": np.arange(samples) / sample_rate,
        "u": levels[
            np.minimum(np.arange(samples) / per_node + 1e-7, len(levels) - 1).astype(int)
        ],  # Eq. 2
    }
    weights, constant = (
        policy["weights"][:, : settings.nodes],
        policy["weights"][:, settings.nodes :].sum(1),
    )
    names = [spec.names[index] for index in seen]
    parameters = [
        ("seed", int(results.seed[row]), ""),
        *_parameters(settings, len(seen)),
        ("sample_rate", sample_rate, "Hz"),
    ]
    parameters += [
        (f"q_offset_{action}", float(value), "") for action, value in enumerate(constant)
    ]

    write_arrays(
        folder / "agent.npz",
        {name: value for name, value, _ in parameters}
        | policy
        | waveform
        | {
            "weights": weights,
            "q_offset": constant,
            "input_names": np.array(names),
            "observations": np.array(episode.observations)[:, seen],
            "node_states": np.array(episode.node_states),
            "q_values": np.array(episode.q_values),
            "actions": np.array(episode.actions),
        },
    )
    write_csv(folder / "mask.csv", dict(zip([*names, "(bias)"], policy["mask"].T, strict=True)))
    write_csv(folder / "weights.csv", {f"action_{a}": column for a, column in enumerate(weights)})
    write_csv(
        folder / "scaling.csv",
        {"input": names, "offset": policy["offset"], "scale": policy["scale"]},
    )
    write_csv(
        folder / "parameters.csv",
        dict(zip(("name", "value", "unit"), zip(*parameters, strict=True), strict=True)),
    )
    write_csv(folder / "waveform.csv", waveform)


def _parameters(settings: ReservoirConfig, inputs: int) -> list[tuple[str, Any, str]]:
    plain = ("beta", "kappa", "mu", "bias", "noise", "detection_noise")
    return [
        ("nodes", settings.nodes, ""),
        ("delay_nodes", settings.delay, ""),
        *((name, getattr(settings, name), "s") for name in ("theta", "tau_low", "tau_high")),
        ("tau", settings.delay * settings.theta, "s"),
        ("mask_period", settings.nodes * settings.theta, "s"),
        ("phi", settings.phi, "rad"),
        *((name, getattr(settings, name), "") for name in plain),
        ("dac_bits", settings.dac_bits or 0, "bit"),
        ("dac_range", scheme.coefficients(settings, inputs).dac_range, ""),
        ("adc_bits", settings.adc_bits or 0, "bit"),
        ("adc_range", settings.adc_range or settings.beta, ""),
        ("reset", int(settings.reset), ""),
        ("washout", settings.washout, "mask periods"),
    ]
