"""A task that is given as `env=`: for a new run, and again for one that is stored."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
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
    facts = inspect(GymnasiumSettings.read({**others, **own}, "env."))
    if not plain and "env.id" not in others:
        own["env.id"] = f"{factories.PREFIX}{facts.identity}.{facts.signature}"
    return own | ({"agent.copies": facts.vector_size} if facts.vector_size > 1 else {})


@contextmanager
def handed_again(run: RunFolder, env: Any) -> Iterator[None]:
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
    with factories.standing_in(dict(zip(keys, map(factories.as_factory, code), strict=False))):
        yield
