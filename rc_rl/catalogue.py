"""The settings of every shipped component."""

from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from rc_rl.agents import LEARNERS, Learner, learner_part
from rc_rl.agents.inputs import Inputs
from rc_rl.config import EnvConfig, RunSettings, Settings
from rc_rl.config.fields import Declaration
from rc_rl.config.keys import prefixed
from rc_rl.config.settings import declared_by
from rc_rl.envs import GymnasiumTask, Maze
from rc_rl.envs.maze.batched import MAZE_ID
from rc_rl.reservoirs import Reservoir
from rc_rl.reservoirs.kinds import KINDS, reservoir_part


class Section(NamedTuple):
    """The settings of one shipped component, by dotted key."""

    title: str
    declarations: dict[str, Declaration]
    defaults: dict[str, Any]


@cache
def shipped() -> list[Section]:
    """For `--help`, and to tell a setting that is not in use from one that does not exist."""

    def section(title: str, prefix: str, settings: type[Settings], base: Any = Settings) -> Section:
        """Less what it merely inherits from `base`."""
        declared = declared_by(settings)
        own = {key: each for key, each in declared.items() if each != declared_by(base).get(key)}
        defaults = {key: attrgetter(key)(settings) for key in own}
        return Section(title, prefixed(prefix, own), prefixed(prefix, defaults))

    sections = [
        section("the run", "", RunSettings),
        section("every task", "env.", EnvConfig),
        section("a Gymnasium environment", "env.", GymnasiumTask.Settings, EnvConfig),
        section(f"env.id={MAZE_ID}", "env.", Maze.Settings, EnvConfig),
        section("the inputs of a reservoir", "env.", Inputs.Settings),
        section("a reservoir", "reservoir.", Reservoir.Settings),
    ]
    for kind in KINDS:
        settings = reservoir_part({"reservoir.kind": kind}).component.Settings
        sections.append(
            section(f"reservoir.kind={kind}", "reservoir.", settings, Reservoir.Settings)
        )
    sections.append(section("a learner", "agent.", Learner.Settings))
    for name in LEARNERS:
        settings = learner_part({"agent.learner": name}).component.Settings
        sections.append(section(f"agent.learner={name}", "agent.", settings, Learner.Settings))
    return sections


def shipped_keys() -> set[str]:
    return {key for section in shipped() for key in section.declarations}
