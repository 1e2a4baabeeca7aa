"""Bayesian probit regression."""
