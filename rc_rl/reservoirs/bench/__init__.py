"""A real loop, behind a class of the user's. docs/bench.md describes that class."""
