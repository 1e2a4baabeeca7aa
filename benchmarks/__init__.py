"""Lehr beside its peers. Run `python -m benchmarks --help` in the project's root."""
