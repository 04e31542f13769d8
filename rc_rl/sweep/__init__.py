"""From Hydra jobs to batches, fitted to memory and placed on devices and nodes."""
