"""What the step loop needs of a batch of reservoirs, and their use on their own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from rc_rl import config
from rc_rl.config import Quantity, per_agent, structural
from rc_rl.config.keys import leaves, prefixed, unknown_key
from rc_rl.config.settings import declared_by
from rc_rl.errors import UserError
from rc_rl.kernels import Launcher
from rc_rl.state import Stateful, default_dtype

LAST_ACTION = "last_action_"  # how the names of those inputs begin; they follow the others
FLAT = 0.1  # of its steepest slope: a node with less is saturated
OVERLOAD = 9e37  # an instrument reports an overload as 9.9e37, and no reading as 9.91e37


class ReservoirSettings(config.Settings):
    kind: str = structural(
        "electro_optic",
        "One of the reservoirs below, or module:Class.",
        in_evaluation=True,
        quantity=Quantity("Reservoir"),
    )
    enabled: bool = structural(
        True, "false feeds the learner the scaled observation.", quantity=Quantity("Reservoir")
    )


class NodeSettings(ReservoirSettings):
    """Of one reservoir with nodes of its own, as opposed to several joined."""

    nodes: int = structural(600, "Nodes N.", within=(1, 100_000), quantity=Quantity("Nodes", "N"))
    reset: bool = per_agent(False, "Return to rest before each episode.", in_evaluation=True)
    washout: int = per_agent(
        0,
        "Extra periods on an episode's first input.",
        within=(0, 1000),
        in_evaluation=True,
        quantity=Quantity("Wash-out", unit="periods"),
    )


class BenchSheet(NamedTuple):
    """What a lab needs to build one delay loop, and to drive it with one input."""

    parameters: list[tuple[str, Any, str]]  # name, value in SI units, unit
    input_names: list[str]
    mask: np.ndarray  # [nodes, inputs + 1]
    levels: np.ndarray  # [nodes]
    idle_levels: np.ndarray  # those with no input
    is_a_filtered_loop: bool = True  # as a build sheet describes


class Response(ABC):
    """A loop's response to small changes, along n = T periods × C copies of B agents' episodes.

    Attributes:
        sources: [B, n, inputs + 1]: the levels are these times the mask.
    """

    sources: Tensor

    @abstractmethod
    def change_of_states(self, change_of_levels: Tensor) -> Tensor:
        """Both are [B, n, nodes]."""

    @abstractmethod
    def gradient_for_levels(self, gradient_for_states: Tensor) -> Tensor:
        """Apply the transpose of `change_of_states`."""


class LearnableMask(NamedTuple):
    """A mask that a learner may change in place.

    `response` takes a slice of the agents, their inputs and states [B, T, C, …] for the whole
    reservoir, and which periods `begin` an episode [B, T, C].
    """

    rows: Tensor  # [B, inputs + 1, nodes]
    nodes: slice  # its loop's, among those of the whole reservoir
    response: Callable[[slice, Tensor, Tensor, Tensor], Response]


class Reservoir(Stateful, ABC):
    """B independent reservoirs, starting at rest. A subclass makes its tensors in `build`.

    Args:
        seeds: One per reservoir. It fixes the mask and the noise.
        inputs: The length of an input vector, or the names of its entries.
        configs: `Settings` per reservoir for `settings` to change; the defaults if None.
        copies: Each seed and config comes this many times in a row, for as many copies of one
            agent's task. `build` may keep a constant once for all of them, and use it with `dot`.
        backend: "auto", "numba", "triton" or "reference".
        settings: Keys as under `reservoir.`, each one value or a sequence of one per seed.
    """

    Settings: ClassVar[type[Any]] = ReservoirSettings
    needs_constant: ClassVar[bool] = False  # its states have no offset, so a readout needs a 1
    is_hardware: ClassVar[bool] = False  # one agent at a time, and a step that cannot be replayed
    _output_dtype = torch.float32

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "step" in vars(cls) and "step_into" not in vars(cls):  # a parent's would bypass it
            cls.step_into = Reservoir.step_into  # type: ignore[method-assign]

    def __init__(
        self,
        seeds: Sequence[int],
        inputs: int | Sequence[str],
        *,
        configs: Sequence[Any] | None = None,
        copies: int = 1,
        backend: str = "auto",
        **settings: Any,
    ) -> None:
        super().__init__()
        seeds = [int(seed) for seed in seeds]
        self.input_names = list(inputs) if isinstance(inputs, Sequence) else [""] * inputs
        self.agents, self.inputs = len(seeds), len(self.input_names)
        self.copies = copies
        if not self.agents or not self.inputs:
            raise UserError("A reservoir needs at least one seed and one input.")
        if settings or configs is None:
            configs = _changed(configs or [self.Settings.read({})] * self.agents, settings)
        distinct = set(configs)
        if len({each.structure() for each in distinct}) > 1:
            first = configs[0]
            other = next(each for each in configs if each.structure() != first.structure()).values()
            keys = [key for key, value in first.values().items() if other.get(key) != value]
            shared = " and ".join(key for key in keys if first.declarations()[key].shape)
            raise UserError(
                f"Reservoirs in one batch must share {shared or ' or '.join(keys)}. Make one for "
                "each value."
            )
        self.nodes = self.size(configs[0], self.input_names)
        self._made_from = configs, seeds
        with default_dtype(torch.float32):
            self.build(configs, seeds)
        self.use_launcher(Launcher(backend))

    @classmethod
    def size(cls, settings: Any, input_names: Sequence[str]) -> int:
        """The length of a vector of node states."""
        return settings.nodes

    @classmethod
    def check(cls, settings: Any, input_names: Sequence[str]) -> None:
        """Raise a UserError if the settings do not fit each other, or these inputs."""

    @classmethod
    def describe(cls, settings: Any) -> str:
        """Return what a reader should know of the hardware that is simulated, in a few words."""
        return ""

    @classmethod
    def need_for_a_learned_mask(cls, settings: Any) -> str | None:
        """Return what it would need to have any `learnable_masks`, if it has none."""
        return "a delay loop"

    @classmethod
    def bytes_per_agent(cls, settings: Any, inputs: int) -> int:
        """By default, the tensors of a reservoir built for the purpose, and as much for work."""
        return 2 * sum(each.nbytes for each in cls([0], inputs, configs=[settings]).buffers())

    @classmethod
    def shared_bytes(cls, settings: Any, inputs: int) -> int:
        """The part of `bytes_per_agent` that is kept once for all of an agent's copies."""
        return 0

    @abstractmethod
    def build(self, settings: Sequence[Any], seeds: Sequence[int]) -> None:
        """Make the constants and the state. `self.inputs` and `self.nodes` are set."""

    @abstractmethod
    def step(self, inputs: Tensor, active: Tensor, continuing: Tensor) -> Tensor:
        """[B, inputs] → [B, nodes], in float32. The next call may overwrite the result.

        The states of reservoirs that are not `active` [B] no longer matter. Where `continuing`
        [B] is false, this is an episode's first input.
        """

    def step_into(
        self, features: Tensor, first: int, inputs: Tensor, active: Tensor, continuing: Tensor
    ) -> None:
        """Write a `step` into the columns of `features` from `first` on, as a kernel can."""
        states, shape = self.step(inputs, active, continuing), (self.agents, self.nodes)
        if states.shape != shape:
            raise UserError(
                f"{type(self).__name__}.step gives the shape {tuple(states.shape)}; it needs "
                f"{shape}: a row for each agent, and a column for each node."
            )
        features[:, first : first + self.nodes].copy_(states)

    def play_episodes(self, inputs: Tensor, active: Tensor, continuing: Tensor) -> Tensor:
        """Take T steps whose inputs are all known. All tensors are [T, B, …]."""
        steps = zip(inputs, active, continuing, strict=True)
        return torch.stack([self.step(*each).clone() for each in steps])

    def note_steps(self, steps: Mapping[str, Tensor]) -> None:
        """Hardware records what the task and the agent did in the latest steps [T, B, …]."""

    def policy(self) -> dict[str, Tensor]:
        """Views of the constants, each [B, ...], to save with the trained weights."""
        return {}

    def learnable_masks(self) -> list[LearnableMask]:
        """Hand over the masks that can learn. From then on they are part of the checkpoint."""
        return []

    def for_the_player(self) -> dict[str, Any]:
        """Return what `rc_rl/analysis/player.py` needs to simulate the first reservoir."""
        raise UserError(f"{type(self).__name__} cannot be simulated in NumPy.")

    def seconds_per_step(self) -> float:
        """Return the time that the first agent's delay loops take for one input, on a bench."""
        return 0.0

    def bench_sheets(self, inputs: Tensor, states: Tensor) -> dict[str, BenchSheet]:
        """Describe the first agent's delay loops, by name, at the step with these tensors."""
        return {}

    def saturated(self, inputs: Tensor, states: Tensor) -> Tensor | None:
        """Return [B, nodes] bool: which nodes hardly respond at this step, if it can say."""

    def drifted(self) -> dict[str, Tensor]:
        """Return how far it has drifted, with a row for each agent and not for each copy."""
        return {}

    def hold_drift(self, drifted: Mapping[str, np.ndarray]) -> None:
        """Stop drifting, where reservoirs with these settings and seeds had `drifted` to."""

    def failed(self) -> Tensor | None:
        """[B] bool: whose latest step went beyond what its model covers. None if none can."""

    def failure_of(self, row: int) -> str | None:
        """Why a reservoir has `failed`, if it has."""

    def record_into(self, folder: Path) -> None:
        """Where hardware should keep all that it plays and receives."""

    def close(self) -> None:
        """Release what is not a tensor."""

    def forward(self, inputs: Tensor) -> Tensor:
        """[B, inputs] → [B, nodes]: one period."""
        inputs = self._as_inputs(inputs, (self.agents, self.inputs), "a row for each seed")
        return self.run(inputs[:, None])[:, 0]

    def run(self, inputs: Tensor | np.ndarray) -> Tensor:
        """[B, T, inputs] → [B, T, nodes]: T periods, going on from the present state."""
        shape = (self.agents, "T", self.inputs)
        inputs = self._as_inputs(inputs, shape, "a sequence of T inputs for each seed")
        states = inputs.new_empty((*inputs.shape[:2], self.nodes))
        with default_dtype(torch.float32):
            self._run_into(states, inputs)
        if (failed := self.failed()) is not None and failed.any():
            row = int(failed.byte().argmax())
            raise UserError(f"In row {row}, {self.failure_of(row)}.")
        return states.to(dtype=self._output_dtype)

    def _run_into(self, states: Tensor, inputs: Tensor) -> None:
        always = inputs.new_ones(self.agents, dtype=torch.bool)
        for period, each in enumerate(inputs.transpose(0, 1).contiguous()):
            states[:, period] = self.step(each, always, always)

    def _as_inputs(self, inputs: Any, shape: tuple[int | str, ...], meaning: str) -> Tensor:
        device = next((buffer.device for buffer in self.buffers()), None)
        inputs = torch.as_tensor(inputs, dtype=torch.float32, device=device).detach()
        sizes = zip(inputs.shape, shape, strict=False)
        if inputs.dim() != len(shape) or any(wanted not in (size, "T") for size, wanted in sizes):
            raise UserError(
                f"The input has shape {tuple(inputs.shape)}; this reservoir takes "
                f"({', '.join(map(str, shape))}), {meaning}."
            )
        if not inputs.isfinite().all():
            raise UserError("The input is not finite. Fix it, or leave out those periods.")
        return inputs

    def reset(self) -> None:
        """Return to rest. Noise and drift run on, as they would on a bench."""
        configs, seeds = self._made_from
        fresh = type(self)(seeds, self.input_names, configs=configs, copies=self.copies)
        self.restore(fresh.checkpoint())

    def __setattr__(self, name: str, value: Any) -> None:
        if name in declared_by(self.Settings) and "launch" in self.__dict__ and not self._loading:
            raise UserError(
                f"{name} is fixed once a reservoir is made. Make another with {name}=…."
            )
        super().__setattr__(name, value)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """`.half()` and `.double()` set the type of the result, and not of the arithmetic."""
        self.__dict__["_output_dtype"] = fn(torch.empty(0, dtype=self._output_dtype)).dtype
        return super()._apply(fn, recurse)

    def extra_repr(self) -> str:
        return f"agents={self.agents}, inputs={self.inputs}, nodes={self.nodes}"


def _changed(configs: Sequence[Any], settings: dict[str, Any]) -> list[Any]:
    """Each of `configs`, with its own value of each keyword."""
    columns = {}
    for key, value in leaves(settings):
        value = value.tolist() if isinstance(value, Tensor | np.ndarray | np.generic) else value
        is_a_list = isinstance(configs[0].values().get(key), tuple)  # for every seed alike
        per_seed = isinstance(value, list | tuple | range) and not is_a_list
        columns[key] = value if per_seed else [value] * len(configs)
        if len(columns[key]) != len(configs):
            raise UserError(f"{key} has {len(value)} values; give one, or one for each seed.")
    changed = []
    for b, each in enumerate(configs):
        usual = each.read({}).values()
        kept = {key: value for key, value in each.values().items() if value != usual.get(key)}
        own = kept | {key: values[b] for key, values in columns.items()}
        changed.append(each.read(prefixed("reservoir.", own), "reservoir."))
    known = changed[0].values()
    if unknown := [key for key in columns if key not in known]:
        raise unknown_key(f"reservoir.{unknown[0]}", prefixed("reservoir.", known))
    return changed
