"""Jobs that go to agents of limited capacity: generalised assignment and its kin."""
