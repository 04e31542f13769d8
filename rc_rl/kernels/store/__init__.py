"""Add one step to the replay memory.

Each node vector is stored once, in a ring where x′ is the row after x. An episode's first
observation completes no transition, so none spans two episodes.
"""
