"""Solve triangular systems. Two such solves with a Cholesky factor invert its matrix."""
