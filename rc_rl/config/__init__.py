"""How settings are declared, and the run's own. Needs neither Hydra nor torch."""

from rc_rl.config.fields import Need, Quantity, per_agent, structural
from rc_rl.config.run import EnvConfig, RunSettings
from rc_rl.config.settings import Settings

__all__ = ["EnvConfig", "Need", "Quantity", "RunSettings", "Settings", "per_agent", "structural"]
