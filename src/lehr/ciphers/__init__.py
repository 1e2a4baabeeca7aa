"""Substitution ciphers: language models, and the search for a key."""
