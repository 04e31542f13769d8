"""The Cholesky factor of a covariance with a ridge on its diagonal."""
