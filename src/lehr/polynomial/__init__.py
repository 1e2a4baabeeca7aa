"""Polynomials of any degree over bits or spins, and weighted clauses."""
