"""The detector's noise, and then the ADC. Both are outside the loop.

Draw n gives two normal numbers, for node n of the first half and node n of the second.
"""
