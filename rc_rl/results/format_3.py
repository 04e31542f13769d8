"""What format 3 stored, in today's terms. The names here are frozen, whatever the code becomes."""

from typing import Any

import torch
from torch import Tensor

from rc_rl.config.keys import prefixed, under
from rc_rl.controllers import Controllers
from rc_rl.reservoirs.delay.loop import DelayLoop
from rc_rl.reservoirs.delay.substeps import from_uniform_substeps
from rc_rl.results.format_3_curves import as_it_was_read


def upgrade_settings(old: dict[str, Any]) -> dict[str, Any]:
    """Settings that are new say what was done then, and curves are read as they were then."""
    curves = {key: file for key, file in old.items() if key.endswith(".curve_file") and file}
    as_it_was = {"final_steps": 0, "env.action_origin": (0.0,), "env.action_masks": False}
    if "agent.rollout" in old:
        as_it_was |= {"agent.reuse": 1, "agent.foresight": 1.0, "agent.critic_step": 1.0}
    return as_it_was | old | {key: as_it_was_read(file) for key, file in curves.items()}


def upgrade_record(old: dict[str, Any]) -> dict[str, Any]:
    """Episodes were kept in the order of their ends, and none was played out."""
    agents, episodes = old["record.lengths"].shape
    copies = len(old["record.steps"]) // agents
    return old | {
        "record.turns": torch.arange(-episodes, 0).expand(agents, -1),
        "record.next_turns": old["record.steps"] * copies + torch.arange(copies).repeat(agents),
        "record.in_budget": old["record.active"],
    }


def upgrade_checkpoint(old: dict[str, Any], agents: Controllers) -> dict[str, Any]:
    """`agents` are those that will load it, and give the sizes."""
    state = dict(old)
    for path, loop in agents.reservoir.named_modules():
        if isinstance(loop, DelayLoop):
            # A name had its path only if another loop had the same.
            found = under("reservoir.", old) | under(f"reservoir.{path}.", old)
            new = from_uniform_substeps(found, loop)
            if new.pop("matrices", None) is not None:  # format 1, whose constants tell of an edit
                stored, own = new["coefficients"], loop.coefficients.cpu()
                new["coefficients"] = own.where(stored.isclose(own, atol=1e-6), stored)
            state |= prefixed(f"reservoir.{path}." if path else "reservoir.", new)
    if "learner.novelty_critic" in old:
        state |= prefixed("learner.", _natural_actor_critic(under("learner.", old), agents))
    return state


def _natural_actor_critic(old: dict[str, Tensor], agents: Controllers) -> dict[str, Tensor]:
    """Its features and copies were padded, and one table held all else of the rollout."""
    size, notes = agents.features, old["notes"][:, :, : agents.copies]
    features, choices = old["features"][:, :, : agents.copies, :size], notes[..., 4:]
    if "deviation" in old:  # of a real action, it held only the noise
        choices = features @ old["actor"][:, None].mT + old["deviation"][:, None] * choices
    return {
        "features": features,
        **dict(zip(("rewards", "played", "last", "terminated"), notes.unbind(3), strict=False)),
        "choices": choices,
        "log_chances": torch.zeros_like(notes[..., 0]),
        "centre": torch.zeros_like(old["overall_mean"][:, None, :size]),
        "updates": old["updates"].max().expand(agents.agents),
        "overall_mean": old["overall_mean"][:, None, :size],
        "overall_covariance": old["overall_covariance"][:, :size, :size],
        "recent_covariance": old["recent_covariance"][:, :size, :size],
        "spare_damping": torch.zeros(agents.agents, 1, 1),
        "critics": torch.cat([old["critic"], old["novelty_critic"]], 1)[..., :size],
        "next_reward": torch.zeros_like(old["critic"][..., :size]),
        "evidence": torch.zeros(agents.agents, 4, 1),
        "reach": torch.ones_like(old["actor"][:, None, :, 0]),
        "units": old.get("deviation", torch.ones_like(old["actor"][:, None, :, 0])),
    }
