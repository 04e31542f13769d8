"""The settings of the run itself, and those that every task has."""

from rc_rl.config.fields import Need, Quantity, per_agent, structural
from rc_rl.config.settings import Settings

CHUNK = 50  # steps between looks from the host
MAX_AGENTS = 1_000_000
MAX_EPISODE_STEPS = 100_000
_LEARNS = Need("learning=true", lambda run: run.learning)


class RunSettings(Settings):
    experiment: str = per_agent("cartpole", "The preset, a file in conf/experiment/.")
    seed: int = per_agent(0, "The first agent's seed.", within=(0, 2**62))
    num_seeds: int = per_agent(1, "Agents, with consecutive seeds.", within=(1, MAX_AGENTS))
    episodes: int = structural(
        300,
        "Episodes (trials) per agent.",
        within=(1, 10_000_000),
        in_evaluation=True,
        needs=Need("steps=null", lambda run: run.steps is None),
    )
    steps: int | None = structural(
        None,
        "Steps per agent, in all its copies of the task, as the budget in place of episodes.",
        within=(1, 10**9),
    )
    final_steps: int | None = structural(
        None,
        "Greedy steps after training, which give final_return; null is a tenth of training's, "
        "from 500 to 25,000, and none on a bench.",
        within=(0, 10**9),
        needs=_LEARNS,
    )
    evaluate_every: int | None = structural(
        None,
        "Steps between greedy evaluations in training; null is none.",
        within=(1, 10**9),
        needs=_LEARNS,
    )
    evaluation_episodes: int | None = structural(
        None,
        "Episodes of each evaluation; null is 5 to 20, by their length.",
        within=(1, 4096),
        needs=Need("evaluate_every", lambda run: run.evaluates),
    )
    stop_at_return: float | None = per_agent(
        None,
        "An agent ends once an evaluation reaches this. With no evaluate_every there are 20.",
        within=(-1e30, 1e30),
        shape=lambda target: target is None,
        needs=_LEARNS,
        quantity=Quantity("Target return"),
    )
    init: str | None = per_agent(
        None,
        "A run's folder: start from its trained agents, matched by seed.",
        shape=lambda folder: folder is None,
        quantity=Quantity("Start"),
    )
    init_point: int | None = per_agent(
        None,
        "Which point of that run, from 0; null is the one with these settings.",
        within=(0, MAX_AGENTS),
        needs=Need("init", lambda run: run.init is not None),
    )
    init_best: bool = per_agent(
        False,
        "Start from the best policies that its evaluations found, and not from the last.",
        needs=Need("init", lambda run: run.init is not None),
    )
    learning: bool = structural(True, "false plays the agents of init greedily, and unchanged.")
    retrain_seeds: int = per_agent(
        16, "Fresh seeds on which a search trains its best point again.", within=(0, MAX_AGENTS)
    )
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

    @property
    def evaluates(self) -> bool:
        return self.learning and bool(self.evaluate_every or self.stop_at_return is not None)

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.num_seeds)


class EnvConfig(Settings):
    """A task's own `Settings` extend this."""

    id: str = structural("CartPole-v0", "Any Gymnasium id, or module:Env-v0.")
    max_steps: int | None = structural(
        None,
        "Time limit; null is the task's own.",
        within=(1, MAX_EPISODE_STEPS),
        in_evaluation=True,
        quantity=Quantity("Time limit", unit="steps"),
    )
    solved_return: float | None = per_agent(
        None,
        "The mean return that counts as solved; null is the task's own, if that still holds.",
        within=(-1e30, 1e30),
    )
    processes: int | None = structural(
        None,
        "Processes that share the agents; null is one per core, and 1 is the caller alone.",
        within=(1, 1024),
        in_evaluation=True,
    )
