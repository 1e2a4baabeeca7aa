"""Files of tours: TSPLIB, tables of places and of distances, and saved routes."""
