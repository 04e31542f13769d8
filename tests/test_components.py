"""One suite over every shipped component: what the step loop and the user rely on in each."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from support import BRIEF, ROOT, SMALL, assert_same_run, fingerprint, preset, stop_after, trained

import rc_rl
from rc_rl.agents import LEARNERS
from rc_rl.agents.natural.rollouts import GROUP_BYTES
from rc_rl.catalogue import shipped_keys
from rc_rl.reservoirs.kinds import KINDS
from rc_rl.reservoirs.laser import Laser
from rc_rl.training.population import Population, memory_needed
from rc_rl.training.stepper import chunks, computing_on

NOISY = {"reservoir.noise": 0.01, "reservoir.detection_noise": 0.01, "reservoir.adc_bits": 9}
DRIFTING = {"reservoir.drift": "walk", "reservoir.drift_rate": 0.01, "reservoir.drift_limit": 0.05}
FUNCTION = {"reservoir.function": "math:tanh", "reservoir.kappa": 0.5}
CURVE = {"reservoir.curve_file": str(ROOT / "examples/transfer_curve.csv"), "reservoir.mu": 0.3}
LASER = {"reservoir.kind": "laser", "reservoir.spontaneous_emission": 1e-5}
EQUATION = {"reservoir.kind": "equation", "reservoir.model": "equations:Modulator"}
EQUATION |= {"reservoir.theta": 3e-9, "reservoir.delay_nodes": 6.3}
SHORT = {"episodes": 4, "env.max_steps": 60, "agent.fit_interval": 50}
TEACHER = "probes:push_under_the_pole"
READOUT = SMALL | {"episodes": 16}
CASES = {  # each component, in a small run: its preset, and the changes to that
    "electro_optic": ("cartpole", READOUT | NOISY),
    "mackey_glass": ("cartpole", READOUT | {"reservoir.kind": "mackey_glass"} | DRIFTING),
    "function": ("cartpole", READOUT | {"reservoir.kind": "function"} | FUNCTION),
    "measured": ("cartpole", READOUT | {"reservoir.kind": "measured"} | CURVE),
    "laser": ("cartpole", READOUT | LASER),
    "equation": ("cartpole", READOUT | EQUATION),
    "esn": ("cartpole", READOUT | {"reservoir.kind": "esn"}),
    "frame_stack": ("cartpole", READOUT | {"reservoir.kind": "frame_stack"}),
    "parallel": ("cartpole", READOUT | NOISY | {"reservoir.kind": "parallel"}),
    "series": ("cartpole", READOUT | {"reservoir.kind": "series", "reservoir.second.kind": "esn"}),
    "no reservoir": ("cartpole", READOUT | {"reservoir.enabled": False}),
    "inputs": ("cartpole", READOUT | {"env.observation_noise": 0.01, "env.last_action": True}),
    "q_learning": ("cartpole", READOUT),
    "least_squares": ("cartpole_no_velocity", READOUT | {"agent.fit_interval": 50}),
    "natural_actor_critic": ("general", BRIEF | NOISY),
    "off the grid": (
        "cartpole",
        READOUT | {"reservoir.delay_nodes": 9.4, "reservoir.sample_phase": 0.5},
    ),
    "learned mask": ("lab", BRIEF | DRIFTING | {"agent.learn_mask": True}),
    "learned masks": ("general", BRIEF | {"agent.learn_mask": True, "reservoir.vary.kappa": 0.01}),
    "imitation": ("lab", BRIEF | {"agent.learner": "imitation", "agent.teacher": TEACHER}),
    "continuous": ("general", BRIEF | {"env.id": "Pendulum-v1", "env.max_steps": 40}),
    "multi-discrete": ("general", BRIEF | {"env.id": "probes:Switches-v0"}),
    "cards": ("long_memory", BRIEF | {"env.id": "popgym-RepeatPreviousEasy-v0"}),
    "actor_critic": ("maze", {"episodes": 16, "env.layout": "easy"}),
    "paper_actor_critic": ("maze_paper", {"episodes": 16, "env.layout": "easy"}),
    "mountain_car": ("mountain_car", SMALL | SHORT),
    "acrobot": ("acrobot", SMALL | SHORT),
    "gymnasium": ("cartpole", READOUT | {"env.id": "probes:Endurance-v0"}),
}
NEIGHBOUR = {  # per-agent settings that another agent of the batch has
    "reservoir.kappa": 0.2,
    "reservoir.phi": -0.6,
    "reservoir.exponent": 4,
    "reservoir.pump": 1.3,
    "reservoir.drift_rate": 0.002,
    "reservoir.drift_limit": 0.03,
    "reservoir.vary.phi": 0.1,
    "reservoir.leak": 0.5,
    "reservoir.fade": 0.5,
    "reservoir.washout": 2,
    "reservoir.rest_periods": 1,
    "reservoir.reset": True,
    "agent.gamma": 0.3,
    "agent.novelty_until": 1,
    "agent.random_share": 0.4,
    "agent.deviation_start": 0.2,
    "env.layout": "room",
    "env.random_phase": True,
    "env.observation_noise": 0.1,
}


def case(name, changes=None):
    experiment, own = CASES[name]
    return preset(experiment, own | (changes or {}))


def test_every_shipped_component_has_a_case():
    assert {*KINDS, *LEARNERS} - set(CASES) == {"bench"}  # which serves one agent: test_bench.py


@pytest.mark.parametrize("name", CASES)
def test_same_bits_alone_and_in_any_batch(name, device):
    own = case(name)
    drifting = {
        "reservoir.drift_of": "phase"
        if name == "laser"
        else own.values.get("reservoir.drift_of") or "phi"
    }
    other = case(name, NEIGHBOUR | drifting)
    assert own.structure() == other.structure()
    expected = fingerprint(trained(own, [41], device), 0)
    configs = [other] * 3 + [own] + [other] * 32 + [own]
    crowd = trained(configs, [0, 1, 2, 41, *range(32), 41], device)
    assert fingerprint(crowd, 3) == fingerprint(crowd, 36) == expected
    assert fingerprint(trained(own, [42], device), 0) != expected


@pytest.mark.parametrize("name", CASES)
def test_resume_gives_the_bits_of_an_uninterrupted_run(name, command, device):
    experiment, changes = CASES[name]
    words = [f"{key}={value}" for key, value in changes.items()]
    run = ["train", f"experiment={experiment}", *words, "num_seeds=2", f"device={device}"]
    command(*run, "hydra.run.dir=whole")
    assert stop_after(2, *run, "hydra.run.dir=run") > 128
    command("resume", "run")
    assert_same_run(rc_rl.load("run"), rc_rl.load("whole"))


def peak_bytes(config, agents):
    """Its buffers, and the most that torch holds besides, in a chunk and the checks after it."""
    with computing_on():
        own_nodes = [
            {"reservoir.phi": n / 1e4 - 0.78, "reservoir.exponent": 2 + n / 1e4}
            for n in range(agents)
        ]
        is_tabulated = config.values.get("reservoir.kind") in (
            "mackey_glass",
            "function",
            "measured",
        )
        configs = [config.changed(node if is_tabulated else {}) for node in own_nodes]
        population = Population(configs, range(agents))
        with torch.profiler.profile(profile_memory=True) as profile:
            running = chunks(population)
            next(running)  # a tape now holds every temporary of a step
            population.diverged()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    held = np.cumsum([event.nbytes() for event in sorted(events, key=lambda e: e.start_ns())])
    return sum(buffer.nbytes for buffer in population.buffers()) + held.max()


@pytest.mark.parametrize("name", CASES)
def test_the_memory_estimate_covers_what_an_agent_takes(name, monkeypatch):
    """With a small replay memory, so that it does not hide an error in the rest."""
    monkeypatch.setitem(GROUP_BYTES, "cpu", 1)  # a group's temporaries belong to the workspace
    config = case(name, {"reservoir.nodes": 100, "env.max_steps": 60, "agent.fit_interval": 100})
    each = (peak_bytes(config, 12) - peak_bytes(config, 4)) / 8
    unseen = 2**17 * config.copies * (not config.task.component.on_device)  # Python's objects
    assert (
        each
        <= memory_needed([config], torch.device("cpu")).for_agents(1, 0)
        < 1.25 * each + 25_000 + unseen
    )


@pytest.mark.parametrize(
    "name", ["natural_actor_critic", "continuous", "multi-discrete", "learned mask"]
)
def test_the_memory_estimate_covers_the_update_of_a_group(name, monkeypatch):
    monkeypatch.setitem(GROUP_BYTES, "cpu", 2**22)
    config = case(name, {"reservoir.nodes": 100, "env.max_steps": 60})
    assert peak_bytes(config, 24) <= memory_needed([config], torch.device("cpu")).for_agents(24, 1)


CONTINUOUS = {"env.id": "Pendulum-v1"}
SECTIONS = {"reservoir.mask": "sections"}
CHANGES = {  # key: the new value, and what both runs need for it to matter
    "reservoir.kind": ["frame_stack"],
    "reservoir.enabled": [False],
    "reservoir.nodes": [25],
    "reservoir.reset": [True],
    "reservoir.washout": [3],
    "reservoir.rest_periods": [3],
    "reservoir.delay_nodes": [7],
    "reservoir.sample_phase": [0.1],
    "reservoir.theta": [5e-9],
    "reservoir.tau_low": [2e-8],
    "reservoir.tau_high": [1e-6],
    "reservoir.beta": [0.9],
    "reservoir.kappa": [0],
    "reservoir.phi": [-0.6],
    "reservoir.drive_gain": [1],
    "reservoir.eta": [0.5],
    "reservoir.exponent": [4],
    "reservoir.function": ["math:sin"],
    "reservoir.curve_file": ["curve.npy"],
    "reservoir.curve_smoothing": [2],
    "reservoir.drift_rate": [0.001],
    "reservoir.drift": ["sine", DRIFTING],
    "reservoir.drift_of": ["beta", DRIFTING],
    "reservoir.drift_limit": [0.01, DRIFTING],
    "reservoir.mu": [0.5],
    "reservoir.bias": [0],
    "reservoir.noise": [0.02],
    "reservoir.substeps": [40],
    "reservoir.points": [12],
    "reservoir.mask": ["binary"],
    "reservoir.mask_levels": [3, {"reservoir.mask": "multilevel"}],
    **{f"reservoir.vary.{key}": [0.05] for key in ("phi", "beta", "kappa", "drive_gain")},
    "reservoir.sections.shares": [[1, 1, 1], SECTIONS],
    "reservoir.sections.drives": [[0.5], SECTIONS],
    "reservoir.sections.action_drives": [[1], SECTIONS | {"env.last_action": True}],
    "reservoir.sections.centres": [[0.3], SECTIONS],
    "reservoir.sections.spreads": [[0.3], SECTIONS],
    "reservoir.mask_file": ["mask.npy"],
    "reservoir.mask_headings": [False, {"reservoir.mask_file": "mask.csv"}],
    "reservoir.detection_noise": [0.02],
    "reservoir.dac_bits": [6],
    "reservoir.dac_range": [0.5, {"reservoir.dac_bits": 6}],
    "reservoir.adc_bits": [6],
    "reservoir.adc_range": [0.2, {"reservoir.adc_bits": 6}],
    "reservoir.spectral_radius": [0.3],
    "reservoir.leak": [0.5],
    "reservoir.input_gain": [1],
    "reservoir.input_bias": [0],
    "reservoir.frames": [2],
    "reservoir.frame_gain": [2],
    "reservoir.fade": [0.5],
    "reservoir.loops": [["first", "second", "third"]],
    "reservoir.without_last_action": [["first"], {"env.last_action": True}],
    "agent.learner": ["least_squares"],
    "agent.copies": [2],
    "agent.rollout": [100],
    "agent.reuse": [1],
    "agent.foresight": [0.5],
    "agent.kl_total": [0.1],
    "agent.kl_start": [0.1],
    "agent.kl_final": [0.1],
    "agent.actor_damping": [1],
    "agent.critic_damping": [1],
    "agent.critic_step": [0.1],
    "agent.learn_mask": [True],
    "agent.demonstration": [0.9],
    "agent.random_share": [0.5],
    "agent.novelty": [0],
    "agent.novelty_until": [1],
    "agent.entropy_start": [1, {"agent.entropy_final": 1}],
    "agent.entropy_final": [1, {"agent.entropy_start": 1}],
    "agent.deviation_start": [0.3, CONTINUOUS],
    "agent.deviation_final": [0.3, CONTINUOUS],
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
    "env.kwargs": [{"length": 7}],
    "env.wrappers": [[{"class": "gymnasium.wrappers:FrameStackObservation", "stack_size": 2}]],
    "env.default_max_steps": [5],
    "env.solved_return": [1],
    "env.order": [["angle", "angular_velocity", "position", "velocity"]],
    "env.use_twin": [False, {"env.id": "CartPole-v1", "env.solved_return": 7}],
    "env.scaling": ["random_play"],
    "env.compress": [True],
    "env.random_phase": [True],
    "env.hide": [["position"]],
    "env.offset": [0.1],
    "env.scale": [3],
    "env.observation_noise": [0.1],
    "env.last_action": [False],
    "env.layout": ["hook"],
    "env.layout_file": ["maze.txt"],
    "env.schedule": ["o"],
}
PREFIXES = {"inputs": "env.", "gymnasium": "env.", "actor_critic": ("agent.", "env.")}
PREFIXES |= {kind: "reservoir." for kind in KINDS if kind in CASES}
PREFIXES |= {  # the loops share the code of their other settings
    "mackey_glass": ("reservoir.eta", "reservoir.exponent", "reservoir.drift"),
    "function": ("reservoir.function", "reservoir.phi"),
    "measured": ("reservoir.curve", "reservoir.tau_high"),
    "laser": (
        "reservoir.dac",
        "reservoir.adc",
        "reservoir.res",
        "reservoir.washout",
        "reservoir.mask_f",
    ),
    "equation": ("reservoir.substeps", "reservoir.detection_noise", "reservoir.vary.kappa"),
}
IN_OTHER_FILES = ("bench", "forgets", "fade_periods", "timeout", "processes")
IN_OTHER_FILES += ("curve_columns", "action_origin", "action_masks", "teacher", "factory", "spaces")
PREFIXES |= {name: "agent." for name in LEARNERS if name not in PREFIXES}
ELSEWHERE = {  # what makes no sense for a case, and is changed in another
    "frame_stack": ["reservoir.kind"],
    "gymnasium": ["env.hide", "env.last_action", "env.order"],
    "actor_critic": ["env.id", "agent.learner"],
    "least_squares": ["agent.learner"],
    "natural_actor_critic": ["agent.learner"],
    "imitation": ["agent.learner"],
    "paper_actor_critic": ["agent.learner"],
}


def before(name, key):
    return case(name, dict(*CHANGES[key][1:]))


def has(name, key):
    if not key.startswith(PREFIXES[name]) or key in ELSEWHERE.get(name, ()):
        return False
    if key in ("env.kwargs", "env.use_twin"):
        return name == "gymnasium"
    return not before(name, key).why_unused(key)


PAIRS = [(name, key) for name in PREFIXES for key in CHANGES if has(name, key)]


@cache
def outcome(config):
    population = trained(config, [0])
    weights = [part for name, part in population.policy().items() if "weights" in name]
    return config.criterion, b"".join(part.numpy().tobytes() for part in weights)


def test_every_setting_has_a_case():
    keys = {key for key in shipped_keys() if "." in key}
    of_the_laser = {f"reservoir.{key}" for key in Laser().values()}  # in test_equations.py
    keys -= of_the_laser - CHANGES.keys()
    assert {key for _, key in PAIRS} == {
        key for key in keys if not key.partition(".")[2].startswith(IN_OTHER_FILES)
    }


@pytest.mark.parametrize(("name", "key"), PAIRS)
def test_each_setting_has_an_effect(name, key):
    mask = np.linspace(-1, 1, 24 * 5).reshape(24, 5)
    np.save("mask.npy", mask)
    np.savetxt("mask.csv", mask, header="in3 in2 in1 in0 bias", comments="")
    np.save("curve.npy", np.linspace([-9, -3], [9, 3], 20))
    Path("maze.txt").write_text("S..G")
    value, *needs = CHANGES[key]
    changed = case(name, dict(*needs) | {key: value})
    assert outcome(changed) != outcome(before(name, key))


LOOP = "elapsed history filters"
MEMORY = "td_error weights features transitions written oldest total"
STATE = {  # format 4. Changing a name needs a migration, or stopped runs would not resume.
    "electro_optic": {"reservoir": LOOP, "learner": f"{MEMORY} paused", "task": "time last state"},
    "mackey_glass": {"reservoir": f"{LOOP} age travelled"},
    "laser": {"reservoir": "elapsed newest state history has_blown_up"},
    "esn": {"reservoir": "states", "inputs": ""},
    "frame_stack": {"reservoir": "states"},
    "series": {"reservoir": "elapsed history filters states"},
    "least_squares": {"learner": f"{MEMORY} score last_score grams grams_for"},
    "continuous": {
        "learner": "td_error actor weights critics units features rewards played last "
        "terminated choices slot updates overall_mean overall_covariance recent_covariance "
        "spare_damping centre log_chances next_reward evidence",
        "inputs": "offset scale extremes moments last_spent",
    },
    "actor_critic": {
        "learner": "td_error prediction actor_weights critic_weights trace critic_places "
        "actor_places",
        "task": "time last state",
    },
    "paper_actor_critic": {
        "learner": "td_error prediction actor_weights critic_weights frequency phase y noise mix "
        "phase_slope pi_t"
    },
    "gymnasium": {
        "task": "time last observation begun actions failures",
        "inputs": "offset scale",
        "record": "returns td_sums lengths recent_returns recent_td_sums recent_lengths "
        "largest_reward steps episode fault active in_budget turns next_turns",
    },
}


@pytest.mark.parametrize("name", STATE)
def test_a_checkpoint_holds_only_what_changes_under_fixed_names(name):
    population = Population([case(name)], [0])
    for component, names in STATE[name].items():
        assert set(getattr(population, component).checkpoint()) == set(names.split())
