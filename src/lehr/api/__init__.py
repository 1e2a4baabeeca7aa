"""What users pass to `solve` and `sample`, and what they get back."""
