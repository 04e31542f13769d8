"""Every setting, declared once with its type, range and default. Needs neither Hydra nor torch."""

from rc_rl.config.fields import assign, declarations, flatten, nest, varying_keys
from rc_rl.config.schema import AgentConfig, Config, EnvConfig, ReservoirConfig

__all__ = [
    "AgentConfig",
    "Config",
    "EnvConfig",
    "ReservoirConfig",
    "assign",
    "declarations",
    "flatten",
    "nest",
    "varying_keys",
]
