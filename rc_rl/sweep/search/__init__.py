"""`search=optuna`: rounds of trials, and then the best point on fresh seeds. See docs/sweeps.md."""
