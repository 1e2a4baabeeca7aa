"""Figures of results. They need the `plot` extra."""
