"""Rosters: people whose own rules are paths in decision diagrams, and whom only the cover joins."""
