"""The default method, which reduces a problem and then combines the others."""
