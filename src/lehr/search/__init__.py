"""Users' own problems: spaces, moves, and the methods that need only a cost function."""
