"""The settings. Reservoir defaults are those of Kanno & Uchida; times are in seconds."""

import math
from dataclasses import dataclass

from rc_rl.config.fields import Need, declarations, flatten, per_agent, structural

CHUNK = 50  # steps between looks from the host
MAX_AGENTS = 1_000_000
MAX_SUBSTEPS = 4096
MAZE_ID = "rc_rl/Maze-v0"
READOUTS = ("q_learning", "least_squares")
ACTOR_CRITICS = ("actor_critic", "paper_actor_critic")

_SECONDS = (1e-15, 1e3)


def _learner(*names: str) -> Need:
    return Need(f"agent.learner={' or '.join(names)}", lambda c: c.agent.learner in names)


_READOUT = _learner(*READOUTS)
_Q_LEARNING = _learner("q_learning")
_LEAST_SQUARES = _learner("least_squares")
_ACTOR_CRITIC = _learner(*ACTOR_CRITICS)
_PAPER_ACTOR = _learner("paper_actor_critic")
_OUR_ACTOR = _learner("actor_critic")
_MAZE = Need(f"env.id={MAZE_ID}", lambda c: c.env.id == MAZE_ID)
_NO_MAZE = Need("a task other than the maze", lambda c: c.env.id != MAZE_ID)
_LOOP = Need("a reservoir", lambda c: _READOUT.holds(c) and c.reservoir.enabled)


@dataclass(frozen=True)
class ReservoirConfig:
    enabled: bool = structural(True, "false feeds the learner the raw observation.", needs=_READOUT)
    nodes: int = structural(600, "Virtual nodes N.", within=(1, 100_000))
    delay_nodes: int | None = structural(
        None, "Delay τ, in node intervals; null is nodes − 1.", within=(1, 400_000)
    )
    theta: float = per_agent(5e-8, "Node interval θ.", within=_SECONDS)
    tau_low: float = per_agent(1 / (2e8 * math.pi), "Low-pass time constant.", within=_SECONDS)
    tau_high: float = per_agent(1 / (1e4 * math.pi), "High-pass time constant.", within=_SECONDS)
    beta: float = per_agent(1.0, "Modulator gain β.", within=(0, 100))
    kappa: float = per_agent(0.9, "Feedback strength κ; 0 opens the loop.", within=(-100, 100))
    phi: float = per_agent(-math.pi / 4, "Modulator offset φ, in radians.", within=(-100, 100))
    mu: float = per_agent(0.8, "Input gain μ.", within=(0, 100))
    bias: float = per_agent(1.0, "Input bias b.", within=(-100, 100))
    noise: float = per_agent(0.0, "Deviation that ξ gives x with the loop open.", within=(0, 10))
    substeps: int | None = per_agent(
        None, "Integration steps per node; null chooses for 0.5% error.", within=(1, MAX_SUBSTEPS)
    )
    mask: str = per_agent(
        "uniform",
        "Distribution of the mask's values on [−1, 1].",
        choices=("uniform", "binary", "multilevel"),
        needs=Need("no reservoir.mask_file", lambda c: not c.reservoir.mask_file),
    )
    mask_levels: int = per_agent(
        4,
        "Evenly spaced values of a multilevel mask.",
        within=(2, 65_536),
        needs=Need("reservoir.mask=multilevel", lambda c: c.reservoir.mask == "multilevel"),
    )
    mask_file: str | None = per_agent(
        None, "A .npy or CSV mask for all seeds: nodes rows, inputs + 1 columns.", is_file=True
    )
    detection_noise: float = per_agent(0.0, "Deviation added to each sample.", within=(0, 10))
    dac_bits: int | None = per_agent(None, "Bit depth of u(t); null is exact.", within=(1, 24))
    dac_range: float | None = per_agent(
        None,
        "The DAC clips at ± this; null is μ (inputs + |b|).",
        within=(1e-6, 1e6),
        needs=Need("reservoir.dac_bits", lambda c: c.reservoir.dac_bits is not None),
    )
    adc_bits: int | None = per_agent(
        None, "Bit depth of the samples; null is exact.", within=(1, 24)
    )
    adc_range: float | None = per_agent(
        None,
        "The ADC clips at ± this; null is β.",
        within=(1e-6, 1e6),
        needs=Need("reservoir.adc_bits", lambda c: c.reservoir.adc_bits is not None),
    )
    reset: bool = per_agent(False, "Return the loop to rest before each episode.")
    washout: int = per_agent(0, "Extra mask periods on an episode's first input.", within=(0, 1000))

    @property
    def delay(self) -> int:
        """τ/θ."""
        return self.delay_nodes or max(self.nodes - 1, 1)


def clock_slots(clocks: int) -> int:
    """Room is kept for at least two clocks, so that the paper's three cases share a batch."""
    return max(clocks, 2)


@dataclass(frozen=True)
class AgentConfig:
    learner: str = structural("q_learning", "The learning rule.", choices=READOUTS + ACTOR_CRITICS)
    alpha: float = per_agent(
        0.02,
        "Each paper's α: Q-learning's step size, or the sharpness of the maze's clocks.",
        within=(0, 1e6),
        needs=_learner("q_learning", *ACTOR_CRITICS),
    )
    gamma: float = per_agent(0.995, "Discount γ.", within=(0, 1))
    normalized: bool = per_agent(True, "Divide α by |x|², as in Eq. 6.", needs=_Q_LEARNING)
    pause_at_full_marks: bool = per_agent(
        False, "Stop updating while all remembered steps paid alike.", needs=_Q_LEARNING
    )
    batch_size: int = structural(
        64, "Transitions replayed, in turn, at every step.", within=(1, 65_536), needs=_Q_LEARNING
    )
    memory_size: int = structural(
        2000, "Steps that the replay memory spans.", within=(2, 16_000_000), needs=_READOUT
    )
    memory_dtype: str = structural(
        "float16", "Storage of node states.", choices=("float16", "float32"), needs=_READOUT
    )
    epsilon_start: float = per_agent(1.0, "ε in the first episode.", within=(0, 1), needs=_READOUT)
    epsilon_final: float = per_agent(0.01, "The limit of ε.", within=(0, 1), needs=_READOUT)
    epsilon_rate: float = per_agent(
        0.1, "ε approaches its limit as exp(−rate · episode).", within=(0, 100), needs=_READOUT
    )
    fit_interval: int = structural(
        100,
        f"Steps between fits, a multiple of {CHUNK}.",
        within=(CHUNK, 10**9),
        needs=_LEAST_SQUARES,
    )
    fit_iterations: int = structural(
        3, "Q-iterations in each fit.", within=(1, 10_000), needs=_LEAST_SQUARES
    )
    return_steps: int = structural(
        3, "Rewards summed before bootstrapping.", within=(1, 100), needs=_LEAST_SQUARES
    )
    ridge: float = per_agent(0.01, "Penalty on |W|².", within=(0, 1e9), needs=_LEAST_SQUARES)
    damping: float = per_agent(
        0.1, "Penalty on W's squared change in one fit.", within=(0, 1e9), needs=_LEAST_SQUARES
    )
    action_gap: float = per_agent(
        0.5,
        "Share of an action's deficit taken off its target.",
        within=(0, 1),
        needs=_LEAST_SQUARES,
    )
    target_return: float | None = per_agent(
        None,
        "Skip fits while the last episode scored this.",
        within=(-1e30, 1e30),
        needs=_LEAST_SQUARES,
    )
    clocks: int = per_agent(
        1,
        "The paper's N: clocks λ(t) in the actor.",
        within=(0, 256),
        needs=_ACTOR_CRITIC,
        shape=clock_slots,
    )
    eta: float = per_agent(0.2, "Learning rate η.", within=(0, 1e6), needs=_ACTOR_CRITIC)
    eta_clock: float = per_agent(
        0.2, "Learning rate of s and θ.", within=(0, 1e6), needs=_PAPER_ACTOR
    )
    temperature: float = per_agent(
        0.4, "Gibbs temperature T.", within=(1e-6, 1e6), needs=_ACTOR_CRITIC
    )
    sigma: float = per_agent(
        0.5, "Width σ of the radial bases.", within=(1e-3, 1e3), needs=_PAPER_ACTOR
    )
    eta_critic: float = per_agent(
        0.01, "The critic's learning rate.", within=(0, 1e6), needs=_OUR_ACTOR
    )
    trace_decay: float = per_agent(
        0.36, "Decay of the trace, per step.", within=(0, 1), needs=_OUR_ACTOR
    )
    optimism: float = per_agent(
        1.5, "The critic's first estimate.", within=(-100, 100), needs=_OUR_ACTOR
    )
    selectivity: float = per_agent(
        38.0, "How sharply the clocks tell times apart.", within=(0, 1e6), needs=_OUR_ACTOR
    )


@dataclass(frozen=True)
class EnvConfig:
    id: str = structural("CartPole-v0", "Any Gymnasium id with discrete actions, or module:Env-v0.")
    max_steps: int | None = structural(
        None, "Time limit; null is the task's own, else 1,000.", within=(1, 100_000), needs=_NO_MAZE
    )
    hide: tuple[str, ...] = structural((), "Observations to hide, by name.", needs=_READOUT)
    offset: tuple[float, ...] | None = per_agent(
        None,
        "Subtracted from each observation; null is the task's own.",
        within=(-1e30, 1e30),
        needs=_READOUT,
    )
    scale: tuple[float, ...] | None = per_agent(
        None,
        "Divides each observation; null is the task's own.",
        within=(1e-30, 1e30),
        needs=_READOUT,
    )
    layout: str = per_agent(
        "reconstruction",
        "A shipped maze, or random-N for the Nth generated one.",
        needs=Need("the maze, with no file", lambda c: _MAZE.holds(c) and not c.env.layout_file),
    )
    layout_file: str | None = per_agent(None, "Your own maze.", needs=_MAZE, is_file=True)
    schedule: str | None = per_agent(
        None, "The gate, a letter per step: o is open, x is closed.", needs=_MAZE
    )


@dataclass(frozen=True)
class Config:
    experiment: str = per_agent("cartpole", "The preset, a file in conf/experiment/.")
    seed: int = per_agent(0, "The first agent's seed.", within=(0, 2**62))
    num_seeds: int = per_agent(1, "Agents, with consecutive seeds.", within=(1, MAX_AGENTS))
    episodes: int = structural(300, "Episodes (trials) per agent.", within=(1, 10_000_000))
    device: str = structural("auto", "auto, cpu, cuda or cuda:N.")
    backend: str = structural(
        "auto",
        "Kernels; auto is Numba on a CPU and Triton on CUDA.",
        choices=("auto", "numba", "triton", "reference"),
    )
    memory_gb: float | None = structural(
        None, "Memory for one batch; null is most of what is free.", within=(1e-6, 1e6)
    )
    checkpoint_seconds: float = structural(
        300.0, "Least time between checkpoints; 0 is after every chunk.", within=(0, 1e9)
    )
    reservoir: ReservoirConfig = ReservoirConfig()
    agent: AgentConfig = AgentConfig()
    env: EnvConfig = EnvConfig()

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.num_seeds)

    def structure(self) -> tuple[object, ...]:
        """Equal for two configs exactly if their agents can share a batch."""
        values = flatten(self)
        return tuple(d.shape(values[key]) for key, d in declarations(Config).items() if d.shape)

    def unmet_need(self, key: str) -> str | None:
        """What the setting `key` lacks to have an effect, if anything."""
        needs = [declarations(Config)[key].needs]
        if key.startswith("reservoir.") and key != "reservoir.enabled":
            needs.insert(0, _LOOP)
        return next((need.text for need in needs if need and not need.holds(self)), None)
