"""A trained agent is one whole thing, wherever it is taken from and to."""

import pickle
import shlex
import shutil

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from support import BRIEF, SMALL, assert_same_run, read_csv, stop_after, write_preset

import rc_rl
from rc_rl.analysis.evaluate import evaluate
from rc_rl.reservoirs import DiscreteReservoir

BRIEF_ARGS = ["experiment=general", *(f"{key}={value}" for key, value in BRIEF.items())]
NORMALISED = ["gymnasium.wrappers:NormalizeObservation"]
PRESETS = {
    "cartpole": SMALL,
    "cartpole_no_velocity": SMALL,
    "acrobot": SMALL | {"episodes": 2, "env.max_steps": 60},
    "general": BRIEF | {"env.id": "Pendulum-v1", "env.max_steps": 40},
    "long_memory": BRIEF | {"env.id": "CartPole-v1"},
}
OVERRIDES = {
    "reservoir.mu": [0.3, 1.7],
    "reservoir.kappa": [0.2, 0.6],
    "reservoir.mask": ["binary"],
    "reservoir.adc_bits": [6],
    "reservoir.washout": [2],
    "reservoir.kind": ["esn", "mackey_glass"],
    "env.scale": [0.7],
    "env.scaling": ["task", "random_play"],
    "env.compress": [True, False],
    "env.last_action": [True, False],
    "env.use_twin": [False],
}


def actions(agent, observations):
    agent.reset()
    return np.array(list(map(agent, observations)))


@pytest.mark.parametrize("seed", range(10))
def test_an_agent_that_init_carries_takes_the_actions_of_the_original(seed):
    rng = np.random.default_rng(seed)
    experiment = list(PRESETS)[seed % len(PRESETS)]
    keys = rng.choice(list(OVERRIDES), 4, replace=False).tolist()
    typed = {key: OVERRIDES[key][rng.integers(len(OVERRIDES[key]))] for key in keys}
    if experiment not in ("general", "long_memory"):  # whose scales and hidden names are the twin's
        typed.pop("env.use_twin", None)
    first = rc_rl.train(experiment, folder="first", seed=seed, **PRESETS[experiment] | typed)
    named = experiment if seed < 5 else None
    carried = rc_rl.train(named, init="first", seed=seed, learning=False, episodes=3)
    observations = rng.normal(0, 0.3, (60, len(first.run.config(0).spec.names)))
    expected = actions(first.agent(0), observations)
    np.testing.assert_array_equal(actions(carried.agent(0), observations), expected)
    np.testing.assert_equal(carried.policy(0), first.policy(0))


def test_another_preset_changes_only_what_it_states_anew(command):
    rc_rl.train(folder="first", reservoir={"mu": 0.3}, **SMALL)
    write_preset("shifted", "defaults: [cartpole]\nreservoir: {phi: -0.7}\nepisodes: 2")
    words = "--config-dir", "mine", "experiment=shifted", "init=first", "hydra.run.dir=second"
    assert "meet another reservoir.phi (it was -0.785" in command("train", *words)
    second = rc_rl.load("second")
    assert [second[f"reservoir.{key}"][0] for key in ("mu", "phi", "nodes")] == [0.3, -0.7, 24]


def test_a_key_of_all_loops_can_be_swept_under_init_and_in_a_search(command):
    command("train", *BRIEF_ARGS, "hydra.run.dir=first")
    words = ["train", "-m", "experiment=general", "init=first", "steps=300"]
    printed = command(*words, "reservoir.phi=-0.7,-0.6", "hydra.sweep.dir=grid")
    assert "meet another reservoir.phi (it was -0.785" in printed
    assert "no effect" not in printed
    assert rc_rl.load("grid")["reservoir.slow.phi"].tolist() == [-0.7, -0.6]

    pytest.importorskip("optuna")
    search = "search=own", "hydra.sweeper.n_trials=2", "reservoir.mu=interval(0.1,1)"
    printed = command(*words, *search, "hydra.sweep.dir=a search")
    command(
        *shlex.split(printed.partition("Its preset: rc-rl")[2].splitlines()[0]),
        "hydra.run.dir=best",
    )
    results, best = rc_rl.load("a search"), rc_rl.load("best")
    np.testing.assert_equal(best.policy(0), results.policy(results.run.plan.search["best"]))


def test_the_point_of_a_sweep_is_chosen_before_its_exploration_is_carried_over():
    first = rc_rl.train("general", folder="first", sweep={"agent.novelty": [0, 0.4]}, **BRIEF)
    again = rc_rl.train("general", init="first", learning=False, episodes=3)
    np.testing.assert_equal(again.policy(0), first.policy(1))


@pytest.mark.parametrize(
    "words",
    [
        " ".join([*BRIEF_ARGS, f"env.wrappers=[{NORMALISED[0]}]"]),
        "experiment=cartpole_no_velocity reservoir.nodes=16 episodes=30",
        "experiment=maze_paper episodes=30",
    ],
)
def test_a_stopped_run_gives_its_agents_from_its_checkpoint(words, command):
    arguments = ["train", *words.split(), "num_seeds=3"]
    assert stop_after(3, *arguments, "hydra.run.dir=run") > 128
    stopped = rc_rl.load("run")
    carried = rc_rl.train(init="run", num_seeds=3, learning=False, episodes=3)
    *_, file = stopped.run.batch(0).checkpoints().values()
    name = next(name for name in stopped.policy(0) if "weights" in name)
    last = torch.load(file, weights_only=True)["state"][f"learner.{name}"][-1]
    np.testing.assert_array_equal(stopped.policy(2)[name], last)
    np.testing.assert_equal(carried.policy(2), stopped.policy(2))
    found, expected = (evaluate(each, {"episodes": 2}).returns for each in (stopped, carried))
    np.testing.assert_array_equal(found, expected)
    command("resume", "run")
    command(*arguments, "hydra.run.dir=whole")
    assert_same_run(rc_rl.load("run"), rc_rl.load("whole"))


class Cue(gymnasium.Env):
    """Turn a knob to where `cue` points. It earns 10 at best, and about 4 at random."""

    def __init__(self, keys=("cue", "noise"), middle=0.0, half=1.0):
        parts = [(key, spaces.Box(-1e3, 1e3, (1,))) for key in keys if key != "mission"]
        words = [("mission", spaces.Sequence(spaces.Discrete(9)))] * ("mission" in keys)
        self.observation_space, self.middle, self.half = spaces.Dict(parts + words), middle, half
        self.action_space = spaces.Box(middle - half, middle + half, (1,), np.float64)

    def look(self):
        self.cue, noise = self.np_random.uniform(-0.8, 0.8, 2)
        return {"cue": np.float32([self.cue]), "noise": np.float32([noise]), "mission": (1, 2)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def step(self, action):
        reward = 1 - abs((action[0] - self.middle) / self.half - self.cue)
        return self.look(), reward, False, False, {}


def register(**keywords):
    gymnasium.registry.pop("Knob-v0", None)
    gymnasium.register("Knob-v0", Cue, max_episode_steps=10, kwargs=keywords)


def train_on_the_knob(folder, **task):
    settings = BRIEF | {"steps": 6000, "agent.kl_start": 0.05}
    return rc_rl.train("general", folder=folder, env={"id": "Knob-v0", **task}, **settings)


def test_observations_go_by_their_names_and_another_task_is_refused(refusal):
    register()
    results = train_on_the_knob("run", observation_noise=[0, 0.5])
    before = evaluate(results, {"episodes": 5}).returns
    assert before.mean() > 8
    register(keys=("noise", "cue"))
    np.testing.assert_array_equal(evaluate(results, {"episodes": 5}).returns, before)
    assert rc_rl.train(init="run", learning=False, episodes=9).final_return > 8
    for keywords, cause in ({"keys": ["cue"]}, "lacks noise"), ({"half": 2}, "its actions were"):
        register(**keywords)
        assert cause in refusal("evaluate", "run")


def test_actions_far_from_zero_keep_their_precision(command):
    register(middle=193.4e12, half=5e6)
    results = train_on_the_knob("run")
    assert results.final_return > 8
    (action,) = results.agent(0)({"cue": [0.5], "noise": [0]})
    assert action - 193.4e12 == pytest.approx(2.5e6, abs=1e6)
    command("export", "run")
    agent = np.load("run/export/agent.npz")
    found = (agent["node_states"] @ agent["weights"].T + agent["policy_offset"])[:, 0]
    np.testing.assert_allclose(found - 193.4e12, 5e6 * agent["observations"][:, 0], atol=2e6)


def test_an_observation_that_has_no_numbers_is_named_and_can_be_hidden(refusal):
    register(keys=("cue", "mission"))
    assert "'env.hide=[mission]'" in refusal("train", "experiment=general", "env.id=Knob-v0")
    assert train_on_the_knob("run", hide=["mission"]).final_return > 8


def test_a_wrappers_statistics_go_with_the_agent(command):
    register()
    wrappers = ["gymnasium.wrappers:FlattenObservation", *NORMALISED]
    results = train_on_the_knob("run", wrappers=wrappers)
    deviation = np.sqrt(results.policy(0)["wrapper.NormalizeObservation.obs_rms.var"])
    np.testing.assert_allclose(deviation, 0.8 / np.sqrt(3), rtol=0.05)
    assert evaluate(results, {"episodes": 1}).returns.mean() > 8.5  # no time to learn them anew
    carried = rc_rl.train(init="run", learning=False, episodes=3)
    np.testing.assert_equal(carried.policy(0), results.policy(0))
    env = results.agent(0).make_env()
    np.testing.assert_allclose(env.reset(seed=1)[0][0], env.unwrapped.cue / deviation[0], atol=0.1)
    command("export", "run")
    assert any("obs_rms.var_1" in row["name"] for row in read_csv("run/export/parameters.csv"))


@pytest.mark.parametrize("task", ["Pendulum-v1", "probes:Switches-v0"])
def test_a_pickled_agent_goes_on_from_the_same_step(task):
    results = rc_rl.train("general", **BRIEF | {"env.id": task})
    agent, size = results.agent(0), len(results.run.config(0).spec.names)
    observations = np.random.default_rng(0).normal(size=(6, size))
    actions(agent, observations[:3])
    copy = pickle.loads(pickle.dumps(agent))
    np.testing.assert_array_equal(*(list(map(each, observations[3:])) for each in (agent, copy)))


class Counter(DiscreteReservoir):
    def build(self, settings, seeds):
        super().build(settings, seeds)
        self.count, self.calls = torch.ones(len(seeds), 1), torch.zeros(1)

    def update(self, states, inputs):
        self.count += 1
        self.calls += 1
        return torch.zeros_like(states) + self.count


@pytest.mark.parametrize("agents", [1, 2])
def test_a_reservoirs_own_state_is_reset_and_washed_out_with_its_nodes(agents):
    reservoir = Counter(range(agents), 1, nodes=1, reset=True, washout=10)
    yes, inputs = torch.ones(agents, dtype=torch.bool), torch.zeros(agents, 1)
    found = [float(reservoir.step(inputs, yes, yes & bool(t % 3))[0]) for t in range(6)]
    assert found == [12, 13, 14, 12, 13, 14]
    assert reservoir.calls == 66  # it has no row for each, so it runs on
    reservoir.reset()
    assert (reservoir.count == 1).all()


@pytest.mark.filterwarnings("error:.*render")
def test_a_task_that_drops_its_render_mode_gives_no_warning(command):
    pytest.importorskip("popgym")
    task = "env.id=popgym-PositionOnlyCartPoleHard-v0"
    command("train", *BRIEF_ARGS, task, "hydra.run.dir=run")
    assert "the task draws no pictures" in command("evaluate", "run", "episodes=1")


def test_an_agent_keeps_its_order_and_its_budget_from_a_twin_to_the_original():
    order = ["angle", "angular_velocity", "position", "velocity"]
    first = rc_rl.train(folder="first", env={"order": order, "hide": ["position"]}, **SMALL)
    carried = rc_rl.train(init="first", learning=False, env={"use_twin": False})
    observations = np.random.default_rng(0).normal(0, 0.3, (60, 4))
    np.testing.assert_array_equal(
        *(actions(run.agent(0), observations) for run in (first, carried))
    )
    assert carried.played == first.played


def test_without_a_preset_only_typed_values_choose_the_point(refusal):
    sweep = {"reservoir.slow.kappa": [0.6, 0.9]}
    first = rc_rl.train("general", folder="first", sweep=sweep, **BRIEF)
    assert "Give init_point" in refusal("train", "init=first")
    again = rc_rl.train(init="first", sweep=sweep, learning=False, episodes=3)
    np.testing.assert_equal(again.policy(1), first.policy(1))


def test_a_stopped_sweep_under_init_has_typed_and_carried_scales():
    rc_rl.train(folder="first", env={"scale": 3}, **SMALL)
    stop_after(1, "train", "-m", "init=first", "env.scale=3,2", "hydra.sweep.dir=run")
    assert [rc_rl.load("run").policy(row)["scale"][0] for row in (0, 1)] == [3, 2]


def test_a_pickled_agent_has_its_own_curve():
    np.save("curve.npy", np.linspace([-9, -3], [9, 3], 20))
    loop = {"kind": "measured", "curve_file": "curve.npy"}
    agent = rc_rl.train(folder="run", reservoir=loop, **SMALL).agent(0)
    stored, observations = pickle.dumps(agent), np.random.default_rng(0).normal(0, 0.1, (30, 4))
    shutil.rmtree("run")
    np.testing.assert_array_equal(
        actions(pickle.loads(stored), observations), actions(agent, observations)
    )


class Late(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.known = {"steps": 0, "mean": np.zeros(3)}

    def observation(self, observation):
        self.known["steps"] += 1
        if self.known["steps"] % 100 == 0:
            self.known["mean"] = observation.astype(float)
        return observation - self.known["mean"]


def test_a_wrapper_of_ones_own_keeps_what_it_learns_late():
    task = {"id": "Pendulum-v1", "max_steps": 20, "wrappers": [f"{__name__}:Late"]}
    results = rc_rl.train("general", env=task, **BRIEF)
    mean = results.policy(0)["wrapper.Late.known.mean"]
    assert mean.any()
    np.testing.assert_array_equal(results.agent(0).make_env().known["mean"], mean)
