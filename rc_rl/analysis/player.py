"""A trained reservoir agent that needs only NumPy. `rc-rl export` writes this file.

    import player

    agent = player.Agent()
    agent.reset()                  # before each episode
    action = agent(observation)    # or agent(observation, info), if the task has action masks

The agent's numbers are in `PACKED`, at the end. `unpack()` gives them as mappings and arrays.
"""

import base64
import io
import json
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

BLOCK = 128  # node intervals that are filtered by one product


class Agent:
    """It takes the task's whole observation, and gives its best action.

    A reservoir that was trained with noise draws the same noise here, unless `noise` is false.
    """

    def __init__(self, noise: bool = True) -> None:
        self.own = own = SimpleNamespace(**unpack())
        self.reservoir = build(own.reservoir, noise)
        self.reset()

    def reset(self) -> None:
        """Begin an episode: the reservoir returns to rest, and the last action is forgotten."""
        self.begins, self.last_action = True, np.zeros(len(self.own.weights))

    def __call__(self, observation: Any, info: Any = None, *, action_mask: Any = None) -> Any:
        own = self.own
        numbers = flatten(own.observation_space, observation)
        if len(numbers) != own.observations:
            raise ValueError(f"The agent takes {own.observations} numbers, and got {len(numbers)}.")
        inputs = (numbers[own.kept] - own.offset) / own.scale
        if not np.isfinite(inputs).all():
            raise ValueError("The observation is not finite.")
        inputs = np.arcsinh(2 * inputs) / 2 if own.compress else inputs
        inputs = np.append(inputs, self.last_action) if own.takes_last_action else inputs
        states, self.begins = self.reservoir.step(inputs, self.begins), False
        if not np.isfinite(states).all():
            raise ValueError("This observation has driven the reservoir beyond its model.")
        outputs = own.weights @ np.append(states, 1)[: own.weights.shape[1]]
        if action_mask is None:
            action_mask = info.get("action_mask") if isinstance(info, Mapping) else info
        action = self.choose(outputs, action_mask) if own.counts else self.clip(outputs)
        return in_space(own.action_space, action)

    def choose(self, outputs: np.ndarray, mask: Any) -> np.ndarray:
        """Return the best allowed choice for each entry of the action."""
        parts = [np.ones(len(outputs))] if mask is None else mask
        allowed = np.hstack(parts) != 0
        if len(allowed) != len(outputs):
            raise ValueError(
                f"The action mask has {len(allowed)} values, and needs {len(outputs)}."
            )
        cuts, choices = np.cumsum(self.own.counts)[:-1], []
        for values, free in zip(np.split(outputs, cuts), np.split(allowed, cuts), strict=True):
            choices.append(np.where(free | ~free.any(), values, -np.inf).argmax())
        pairs = zip(self.own.counts, choices, strict=True)
        self.last_action = np.hstack([(np.arange(n) == choice) - 1 / n for n, choice in pairs])
        return np.array(choices)

    def clip(self, outputs: np.ndarray) -> np.ndarray:
        own = self.own
        action = outputs.clip(own.action_low, own.action_high)
        self.last_action = ((action - own.action_middle) / own.action_half_range).clip(-1, 1)
        return action + own.action_origin


def flatten(space: Mapping[str, Any], observation: Any) -> np.ndarray:
    """Return an observation as numbers. A discrete part becomes a one-hot code."""
    if "parts" in space:
        return np.hstack([flatten(part, observation[key]) for key, part in space["parts"]])
    if space["kind"] == "Space":  # a part with no numbers, which the agent does not look at
        return np.zeros(1)
    if space["kind"] not in ("Discrete", "MultiDiscrete"):
        return np.asarray(observation, float).ravel()
    sizes = np.ravel(space.get("nvec", space.get("n")))
    places = np.ravel(observation) - np.ravel(space["start"])
    if len(places) != len(sizes) or not ((places >= 0) & (places < sizes)).all():
        raise ValueError(f"The observation {observation} is not in its space.")
    return np.hstack([np.arange(n) == place for n, place in zip(sizes, places, strict=True)]) * 1.0


def in_space(space: Mapping[str, Any], action: np.ndarray) -> Any:
    """Return an action with the shape and the type of the task's own."""
    if space["kind"] == "Discrete":
        return int(action[0]) + space["start"]
    shape = space["shape"] if "shape" in space else np.shape(space["nvec"])
    action = (action.reshape(shape) + space.get("start", 0)).astype(space.get("dtype", "int8"))
    if space["kind"] == "Box":  # rounding must not leave its bounds
        return action.clip(*(np.array(space[end], action.dtype) for end in ("low", "high")))
    return action


# The reservoirs. Each `step` takes the inputs, and whether they are an episode's first.


class Reservoir:
    def __init__(self, own: Mapping[str, Any], noise: bool) -> None:
        self.own, self.has_noise = SimpleNamespace(**own), noise

    def step(self, inputs: np.ndarray, begins: bool) -> np.ndarray:
        return inputs


class Discrete(Reservoir):
    """An echo state network, or a stack of the latest inputs."""

    def step(self, inputs: np.ndarray, begins: bool) -> np.ndarray:
        own = self.own
        x: np.ndarray = np.zeros(own.nodes) if begins else self.states
        for _ in range(1 + begins * own.washout):
            if own.kind == "frame_stack":
                x = np.append(inputs, x)[: own.nodes] * own.factors
            else:
                drive = own.input_gain * (own.mask @ np.append(inputs, own.input_bias))
                x = x + own.leak * (np.tanh(own.recurrent @ x + drive) - x)
        self.states: np.ndarray = x
        return x


class Loops(Reservoir):
    """In parallel each loop takes the first of the inputs, and in series the states before it."""

    def __init__(self, own: Mapping[str, Any], noise: bool) -> None:
        super().__init__(own, noise)
        self.loops = [build(each, noise) for each in own["loops"]]

    def step(self, inputs: np.ndarray, begins: bool) -> np.ndarray:
        states = []
        for loop, size in zip(self.loops, self.own.inputs, strict=True):
            states.append(loop.step(inputs[:size], begins))
            if self.own.kind == "series":
                inputs = states[-1] * np.sqrt(self.own.usual_inputs / len(states[-1]))
        return np.hstack(states)


class Driven(Reservoir):
    """A mask and a DAC, something with a delay, and then a detector and an ADC."""

    elapsed = 0  # node intervals, which number the random draws

    def step(self, inputs: np.ndarray, begins: bool) -> np.ndarray:
        own = self.own
        if begins:
            self.rest()
            for _ in range(own.rest_periods):
                self.period(self.levels(0 * inputs))
        for _ in range(1 + begins * own.washout):
            states = self.period(self.levels(inputs))
        if self.has_noise and own.detection_noise:
            pairs = normal_pair(own.detection_key, self.elapsed + np.arange((len(states) + 1) // 2))
            states = states + own.detection_noise * np.hstack(pairs)[: len(states)]
        return quantize(states, own.adc_step, own.adc_range)

    def levels(self, inputs: np.ndarray) -> np.ndarray:
        own = self.own
        return quantize(
            own.mu * (own.mask @ np.append(inputs, own.bias)), own.dac_step, own.dac_range
        )

    def rest(self) -> None:
        raise NotImplementedError

    def period(self, levels: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class DelayLoop(Driven):
    """x is kept at a few points of each node interval. Two filters of the node's output give it."""

    def __init__(self, own: Mapping[str, Any], noise: bool) -> None:
        super().__init__(own, noise)
        lags = np.arange(BLOCK + 1)[:, None] - np.arange(BLOCK + 1)
        keeps = 1 - np.array([own["low_rate"], own["high_rate"]])[:, None, None]
        self.decays = np.where(lags >= 0, keeps ** np.abs(lags), 0)

    def rest(self) -> None:
        self.history, self.filters = np.zeros((self.own.delay, self.own.points)), np.zeros(2)

    def period(self, levels: np.ndarray) -> np.ndarray:
        size = min(BLOCK, self.own.delay - (self.own.shifts is not None))
        return np.hstack([self.block(levels[n : n + size]) for n in range(0, len(levels), size)])

    def block(self, levels: np.ndarray) -> np.ndarray:
        """Go through intervals whose delayed values are all known."""
        own, count = self.own, len(levels)
        delayed = self.history[:count]
        if own.shifts is not None:  # the delay is no whole number of intervals
            delayed = np.hstack([delayed, self.history[1 : count + 1]]) @ own.shifts.T
        forcing = own.gain * self.node(own.kappa * delayed + own.drive_gain * levels[:, None])
        sources = np.hstack([forcing, self.loop_noise(count)])
        pushes = np.vstack([self.filters - own.level, sources @ own.integrator[:2, 2:].T])
        filters = np.einsum("fij,jf->if", self.decays[:, : count + 1, : count + 1], pushes)
        x = np.hstack([filters[:-1], sources]) @ own.integrator[2:].T
        self.history, self.filters = np.vstack([self.history[count:], x]), filters[-1] + own.level
        self.elapsed += count
        return filters[1:, 0] - filters[1:, 1] if own.sampling is None else x @ own.sampling

    def node(self, shift: np.ndarray) -> np.ndarray:
        """Return F(φ + shift) − F(φ): of cos², or from a table of straight segments."""
        own = self.own
        if own.table is None:
            return np.sin(shift) * (own.slope * np.cos(shift) + own.bend * np.sin(shift))
        lines = own.table[
            2 * (np.searchsorted(own.knots, np.abs(shift), "right") - 1) + (shift < 0)
        ]
        return lines[..., 0] + lines[..., 1] * shift

    def loop_noise(self, count: int) -> np.ndarray:
        own, noise = self.own, np.zeros((count, self.own.points + 2))
        if self.has_noise and own.normals:
            used = int(own.normals)
            noise[:, :used] = own.noise * normals(
                own.noise_key, self.elapsed + np.arange(count), used
            )
        return noise


class Equation(Driven):
    """A delay equation, whose Runge–Kutta step comes as Python's source."""

    def __init__(self, own: Mapping[str, Any], noise: bool) -> None:
        super().__init__(own, noise)
        self.f: dict[str, Any] = {
            name: getattr(np, name) for name in ("sqrt", "sin", "cos", "exp", "log")
        }
        self.f["where"] = lambda holds, then, otherwise: then if holds else otherwise
        exec(own["source"], self.f)
        (self.fixed,) = self.f["prepare"](own["numbers"])

    def rest(self) -> None:
        own, self.state = self.own, self.own.start
        self.history = np.tile(
            own.start[: own.delayed], (own.lags.max() + 2, 1)
        )  # two for each step
        self.newest = 0

    def period(self, levels: np.ndarray) -> np.ndarray:
        own, states, size = self.own, [], len(self.history)
        around = np.arange(3)[:, None, None] - own.lags[:, None] + np.arange(-1, 3)
        noise = np.zeros((len(levels) * own.steps, own.noises))
        if self.has_noise and own.normals:
            noise = normals(
                own.noise_key, self.elapsed * own.steps + np.arange(len(noise)), own.noises
            )
        for level, draws in zip(levels, np.split(noise, len(levels)), strict=True):
            (held,) = self.f["hold"](self.fixed, [level])
            for each in draws:
                past = own.weights[:, None] @ self.history[(self.newest + around) % size]
                self.state, samples = self.f["step"](held, self.state, past.ravel(), each)
                for half in samples[: own.delayed], samples[own.delayed :]:
                    self.newest += 1
                    self.history[self.newest % size] = half
            states.append(self.f["detect"](held, self.state)[0][0])
        self.elapsed += len(levels)
        return np.array(states)


KINDS = {
    "direct": Reservoir,
    "esn": Discrete,
    "frame_stack": Discrete,
    "parallel": Loops,
    "series": Loops,
    "delay_loop": DelayLoop,
    "equation": Equation,
}


def build(own: Mapping[str, Any], noise: bool) -> Reservoir:
    return KINDS[own["kind"]](own, noise)


def quantize(signal: np.ndarray, step: float, limit: float) -> np.ndarray:
    """Round to a converter's levels. A `step` of 0 is no converter."""
    if not step:
        return signal
    return np.floor((signal.clip(-limit, limit) + limit) / step + 0.5) * step - limit


def normals(key: int, counters: np.ndarray, count: int) -> np.ndarray:
    """Return [counters, count] standard normal numbers."""
    pairs = normal_pair(key, counters[:, None] + 2**55 * np.arange((count + 1) // 2))
    return np.stack(pairs, 2).reshape(len(counters), -1)[:, :count]


def normal_pair(key: int, counters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Draw two normal numbers for each counter, by SplitMix64 and the Box–Muller transform."""
    whole = np.uint64
    value = whole(key % 2**64) + (counters // 2).astype(whole) * whole(0x9E3779B97F4A7C15)
    value = (value ^ (value >> whole(30))) * whole(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> whole(27))) * whole(0x94D049BB133111EB)
    value = (value ^ (value >> whole(31))) >> (32 * (counters % 2)).astype(whole)
    upper, lower = np.divmod(value.astype(np.uint32), 2**12)
    radius, angle = np.sqrt(-2 * np.log((upper + 0.5) / 2**20)), (lower / 2**12 - 0.25) * 2 * np.pi
    return radius * np.cos(angle), radius * np.sin(angle)


def unpack() -> dict[str, Any]:
    arrays = np.load(io.BytesIO(base64.b85decode("".join(PACKED.split()))))

    def with_arrays(entry: dict[str, Any]) -> Any:
        return arrays[entry["array"]] if "array" in entry else entry

    return json.loads(str(arrays["description"]), object_hook=with_arrays)


PACKED = ""
