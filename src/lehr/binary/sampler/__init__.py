"""Boltzmann sampling: exact draws, heat-bath chains, tempering and log Z."""
