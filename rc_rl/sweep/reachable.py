"""What a worker, which is a new process, needs in order to find the components of this one."""

import pickle
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rc_rl.envs.gym.factories import HANDED
from rc_rl.errors import UserError
from rc_rl.pipeline import Config


class Registered(NamedTuple):
    """The tasks that name no module. A script or a notebook has registered or handed them over."""

    ids: dict[str, EnvSpec]
    factories: dict[str, Any]

    @classmethod
    def for_points(cls, settings: Iterable[Mapping[str, Any]]) -> Self:
        names = {each.get(key) for each in settings for key in ("env.id", "env.factory")}
        known: list[dict[str, Any]] = [gymnasium.registry, HANDED]
        return cls(*({name: each[name] for name in each.keys() & names} for each in known))

    def install(self) -> None:
        gymnasium.registry.update(self.ids)
        HANDED.update(self.factories)


def check_reachable(configs: Sequence[Config]) -> None:
    """Ask a new process, unless every component is one of our own batched ones."""
    from cloudpickle import dumps  # which is how submitit will send them

    asked = {
        str(_meaning(each)): each
        for each in configs
        if any(":" in name for name in _meaning(each)[2:])
        or each.has_own_components
        or not each.task.component.on_device
    }
    if not asked:
        return
    registered = Registered.for_points(each.values for each in asked.values())
    try:
        question = dumps((registered, [(each.values, _meaning(each)) for each in asked.values()]))
    except (pickle.PicklingError, TypeError) as error:
        raise _unreachable(str(error)) from None
    answer = subprocess.run([sys.executable, "-m", __name__], input=question, capture_output=True)
    if answer.returncode:
        raise _unreachable(answer.stderr.decode(errors="replace").strip().rpartition("\n")[2])


def _unreachable(cause: str) -> UserError:
    return UserError(
        f"A worker would not find what this program has ({cause[:200]}). Put your code in a module "
        "on PYTHONPATH, and name it as module:Env-v0 or module:Class."
    )


def _meaning(config: Config) -> list[str]:
    """What its id stands for, and every module that it names."""
    task, named = config.task, [str(value) for value in config.values.values() if ":" in str(value)]
    return [task.settings.id, task.component.identity(task.settings), *named]


def _answer() -> None:
    registered, asked = pickle.load(sys.stdin.buffer)
    registered.install()
    for values, meaning in asked:
        if (here := _meaning(Config.read(values))) != meaning:
            sys.exit(f"env.id={here[0]} is {here[1]} there, and not {meaning[1]}")


if __name__ == "__main__":
    try:
        _answer()
    except UserError as error:
        sys.exit(str(error))
