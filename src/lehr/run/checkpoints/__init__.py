"""Checkpoints: the file, and how a call is recognised as the one that made it."""
