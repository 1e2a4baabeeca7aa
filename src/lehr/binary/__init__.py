"""Ising, QUBO and Max-Cut problems, and the methods that solve them."""
