"""Feature selection by the genetic algorithm."""
