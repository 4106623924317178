"""A fan-out: its `source` yields items, `passes` run them, and `collectors` keep results."""
