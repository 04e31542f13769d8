"""Discounted sums along time, from the last step back: y_t = x_t + keep_t · y_t+1."""
