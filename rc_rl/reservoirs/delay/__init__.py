"""The simulated delay loop, whatever its node. docs/model.md gives the equation."""
