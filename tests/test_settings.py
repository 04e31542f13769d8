"""No setting is dead: changing any one changes the result."""

from functools import cache

import numpy as np
import pytest
from support import SMALL, preset, trained

from rc_rl.config import Config, assign, declarations

BASE = SMALL | {"episodes": 16, "agent.fit_interval": 50, "env.layout": "easy"}
CHANGES = {  # key: the new value, and what both runs need for it to matter
    "reservoir.enabled": [False],
    "reservoir.nodes": [25],
    "reservoir.delay_nodes": [7],
    "reservoir.theta": [5e-9],
    "reservoir.tau_low": [2e-8],
    "reservoir.tau_high": [1e-6],
    "reservoir.beta": [0.9],
    "reservoir.kappa": [0],
    "reservoir.phi": [-0.6],
    "reservoir.mu": [0.5],
    "reservoir.bias": [0],
    "reservoir.noise": [0.01],
    "reservoir.substeps": [40],
    "reservoir.mask": ["binary"],
    "reservoir.mask_levels": [3, {"reservoir.mask": "multilevel"}],
    "reservoir.mask_file": ["mask.npy"],
    "reservoir.detection_noise": [0.01],
    "reservoir.dac_bits": [6],
    "reservoir.dac_range": [0.5, {"reservoir.dac_bits": 6}],
    "reservoir.adc_bits": [6],
    "reservoir.adc_range": [0.2, {"reservoir.adc_bits": 6}],
    "reservoir.reset": [True],
    "reservoir.washout": [3],
    "agent.learner": ["least_squares"],
    "agent.alpha": [0.1],
    "agent.gamma": [0.7],
    "agent.normalized": [False],
    "agent.pause_at_full_marks": [False, {"env.id": "probes:Endless-v0", "agent.memory_size": 9}],
    "agent.batch_size": [5],
    "agent.memory_size": [40],
    "agent.memory_dtype": ["float32"],
    "agent.epsilon_start": [0.3],
    "agent.epsilon_final": [0.9],
    "agent.epsilon_rate": [2],
    "agent.fit_interval": [100],
    "agent.fit_iterations": [1],
    "agent.return_steps": [1],
    "agent.ridge": [3],
    "agent.damping": [3],
    "agent.action_gap": [0.1],
    "agent.target_return": [15],
    "agent.clocks": [2],
    "agent.eta": [0.05],
    "agent.eta_clock": [0],
    "agent.temperature": [0.1],
    "agent.sigma": [1],
    "agent.eta_critic": [0.1],
    "agent.trace_decay": [0],
    "agent.optimism": [0],
    "agent.selectivity": [5],
    "env.id": ["MountainCar-v0"],
    "env.max_steps": [12],
    "env.hide": [["position"]],
    "env.offset": [0.1],
    "env.scale": [3],
    "env.layout": ["hook"],
    "env.layout_file": ["maze.txt"],
    "env.schedule": ["o"],
}
LEARNERS = {
    "q_learning": ("cartpole", {}),
    "least_squares": ("cartpole", {"agent.learner": "least_squares"}),
    "actor_critic": ("maze", {}),
    "paper_actor_critic": ("maze_paper", {}),
}


def base_config(learner, key):
    experiment, own = LEARNERS[learner]
    return preset(experiment, BASE | own | dict(*CHANGES[key][1:]))


def applies(learner, key):
    if key in ("agent.learner", "env.id") or key.startswith("reservoir."):
        return learner == "q_learning"
    return not base_config(learner, key).unmet_need(key)


@cache
def learned(config):
    population = trained(config, [0])
    weights = [part for name, part in population.agent.policy().items() if "weights" in name]
    return b"".join(part.numpy().tobytes() for part in weights)


def test_every_setting_has_a_case():
    assert set(CHANGES) == {key for key in declarations(Config) if "." in key}
    assert all(any(applies(learner, key) for learner in LEARNERS) for key in CHANGES)


@pytest.mark.parametrize(
    ("learner", "key"), [(a, k) for a in LEARNERS for k in CHANGES if applies(a, k)]
)
def test_changing_a_setting_changes_what_is_learned(learner, key, tmp_path):
    np.save("mask.npy", np.linspace(-1, 1, 24 * 5).reshape(24, 5))
    (tmp_path / "maze.txt").write_text("S..G")
    config = base_config(learner, key)
    assert learned(assign(config, {key: CHANGES[key][0]})) != learned(config)
