"""rc_rl's launcher. Every Hydra app imports this, so rc_rl is imported late."""
