"""Restricted Boltzmann machines, whose units are 0 or 1 so that sums can skip the zeros."""
