"""The detector in plain torch."""

import torch
from torch import Tensor

from rc_rl.kernels.random.reference import normal_pair
from rc_rl.kernels.reservoir.reference import quantize


def run(
    states: Tensor,  # [B, N]
    deviation: Tensor,  # [B, 1]
    adc_step: Tensor,  # [B, 1]: the spacing of the levels; 0 for no ADC
    adc_range: Tensor,  # [B, 1]
    keys: Tensor,  # [B, 1] int64
    first_draw: Tensor,  # [B] int64
    samples: Tensor,  # [B, N], written
) -> None:
    nodes = states.shape[1]
    counters = first_draw[:, None] + torch.arange((nodes + 1) // 2, device=states.device)
    noise = torch.cat(normal_pair(keys, counters), 1)[:, :nodes]
    samples.copy_(quantize(states + deviation * noise, adc_step, adc_range))
