"""The driver that runs every method, with its checkpoints and executors."""
