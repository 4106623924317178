"""A fan-out: its `source` yields items, the `runner` runs them, and `collectors` keep results."""
