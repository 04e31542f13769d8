"""A few weight vectors times many stored rows of features: the outputs of a linear fit."""
