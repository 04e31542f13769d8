"""The maze's rules and files, and its two learners."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from scipy import sparse, special, stats
from support import preset, trained

from rc_rl.agents import Experience
from rc_rl.agents.actor_critic import ActorCritic, likeness
from rc_rl.agents.paper_actor_critic import PaperActorCritic
from rc_rl.envs import Maze, TimeStep
from rc_rl.envs.maze.sources import load_layout
from rc_rl.errors import UserError
from rc_rl.results.measures import solved_at

LEFT, UP, RIGHT, DOWN = range(4)
SHORTEST = {"reconstruction": 10, "easy": 10, "hook": 10, "stair": 10, "u_turn": 10, "room": 14}
CLEAN = "#####\n#S.D#\n###G#\n"


def make(**settings):
    return gymnasium.make("rc_rl.envs:rc_rl/Maze-v0", **settings)


def from_file(tmp_path, content, schedule="xo"):
    (tmp_path / "maze.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_layout("", "maze.txt", schedule)


def test_the_gymnasium_environment_is_sound():
    env = make(render_mode="rgb_array")
    check_env(env.unwrapped)
    env.reset()
    assert env.render().shape == (240, 240, 3)


def test_the_papers_walk_enters_the_gate_at_step_7_and_the_goal_at_10():
    env = make()
    assert env.reset()[0].tolist() == [0, 1, 1, 1, 1]
    steps = [env.step(a) for a in (LEFT, LEFT, DOWN, LEFT, RIGHT, LEFT, DOWN, DOWN, RIGHT, RIGHT)]
    assert [step[1:4] for step in steps] == [(0, False, False)] * 9 + [(1, True, False)]
    assert steps[2][0].tolist() == [0, 1, 0, 0, 1]  # Fig. 7


def test_a_closed_gate_is_a_wall_and_step_50_pays_once():
    env = make()
    env.reset()
    rewards = [env.step(a)[1] for a in (LEFT, LEFT, DOWN, LEFT, DOWN, DOWN, DOWN)]
    assert rewards == [0, 0, 0, 0, -1, -1, 0]
    for last in UP, LEFT:  # with a collision, and without
        env.reset()
        steps = [env.step(action) for action in [LEFT, RIGHT] * 24 + [LEFT, last]]
        assert [step[1:4] for step in steps[-2:]] == [(0, False, False), (-1, False, True)]


def test_the_batched_maze_matches_the_single_one():
    names = [*SHORTEST, "random-3"]
    batch = Maze([Maze.Settings(layout=name) for name in names], range(len(names)))
    singles, rng = [make(layout=name) for name in names], np.random.default_rng(0)
    (start, *_), goals = batch.draw(torch.tensor([0])), 0
    for actions in rng.integers(4, size=(1500, len(names))):
        now = batch.step(torch.tensor(actions), torch.tensor([True]), start)
        for b, env in enumerate(singles):
            seen, reward, end, late = (
                env.step(actions[b])[:4] if now.continuing[b] else (env.reset()[0], 0, False, False)
            )
            assert now.observation[b].tolist() == seen.tolist()
            assert (now.reward[b], now.terminated[b], now.last[b]) == (
                reward,
                end or late,
                end or late,
            )
            goals += end
    assert goals > 5


def scipy_shortest(rows, schedule):
    """Breadth-first search on the graph of (phase, row, column). The grid must have a border."""
    grid, period = np.array([list(row) for row in rows]), len(schedule)
    number = np.arange(period * grid.size).reshape(period, *grid.shape)
    graph = sparse.lil_array((number.size, number.size))
    for phase, (r, c) in ((p, cell) for p in range(period) for cell in np.argwhere(grid != "#")):
        for to in (r + 1, c), (r - 1, c), (r, c + 1), (r, c - 1):
            if grid[to] != "#" and (grid[to] != "D" or schedule[phase] == "o"):
                graph[number[phase, r, c], number[(phase + 1) % period][to]] = 1
    steps = sparse.csgraph.shortest_path(graph.tocsr(), indices=number[0][grid == "S"][0])
    return steps[number[:, grid == "G"]].min()


def test_shortest_paths():
    assert {name: load_layout(name).shortest_path for name in SHORTEST} == SHORTEST
    for number in range(15):
        maze = load_layout(f"random-{number}")
        assert (
            maze.shortest_path
            == scipy_shortest(maze.rows, maze.schedule)
            > scipy_shortest(maze.rows, "o")
        )
        assert scipy_shortest(maze.rows, "x") == np.inf


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.lower(),
        CLEAN.replace("\n", " \t\n\n"),
        "\n" + CLEAN.strip(),
    ],
)
def test_a_layout_reads_as_people_save_it(tmp_path, text):
    assert from_file(tmp_path, text, "XO") == from_file(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "schedule", "message"),
    [
        ("#####\n\n#S.G\n", "o", "line 3 has 4 cells, but the first row has 5"),
        ("####\n#S?G\n", "o", r"line 2, column 3: '\?'"),
        ("..G", "o", "no start"),
        ("", "o", "no start"),
        ("S.G\n..s", "o", "line 2, column 3: a second start"),
        ("S..", "o", "no goal"),
        ("S#G", "o", "no path"),
        ("SDG", "xo", "no path"),  # there is no room to wait
        ("S" + "." * 55 + "G", "o", "under 50 steps"),
        ("SG" + "." * 63, "o", "at most 64"),
        ("." * 10**6, "o", "too large"),
        ("SDG", None, "env.schedule"),
        ("schedule: ox\nS.DG\nschedule: xo", None, "line 3: a second schedule"),
        ("SDG", "0011", "must be letters"),
        ("S.G".encode("utf-16"), "o", "UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_layout_names_the_cause(tmp_path, content, schedule, message):
    with pytest.raises(UserError, match=message):
        from_file(tmp_path, content, schedule)


def experience(observation, time, reward=0.0, last=False, action=0):
    now = TimeStep(
        *map(torch.tensor, ([observation], [reward], [time], [time > 0], [last], [last]))
    )
    return Experience(now.observation, torch.tensor([action]), now, None, torch.tensor([True]))


def learner(kind, config, agents=1):
    return kind([config.learner.settings] * agents, range(agents), 5, config.spec)


@pytest.mark.parametrize("clocks", [1, 2, 3])
def test_the_papers_updates_are_finite_differences_of_its_equations(clocks):
    config = preset("maze_paper", {"agent.clocks": clocks, "agent.alpha": 1.3, "agent.sigma": 0.9})
    agent, rng = learner(PaperActorCritic, config), np.random.default_rng(0)
    agent.actor_weights.copy_(torch.tensor(rng.normal(size=agent.actor_weights.shape)))
    agent.critic_weights.fill_(0.1)
    before = {name: part[0].double().numpy() for name, part in agent.policy().items()}
    seen, time, draws = [0.0, 1, 0, 0, 1], 7, agent.draw(torch.tensor([0]))
    corners = (np.arange(32)[:, None] >> np.arange(5)) & 1
    y = np.exp(-((seen - corners) ** 2).sum(1) / 0.9**2)  # Eq. 1
    noise = draws[0, 0, 0].numpy() * min(1, np.exp(-0.1 * y.sum()))  # Eq. 8

    def outputs(actor_weights, frequency, phase, **_):
        """Eqs. 9–11, less the noise."""
        lam = special.expit(1.3 * np.sin(frequency * np.pi * time + phase))[:clocks]
        modules = actor_weights @ y
        return modules[:, :clocks] @ lam / clocks + (1 - lam.sum() / clocks) * modules[:, -1]

    action = agent.step(experience(seen, time)._replace(active=torch.tensor([False])), draws[0])
    assert action == np.argmax(outputs(**before) + noise + draws[0, 1, 0].numpy())
    agent.step(experience([1.0] * 5, time + 1, reward=1.0, last=True), draws[1])
    error = 1 - 0.1 * y.sum()  # Eq. 6, with P = 0 after the end
    for name in "actor_weights", "frequency", "phase":  # Eqs. 12, 13 and 14
        slope = np.zeros_like(before[name])
        for index in np.ndindex(slope.shape):
            nudge = np.zeros_like(slope)
            nudge[index] = 1e-6
            up, down = (outputs(**before | {name: before[name] + n}) for n in (nudge, -nudge))
            slope[index] = noise @ (up - down) / 2e-6
        change = agent.policy()[name][0].numpy() - before[name]
        np.testing.assert_allclose(change, 0.2 * error * slope, rtol=1e-3, atol=1e-6)
    np.testing.assert_allclose(
        agent.critic_weights[0, 0], 0.1 + 0.2 * error * y, atol=1e-6
    )  # Eq. 15


def test_the_improved_rule_by_hand():
    """Three steps of the rule in docs/maze.md. The first two have one context, at two times."""
    config = preset("maze", {"agent.selectivity": 2, "agent.eta_critic": 0.1})
    agent, rule = learner(ActorCritic, config), config.learner.settings
    alike = likeness(rule.clocks, rule.alpha, rule.selectivity).numpy()
    view, context = [1.0, 0, 0, 1, 0], 9 + 32 * (UP + 1)

    def step(time, reward, action, last=False):
        forcing = 100 * torch.eye(4)[[action]]
        return agent.step(experience(view, time, reward, last, action=UP), forcing)

    agent.prediction.fill_(rule.optimism)
    assert step(1, 0.0, UP) == UP  # it has no trace yet, so this only begins one
    assert step(2, -1.0, RIGHT) == RIGHT
    first = -1 + rule.gamma * rule.optimism - rule.optimism
    prediction = rule.optimism + 0.1 * first * alike[2, 1]
    step(3, 1.0, DOWN, last=True)
    second = 1 - prediction

    actor, critic = np.zeros((4, 51)), np.zeros(51)
    actor[UP, 1], actor[RIGHT, 2] = first + rule.trace_decay * second, second
    critic[1:3] = actor.sum(0)[1:3]
    np.testing.assert_allclose(agent.actor_weights[0, context], rule.eta * actor, atol=1e-5)
    np.testing.assert_allclose(agent.critic_weights[0, context, 0], 0.1 * critic, atol=1e-6)
    assert agent.actor_weights.count_nonzero() == 2
    agent.actor_weights[0, context, [LEFT, DOWN]] = -9
    for time in 1, 2:
        best = UP + np.argmax(actor[[UP, RIGHT]] @ alike[time])
        assert agent.greedy(experience(view, time, action=UP)) == best


def test_a_readout_learner_does_not_bootstrap_through_step_50():
    changes = {
        "agent.learner": "q_learning",
        "reservoir.nodes": 8,
        "episodes": 1,
        "env.layout": "room",
    }
    population = trained(preset("maze", changes), [0])
    assert population.learner.alpha == 0.02  # and not the clocks' α
    assert population.record.episodes()["lengths"][0, 0] == 50
    discounts = population.learner.memory.transitions[0, :50, 3]
    assert discounts.tolist() == pytest.approx([0.995] * 49 + [0])


def test_actions_follow_the_gibbs_distribution():
    config, outputs = preset("maze_paper"), torch.tensor([0.0, 0.3, -0.5, 0.6])
    choices = learner(PaperActorCritic, config, 400).draw(torch.tensor([0]))[:, 1]
    counts = (choices + outputs).argmax(2).flatten().bincount().numpy()
    assert (
        stats.chisquare(
            counts, counts.sum() * special.softmax(outputs.double().numpy() / 0.4)
        ).pvalue
        > 0.001
    )


def test_time_reaches_the_actor_only_through_its_clocks():
    assert (likeness(0, 1.0, 38.0) == 1).all()
    assert (likeness(24, 0.0, 38.0) == 1).all()
    assert likeness(24, 1.0, 38.0).fill_diagonal_(0).max() < 0.9


def test_the_shortest_path_is_found_only_with_clocks(device):
    for clocks, expected in (24, 6), (0, 0):
        config = preset("maze", {"agent.clocks": clocks, "episodes": 1500})
        population = trained(config, range(500, 506), device)
        record = map(population.record.episodes().get, ("returns", "lengths"))
        assert abs(np.count_nonzero(solved_at(*record, config.spec.criterion)) - expected) <= 1


def test_a_random_phase_is_uniform_and_the_twin_follows_gymnasiums_gate():
    config = preset("maze", {"env.layout": "stair", "env.random_phase": True})
    ours = config.task.component([config.task.settings] * 2000, range(2000))
    theirs = gymnasium.make("rc_rl/Maze-v0", layout="stair", random_phase=True)
    walk = [2, 1, 2, 2, 1, 1, 1, 1]  # to the gate, and against it
    active, found, expected = torch.tensor([True]), [], []
    for action, draw in zip([0, *walk], ours.draw(torch.tensor([0])), strict=False):
        found.append(ours.step(torch.full((2000,), action), active, draw).reward)
    for seed in range(2000):
        theirs.reset(seed=seed)
        expected.append([theirs.step(action)[1] for action in walk])
    kinds, counts = zip(
        *(
            np.unique(each, axis=0, return_counts=True)
            for each in (torch.stack(found[1:], 1), expected)
        ),
        strict=True,
    )
    np.testing.assert_array_equal(*kinds)
    assert len(kinds[0]) == 3
    np.testing.assert_allclose(*counts, atol=100)
