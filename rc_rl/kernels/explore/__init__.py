"""The ε-greedy choice of Kanno & Uchida, with ε = final + span · exp(−rate · episode).

A tie for the best value is broken at random. All values tie until some reward has been seen, and
a fixed choice might never find one.
"""
