"""Runs a selection on SDAX.

At `prepare`, `program` binds each node to a `Step`, `fusion` groups steps into segments, and
`processor` hands those to SDAX. A `Run` then makes one pass over the program. Each resource lives
in a `Holder`, `Releases` gives the holders their turns, and `outcome` turns what failed into the
exception that the caller gets.
"""
