"""Learn along an eligibility trace: each weight on it changes by its share of one error."""
