"""An agent's whole config: the run's settings, and task → inputs → reservoir → learner.

This is the one place that puts the components together. All else sees only their protocols.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch

from rc_rl.agents import Learner, learner_part
from rc_rl.agents.inputs import Inputs, RawInputs
from rc_rl.catalogue import shipped
from rc_rl.config import RunSettings, Settings
from rc_rl.config.fields import Declaration
from rc_rl.config.keys import is_in_a_loop, own_name
from rc_rl.config.run import CHUNK
from rc_rl.config.settings import Part
from rc_rl.envs import Criterion, Environment, TaskSpec, task_part
from rc_rl.errors import UserError
from rc_rl.reservoirs import Reservoir
from rc_rl.reservoirs.direct import Direct
from rc_rl.reservoirs.kinds import reservoir_part

STEP_BYTES = 4000  # per copy of a task: a chunk's draws, and the small temporaries of a step
USUAL_EPISODE = 200  # steps, for a learner that plans by a budget of episodes
USUAL_EVALUATIONS, MOST_EVALUATIONS = 20, 10_000


@dataclass(frozen=True)
class Config:
    run: RunSettings
    task: Part[Environment]
    inputs: Part[RawInputs]
    reservoir: Part[Reservoir]
    learner: Part[Learner]

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> Self:
        """From flat `values`. Each component takes its own keys, and defaults for the rest."""
        learner = learner_part(values)
        inputs: Part[RawInputs] = Part(RawInputs, Settings())
        reservoir: Part[Reservoir] = Part(Direct, Settings())
        if learner.component.uses_reservoir:
            inputs, reservoir = Part.read(Inputs, values, "env."), reservoir_part(values)
        return cls(RunSettings.read(values), task_part(values), inputs, reservoir, learner)

    def changed(self, values: Mapping[str, Any]) -> Self:
        """Return it with other `values`. A change to a reservoir reaches each of its loops."""
        in_each_loop = {each: values[key] for key in values for each in self.reached_by(key)}
        return self.read({**self.values, **in_each_loop, **values}) if values else self

    def as_stated(self) -> Self:
        """Return it without the variation that only training has."""
        keys = [key for key, declared in self.declarations.items() if declared.only_in_training]
        return self.changed({key: 0 for key in keys if self.values[key]})

    def without_learning(self) -> Self:
        """Return it with a learner that holds only what greedy play needs."""
        learner = self.learner.component
        return replace(self, learner=Part(learner, learner.for_playing(self.learner.settings)))

    def for_playing(self, changes: Mapping[str, Any]) -> Self:
        """Return it for a trained agent in one copy of its task, on the CPU."""
        here = {"device": "cpu", "backend": "auto", "steps": None, "agent.copies": 1}
        config = self.as_stated().changed(here | {**changes})
        config.check()
        return config.without_learning()

    def without_seeds(self) -> Self:
        """With the default `seed` and `num_seeds`, so that equal points compare equal."""
        return replace(self, run=replace(self.run, seed=0, num_seeds=1))

    def _sections(self) -> Iterator[tuple[str, Settings]]:
        yield "", self.run
        yield "reservoir.", self.reservoir.settings
        yield "agent.", self.learner.settings
        yield "env.", self.task.settings
        yield "env.", self.inputs.settings

    @cached_property
    def values(self) -> dict[str, Any]:
        """Every setting of these components, by dotted key."""
        return {p + key: v for p, own in self._sections() for key, v in own.values().items()}

    @property
    def declarations(self) -> dict[str, Declaration]:
        return {p + key: v for p, own in self._sections() for key, v in own.declarations().items()}

    @cached_property
    def unmet_needs(self) -> dict[str, str]:
        """The keys among `values` that have no effect, and what each would need."""
        unmet = {p + key: v for p, own in self._sections() for key, v in own.unmet_needs().items()}
        reservoir = self.reservoir
        if need := reservoir.component.need_for_a_learned_mask(reservoir.settings):
            unmet |= dict.fromkeys(self.values.keys() & {"agent.learn_mask"}, need)
        return unmet

    @property
    def has_own_components(self) -> bool:
        """Whether a user's class runs inside the step. A Gymnasium environment runs outside it."""
        chosen = [v for key, v in self.values.items() if key.endswith((".kind", ".learner"))]
        task_is_shipped = self.task.component.__module__.startswith("rc_rl.")
        return not task_is_shipped or any(":" in str(name) for name in chosen)

    @property
    def on_hardware(self) -> bool:
        return self.reservoir.component.is_hardware

    def without_hardware(self) -> Self:
        """For trials of the other components, with the default loop in the place of a bench."""
        return self.changed({"reservoir.kind": Reservoir.Settings.kind} if self.on_hardware else {})

    def reached_by(self, key: str) -> list[str]:
        """The keys that `key` stands for here: itself, or a reservoir's setting in each loop."""
        return [each for each in self.values if is_in_a_loop(each, key)] or [key]

    def files(self) -> list[str]:
        """The user's files that its settings name."""
        keys = [key for key, declared in self.declarations.items() if declared.is_file]
        return [self.values[key] for key in keys if self.values[key]]

    def why_unused(self, key: str) -> str | None:
        """Why the setting `key` has no effect on this agent, if it has none."""
        if key in self.values:
            return f"it needs {self.unmet_needs[key]}" if key in self.unmet_needs else None
        if any(own_name(known) == own_name(key) for known in self.values if "." in known):
            return "what it would set has a value of its own, or is not in use"
        owners = [each.title for each in shipped() if key in each.declarations]
        return f"it belongs to {' or '.join(owners) or 'another component'}, which is not in use"

    @cached_property
    def spec(self) -> TaskSpec:
        return self.task.component.describe(self.task.settings)

    @property
    def criterion(self) -> Criterion | None:
        typed = self.task.settings.solved_return
        return self.spec.criterion if typed is None else Criterion(typed)

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        return self.inputs.component.names(self.inputs.settings, self.spec)

    @property
    def nodes(self) -> int:
        return self.reservoir.component.size(self.reservoir.settings, self.input_names)

    @cached_property
    def learner_settings(self) -> Any:
        """With what was left to follow from the budget filled in."""
        return self.learner.component.for_budget(self.learner.settings, self.planned_steps)

    @property
    def planned_steps(self) -> int:
        return self.run.steps or self.run.episodes * min(self.spec.max_steps, USUAL_EPISODE)

    @property
    def evaluation_interval(self) -> int:
        """The steps between greedy evaluations in training, or 0 if it has none."""
        usual = max(self.planned_steps // USUAL_EVALUATIONS, CHUNK * self.copies)
        return (self.run.evaluate_every or usual) if self.run.evaluates else 0

    @property
    def copies(self) -> int:
        """Of the task, for each agent."""
        return self.learner.component.copies(self.learner.settings)

    @property
    def features(self) -> int:
        """What the learner sees: the node states, and a 1 if it or the reservoir needs one."""
        learner = self.learner.component
        wanted = learner.needs_constant or self.reservoir.component.needs_constant
        return self.nodes + (wanted and learner.uses_reservoir)

    def check(self) -> None:
        """Raise a UserError if these components cannot be trained together."""
        if not (self.run.learning or self.run.init):
            raise UserError("learning=false would play untrained agents. Give init=DIR.")
        self.learner.component.check(self.learner.settings, self.spec)
        self.reservoir.component.check(self.reservoir.settings, self.input_names)

    def check_budget(self) -> None:
        """Raise a UserError if no agent could learn anything in it."""
        least, run = self.learner.component.least_steps(self.learner.settings), self.run
        if run.learning and (run.steps or run.episodes * self.spec.max_steps) < least:
            budget = f"steps={run.steps}" if run.steps else f"episodes={run.episodes}"
            raise UserError(f"{budget} is too little for one update. Give steps={least} or more.")

    def check_evaluations(self) -> None:
        """Raise a UserError if it cannot be evaluated in training as it asks."""
        if not (interval := self.evaluation_interval):
            return
        if self.on_hardware:
            raise UserError(
                "evaluate_every and stop_at_return would disturb a bench in the middle of an "
                "episode. Train in stages with init, and run `rc-rl evaluate` between them."
            )
        least = max(CHUNK * self.copies, (self.run.steps or 0) // MOST_EVALUATIONS)
        if interval < least:
            raise UserError(f"evaluate_every={interval} is too often. Give {least} or more.")

    def check_playable(self) -> None:
        """Raise a UserError if this process knows the task only from a run's notes."""
        if cause := self.task.component.why_unplayable(self.task.settings):
            raise UserError(cause)

    def structure(self) -> tuple[object, ...]:
        """Equal for two configs exactly if their agents can share a batch."""
        parts = (self.task, self.inputs, self.reservoir, self.learner)
        shapes = (self.spec.names, self.spec.actions, self.spec.max_steps)
        return self.run.structure(), shapes, *((p.component, p.settings.structure()) for p in parts)

    def bytes_per_agent(self) -> int:
        """Of its components, at their peak."""
        reservoir, learner, inputs = self.reservoir, self.learner, len(self.input_names)
        shared = reservoir.component.shared_bytes(reservoir.settings, inputs)
        per_copy = (
            self.task.component.bytes_per_agent(self.task.settings)
            + self.inputs.component.bytes_per_agent(self.inputs.settings, self.spec)
            + reservoir.component.bytes_per_agent(reservoir.settings, inputs)
            - shared
            + 4 * self.features
            + STEP_BYTES
        )
        own = learner.component.bytes_per_agent(self.learner_settings, self.features, self.spec)
        return self.copies * per_copy + shared + own

    def workspace_bytes(self, device: torch.device) -> int:
        """Memory that a batch needs whatever its size."""
        learner = self.learner.component
        return learner.workspace_bytes(self.learner_settings, self.features, self.spec, device)
