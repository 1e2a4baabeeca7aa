"""Independent sets and vertex covers: binary variables under rows that only forbid pairs."""
