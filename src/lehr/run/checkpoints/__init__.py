"""Checkpoints: the file, the summary that every version reads, and how a call is matched to a file."""
