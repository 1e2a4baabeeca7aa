"""Symbolic regression and classification by genetic programming (Koza, 1992)."""
