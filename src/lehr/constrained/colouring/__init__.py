"""Colourings, and other one-hot groups that clash in pairs."""
