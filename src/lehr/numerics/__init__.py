"""The numerical parts that several families share."""
