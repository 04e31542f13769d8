"""XᵀX of many rows of features. On a CPU this takes half the time of `torch.mm`."""
