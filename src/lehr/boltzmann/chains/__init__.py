"""Boltzmann networks unfolded in time, with one active unit in each group and weights shared between steps."""
