"""rc_rl's launcher and sweeper. Every Hydra app imports this, so rc_rl is imported late."""
