"""Small tasks whose right answers are known. Tests name them as `env.id=probes:Name-v0`."""

import itertools
import time
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

from rc_rl import ElectroOpticReservoir, MackeyGlassReservoir
from rc_rl.agents import Learner
from rc_rl.config import per_agent, structural
from rc_rl.envs import Continuous, MultiDiscrete, Task, TaskSpec
from rc_rl.state import column, constant


class Probe(Task):
    """The observation is −1, and then +1."""

    spec = TaskSpec(names=("place",), offset=(0,), scale=(1,), actions=2, max_steps=5)
    state_size = 1

    def start(self, draws):
        return torch.full_like(draws, -1)


class Chain(Probe, ids=["Chain-v0"]):
    """Two steps to a true end. Only the second pays: 1 for action 1, −1 for action 0."""

    def move(self, state, action):
        end = state[:, 0] > 0
        return torch.ones_like(state), end * (2.0 * action - 1), end


class Endless(Probe, ids=["Endless-v0"]):
    """Every step pays 1, and only the time limit ends it."""

    def move(self, state, action):
        return state.abs(), 1.0, torch.zeros_like(action, dtype=torch.bool)


class Peeking(Endless, ids=["Peeking-v0"]):
    def observe(self, state):
        return state if state.sum() > 0 else -state


class Matching(gymnasium.Env):
    """Say the card that is shown. Its spaces are as awkward as Gymnasium allows."""

    observation_space = spaces.Dict(
        card=spaces.Discrete(3, start=5), clutter=spaces.Box(-np.inf, np.inf, (2, 1))
    )
    action_space = spaces.Discrete(3, start=-1)

    def deal(self):
        self.card = int(self.np_random.integers(3))
        clutter = self.np_random.normal(500, 100, (2, 1)).astype(np.float32)
        return {"card": 5 + self.card, "clutter": clutter}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.deal(), {}

    def step(self, action):
        assert action in self.action_space
        reward = float(action + 1 == self.card)
        return self.deal(), reward, False, False, {}


class Unrepeatable(Matching):
    """It ignores its seed, as a piece of hardware would."""

    resets = itertools.count()

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=next(self.resets))

    def step(self, action):
        return self.deal(), 1.0, False, False, {}


class Fragile(Matching):
    broken = False

    def reset(self, *, seed=None, options=None):
        if Fragile.broken and seed:  # in training, and not while it is being inspected
            raise RuntimeError("the laser is off")
        return super().reset(seed=seed)


for kind in Matching, Unrepeatable, Fragile:
    gymnasium.register(f"{kind.__name__}-v0", kind, max_episode_steps=20, reward_threshold=18)


class Rebinding(Endless, ids=["Rebinding-v0"]):
    wind = 0.0

    def move(self, state, action):
        self.wind = self.wind + 1
        return super().move(state, action)


class Misshapen(Endless, ids=["Misshapen-v0"]):
    def observe(self, state):
        return state.repeat(1, 2)


class Transposed(Endless, ids=["Transposed-v0"]):
    spec = TaskSpec(names=("a", "b"), offset=(0, 0), scale=(1, 1), actions=2, max_steps=5)
    state_dtype = torch.float32

    def observe(self, state):
        return torch.stack([state[:, 0], -state[:, 0]]).T


class Endurance(Matching):
    """It registers no time limit, and ends its own episodes after `length` steps."""

    def __init__(self, length=15):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, *_ = super().step(action)
        self.time += 1
        return observation, reward, False, self.time >= self.length, {}


gymnasium.register("Endurance-v0", Endurance)
gymnasium.register("LongEndurance-v0", Endurance, kwargs={"length": 1500})


class Cue(gymnasium.Env):
    """Name the cue: 1 a step at best, 0.5 by chance. Tests change one thing about it."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def pick(self):
        return int(self.np_random.integers(2))

    def show(self):
        return np.array([2.0 * self.cue - 1])

    def pay(self, action):
        return float(action == self.cue)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.cue = 0, self.pick()
        return self.show(), {}

    def step(self, action):
        reward = self.pay(action)
        self.time, self.cue = self.time + 1, self.pick()
        return self.show(), reward, False, False, {}


class Hanging(Cue):
    """In training it talks, and with `hangs` it gets stuck."""

    def __init__(self, hangs=False):
        self.hangs, self.steps = hangs, 0

    def pay(self, action):
        self.steps += 1
        print("step", self.steps, flush=True)
        if self.hangs and self.steps == 2400:  # random play takes fewer
            Path("stuck").touch()
            time.sleep(600)
        return super().pay(action)


gymnasium.register("Hanging-v0", Hanging, max_episode_steps=20)


class Doors(Probe, ids=["Doors-v0"]):
    """Two steps, with five doors each. At the second the middle one pays, and two others tie."""

    spec = TaskSpec(names=("place",), offset=(0,), scale=(1,), actions=5, max_steps=5)

    def __init__(self, settings, seeds):
        super().__init__(settings, seeds)
        self.prizes = torch.tensor([[0, 0.25, -0.5, 0, 0.1], [0, -1, 2, 0.5, 0]])

    def move(self, state, action):
        end = state[:, 0] > 0
        return torch.ones_like(state), self.prizes[end.long(), action], end


class Corridor(Probe, ids=["Corridor-v0"]):
    """Four steps to a true end, whatever the action; step t pays t. It is seen one-hot."""

    spec = TaskSpec(names=tuple("abcde"), offset=(0,), scale=(1,), actions=3, max_steps=9)

    def __init__(self, settings, seeds):
        super().__init__(settings, seeds)
        self.places = torch.eye(5)

    def start(self, draws):
        return torch.zeros_like(draws)

    def move(self, state, action):
        return state + 1, state[:, 0] + 1, state[:, 0] == 3

    def observe(self, state):
        return self.places[state[:, 0].long()]  # which would raise past the end


class Rich(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 1e15 * reward


class Dials(Cue):
    """Two dials, of which the second counts from 2."""

    action_space = spaces.MultiDiscrete([2, 3], start=[0, 2])

    def pay(self, action):
        assert action in self.action_space
        return 10 * action[0] + action[1]


gymnasium.register("Dials-v0", Dials, max_episode_steps=20)


class Thrust(Probe, ids=["Thrust-v0"]):
    spec = TaskSpec(("place",), (0,), (1,), Continuous([0, -1], [4, 1]), max_steps=5)

    def move(self, state, action):
        return state, action[:, 0] + action[:, 1], False


class Steady(Learner):
    """It always does the same, in any action space."""

    class Settings(Learner.Settings):
        action: tuple[float, ...] = (0,)

    def __init__(self, settings, seeds, features, spec):
        super().__init__(settings, seeds, features, spec)
        idle = spec.action_space.idle(len(seeds))
        self.action = torch.tensor([each.action for each in settings]).to(idle).view_as(idle)

    @classmethod
    def check(cls, settings, spec):
        pass

    def step(self, seen, draw):
        return self.action

    def greedy(self, seen):
        return self.action

    def policy(self):
        return {}


class Tally(Probe, ids=["Tally-v0"]):
    """It keeps state of its own between episodes, in a tensor attribute."""

    def __init__(self, configs, seeds):
        super().__init__(configs, seeds)
        self.tally = torch.zeros(len(seeds))

    def move(self, state, action):
        self.tally.add_(action * ~self.last)
        return state.abs(), self.tally.clone(), torch.zeros_like(action, dtype=torch.bool)


class Switches(Task, ids=["Switches-v0"]):
    """Set the first switch to the sign of the observation, and the second to its third."""

    spec = TaskSpec(("place",), (0,), (1,), MultiDiscrete([2, 3]), max_steps=10)
    state_size = noise_size = 1

    def start(self, draws):
        return draws

    def move(self, state, action, noise):
        right = action == torch.cat([2 * state, 3 * state], 1).long()
        return noise, right.sum(1) / 20, torch.zeros_like(self.last)


class Aim(Task, ids=["Aim-v0"]):
    """Steer a point to 0, with an action from 10 to 14. Units and offsets are settings."""

    class Settings(Task.Settings):
        unit: float = per_agent(1.0, "Of the observation and the reward.")
        shift: float = per_agent(0.0, "Of both, in that unit.")
        fails_beyond: float = per_agent(9.0, "The reward is NaN beyond this place.")

    spec = TaskSpec(("place",), (0,), (1,), Continuous([10], [14]), max_steps=10)
    state_size = 1

    def __init__(self, settings, seeds):
        super().__init__(settings, seeds)
        self.unit, self.shift, self.fails_beyond = (
            constant(column(settings, name, torch.float64))
            for name in ("unit", "shift", "fails_beyond")
        )

    def start(self, draws):
        return 2 * draws - 1

    def move(self, state, action):
        state = state + (action - 12) / 8
        reward = torch.where(state[:, 0] > self.fails_beyond, torch.nan, -state[:, 0].abs())
        return state, (reward + self.shift) * self.unit, torch.zeros_like(self.last)

    def observe(self, state):
        return (state + self.shift[:, None]) * self.unit[:, None]


class Bench:
    """A simulated loop behind the bench's interface, which notes all that is done to it."""

    log: ClassVar[list] = []
    fault: ClassVar[dict] = {}  # the number of a call of `play`, and what it does instead

    def __init__(self, forgets=False, offset=0, **settings):
        self.forgets, self.offset, self.settings, self.loop = forgets, offset, settings, None
        self.log.append("open")

    def play(self, levels):
        self.log.append(levels.copy())
        if fault := self.fault.pop(sum(isinstance(each, np.ndarray) for each in self.log), None):
            return fault(levels)
        if self.loop is None or self.forgets:
            kind = MackeyGlassReservoir if "eta" in self.settings else ElectroOpticReservoir
            nodes = levels.shape[1]
            self.loop = kind([0], nodes, nodes=nodes, mu=1, bias=0, **self.settings)
            self.loop.mask[0] = torch.eye(nodes, nodes + 1)
        return self.loop.run(levels[None])[0].numpy() + self.offset

    def close(self):
        self.log.append("close")


def push_under_the_pole(observation):
    """A teacher for CartPole."""
    return int(np.dot([0.1, 0.5, 10, 2], observation) > 0)


class ResettingBench(Bench):
    def reset(self):
        if self.loop:
            self.loop.reset()


class Lottery(Task, ids=["Lottery-v0"]):
    """An episode is short or long by a fair coin, and each step pays 1, whatever is played."""

    class Settings(Task.Settings):
        short: int = structural(10, "Steps.")
        long: int = structural(190, "Steps.")

    spec = TaskSpec(names=("left",), offset=(0,), scale=(100,), actions=2, max_steps=200)
    state_size = 1

    def __init__(self, settings, seeds):
        super().__init__(settings, seeds)
        self.short, self.long = settings[0].short, settings[0].long

    def start(self, draws):
        return self.short + (self.long - self.short) * (draws < 0.5).double()

    def move(self, state, action):
        return state - 1, 1.0, state[:, 0] <= 1


def cosine_squared(z):
    return np.cos(z) ** 2


class Far(Task, ids=["Far-v0"]):
    """The best of its unbounded actions is `size` · (1 + cue / 2), and earns 0."""

    class Settings(Task.Settings):
        size: float = per_agent(1.0, "Of the best action.")

    actions = Continuous([-np.inf], [np.inf])
    spec = TaskSpec(names=("cue",), offset=(0,), scale=(1,), actions=actions, max_steps=1)
    state_size = 1

    def __init__(self, settings, seeds):
        super().__init__(settings, seeds)
        self.size = constant(column(settings, "size"))

    def start(self, draws):
        return 2 * draws - 1

    def move(self, state, action):
        return state, -(action[:, 0] / self.size - 1 - state[:, 0] / 2).abs(), state[:, 0] > -9
