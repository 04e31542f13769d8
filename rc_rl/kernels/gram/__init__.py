"""XᵀX of many stored rows of features."""
