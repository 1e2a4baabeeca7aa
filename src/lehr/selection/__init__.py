"""Wrapper feature selection (Kohavi and John, 1997) by the genetic algorithm."""
