"""Simulated annealing under constraints: moves that keep one-hot groups, adaptive penalties, and ejection chains."""
