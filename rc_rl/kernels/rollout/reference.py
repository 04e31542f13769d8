"""The rollout's write in plain torch."""

import torch
from torch import Tensor


def run(
    features: Tensor,  # [B, steps, ≥ C, ≥ N], written at the slot
    notes: Tensor,  # [B, steps, ≥ C, NOTES + K], likewise
    slot: Tensor,  # [1] int64, advanced
    x: Tensor,  # [B · C, N]
    reward: Tensor,  # [B · C]
    active: Tensor,  # [B · C] bool, as are the next two
    last: Tensor,
    terminated: Tensor,
    choices: Tensor,  # [B · C, K], of any type
) -> None:
    agents, steps, _, _ = features.shape
    new = torch.cat([torch.stack([reward, active, last, terminated], 1), choices], 1)
    for table, rows in (features, x), (notes, new):
        by_agent = rows.view(agents, 1, -1, rows.shape[1])
        table[:, :, : by_agent.shape[2], : rows.shape[1]].index_copy_(1, slot, by_agent)
    slot.add_(1).remainder_(steps)
