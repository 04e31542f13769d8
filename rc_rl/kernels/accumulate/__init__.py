"""A few weighted sums of many stored rows of features: the gradients of a linear fit."""
