"""The travelling salesman's problem and its methods."""
