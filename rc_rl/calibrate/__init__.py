"""Fit a simulated loop to what a bench played and received. See docs/bench.md."""
