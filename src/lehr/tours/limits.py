"""How large a tour may be. These stand apart so that readers can refuse a file without loading the solver."""

MAX_CITIES = 10_000_000
MAX_MATRIX_CITIES = 30_000
MAX_EXACT_CITIES = 20
MAX_COORDINATES = 500_000_000
