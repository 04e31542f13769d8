"""The detector in plain torch."""

import torch
from torch import Tensor

from rc_rl.kernels.random.reference import normal_pair
from rc_rl.kernels.reservoir.reference import quantize


def run(
    states: Tensor,  # [B, F], changed in the `nodes` columns from `first_column` on
    deviation: Tensor,  # [B, 1]
    adc_step: Tensor,  # [B, 1]: the spacing of the levels; 0 for no ADC
    adc_range: Tensor,  # [B, 1]
    keys: Tensor,  # [B, 1] int64
    first_draw: Tensor,  # [B] int64
    first_column: int,
    nodes: int,
) -> None:
    own = states[:, first_column : first_column + nodes]
    counters = first_draw[:, None] + torch.arange((nodes + 1) // 2, device=states.device)
    noise = torch.cat(normal_pair(keys, counters), 1)[:, :nodes]
    own.copy_(quantize(own + deviation * noise, adc_step, adc_range))
