"""A small signal's way round a delay loop: the reservoir kernel, linearised, and its transpose.

Number the nodes of all periods in turn by n. With s the slope at each, and H the loop's band-pass,

    forward:    y[n] = H(s[n] · (signal[n] + κ y[n − delay]))
    backward:   y[n] = s[n] · Hᵀ(signal[n] + κ y[n + delay])

Hᵀ is the same filter, run from the last node to the first. Nothing passes between episodes.
"""
