"""Benchmarks for Ising, QUBO and Max-Cut."""
