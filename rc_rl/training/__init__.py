"""The one step loop, and what surrounds it: devices, checkpoints, signals and progress."""
