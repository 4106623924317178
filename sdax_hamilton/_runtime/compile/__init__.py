"""Selection, then steps, then segments, then one SDAX processor. Start at `compiler`."""
