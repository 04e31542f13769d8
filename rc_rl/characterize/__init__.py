"""Measurements of a reservoir on its own, with no learning agent. See docs/characterize.md."""
