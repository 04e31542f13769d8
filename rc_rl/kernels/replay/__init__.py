"""Q-learning on a replayed minibatch: Eq. 6 of Kanno & Uchida, for each sample in turn.

Each sample reads two stored node vectors and does a few operations per value, so memory
bandwidth bounds the cost: 2 · batch_size · nodes values per agent and step.
"""

TINY = 1e-12  # added to |x|², so that a silent reservoir learns nothing instead of NaN
