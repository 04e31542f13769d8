"""Statistics, figures and reports of runs, and measurements of reservoirs."""
