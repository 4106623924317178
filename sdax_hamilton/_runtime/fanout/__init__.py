"""A fan-out: its `source` yields items, a `sweep` runs them, and `collectors` keep results."""
