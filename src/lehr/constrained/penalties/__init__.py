"""Constraints that were baked into a QUBO as penalties: finding them, and searching within them."""
