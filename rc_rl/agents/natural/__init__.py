"""A natural actor-critic with linear heads. docs/model.md gives the rule and its reasons.

Shapes: an update takes a tile of T agents, each with n samples of P features.
"""
