"""Boltzmann machines and their relatives: networks of binary units that learn their weights."""
