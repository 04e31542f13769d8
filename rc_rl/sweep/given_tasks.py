"""A task that is given as `env=`: for a new run, and again for one that is stored."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from rc_rl.config.settings import named_code
from rc_rl.envs.gym import factories
from rc_rl.envs.gym.inspection import inspect
from rc_rl.envs.gym.making import GymnasiumSettings
from rc_rl.envs.task import id_of
from rc_rl.errors import UserError
from rc_rl.results import RunFolder


def settings_for(env: Any, others: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that stand for `env`, beside the `others` that were given."""
    if name := env if isinstance(env, str) else id_of(env):
        return {"env.id": name}
    factory = factories.as_factory(env)
    plain = factories.plain_name(factory)
    own = {
        "env.id": factories.PREFIX + (plain or "env"),
        "env.factory": factories.hand_over(factory),
    }
    if not others.get("env.id", factories.PREFIX).startswith(factories.PREFIX):
        raise UserError(f"Give env or env.id. To name an env, write env.id={factories.PREFIX}NAME.")
    if "env.id" in others:
        own["env.id"] = others["env.id"]
    elif earlier := _id_in_the_earlier_run(others.get("init"), own["env.factory"], bool(plain)):
        return own | {"env.id": earlier}
    facts = inspect(GymnasiumSettings.read({**others, **own}, "env."))
    if not plain and "env.id" not in others:
        own["env.id"] = f"{factories.PREFIX}{facts.identity}.{facts.signature}"
    return own | ({"agent.copies": facts.vector_size} if facts.vector_size > 1 else {})


def _id_in_the_earlier_run(init: Any, factory: str, has_a_name: bool) -> str | None:
    """Return the id of the task of `init` that this `factory` hands over again, if it does.

    It is tried with that task's settings. An id that was typed has no digest to compare.
    """
    try:
        run = RunFolder.open(init) if init else None
    except UserError:  # planning says what is wrong with it
        return None
    for stored in map(run.settings, range(len(run.plan.points))) if run else ():
        name, theirs = stored["env.id"], stored.get("env.factory")
        if theirs == factory:
            return name
        if theirs and not has_a_name:
            with suppress(UserError):
                facts = inspect(GymnasiumSettings.read({**stored, "env.factory": factory}, "env."))
                own, _, digest = name.removeprefix(factories.PREFIX).partition(".")
                has_its_spaces = facts.spec.found["env.spaces"] == stored["env.spaces"]
                if has_its_spaces and (own != facts.identity or digest == facts.signature):
                    return name
    return None


@contextmanager
def handed_again(run: RunFolder, env: Any, trains: bool = False) -> Iterator[None]:
    """Let `env` play as a stored run's task. A sweep over several takes a list, in its order."""
    names = dict.fromkeys(point.settings.get("env.factory") for point in run.plan.points)
    keys = [key for key in names if key]
    given = [] if env is None else env if isinstance(env, list | tuple) else [env]
    if given and len(given) != len(keys):
        remedy = f"Give a list of {len(keys)}." if keys else "Its env.id is enough, so give none."
        raise UserError(f"{run.name} was trained on {len(keys)} tasks given as env. {remedy}")
    code = [
        named_code("--env", each, "my_module:make_env") if isinstance(each, str) else each
        for each in given
    ]
    by_name = dict(zip(keys, map(factories.as_factory, code), strict=False))
    with factories.standing_in(by_name, trains):
        yield
