"""The trace's update in plain torch."""

from torch import Tensor


def run(
    weights: Tensor,  # [M], advanced: those of all agents
    places: Tensor,  # [B, T] int64: distinct indices into them
    trace: Tensor,  # [B, T]
    change: Tensor,  # [B, 1]: η δ
) -> None:
    weights.index_add_(0, places.view(-1), (trace * change).view(-1))
