"""Markov chain Monte Carlo for densities that users write."""
