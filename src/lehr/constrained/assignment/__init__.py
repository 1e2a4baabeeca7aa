"""Quadratic assignment: stored as its matrices, whether it was posed so or multiplied out over a grid of bits."""
