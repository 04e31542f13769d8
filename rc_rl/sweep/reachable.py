"""What a worker, which is a new process, needs in order to find the components of this one."""

import pickle
import subprocess
import sys
from collections.abc import Iterable, Sequence

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rc_rl.errors import UserError
from rc_rl.pipeline import Config


def registrations(ids: Iterable[str]) -> dict[str, EnvSpec]:
    """Those of the ids that name no module. A script or a notebook may have registered them."""
    return {name: gymnasium.registry[name] for name in set(ids) if name in gymnasium.registry}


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
    registered = registrations(each.task.settings.id for each in asked.values())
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
    gymnasium.registry.update(registered)
    for values, meaning in asked:
        if (here := _meaning(Config.read(values))) != meaning:
            sys.exit(f"env.id={here[0]} is {here[1]} there, and not {meaning[1]}")


if __name__ == "__main__":
    try:
        _answer()
    except UserError as error:
        sys.exit(str(error))
