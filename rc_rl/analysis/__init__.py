"""What is worked out from a run: statistics, evaluation and export."""
