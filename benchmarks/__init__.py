"""Speed, memory and accuracy, measured. Run `python -m benchmarks` from the checkout."""
