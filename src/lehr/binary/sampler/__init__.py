"""Boltzmann sampling: exact enumeration, Gibbs sampling, parallel tempering and log Z."""
