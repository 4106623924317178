"""The life of one resource. Start at `holder`."""
