"""Work on an executor. The state stays with the caller, so a worker holds nothing that cannot be sent again."""
