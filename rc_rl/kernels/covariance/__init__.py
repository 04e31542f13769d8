"""The mean and the covariance of a rollout's features."""
