"""`%%dataflow`, `%scopes` and `%failures`."""
