"""Batched twins of some of POPGym's memory tasks (Morad et al., 2023), at its three levels.

They train without POPGym, which `rc-rl evaluate` needs to play the originals.
"""

from rc_rl.envs.popgym import cards, control

__all__ = ["cards", "control"]
