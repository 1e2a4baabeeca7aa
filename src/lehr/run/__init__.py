"""What every family of problems shares: the driver, budgets, random streams, schedules, results and compilation."""
