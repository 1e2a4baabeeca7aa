"""Markov chains for densities that users write, and Bayesian probit regression."""
