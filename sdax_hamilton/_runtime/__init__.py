"""Runs a selection on SDAX. Each folder may import only those below it in this list.

compile/    Turns a selection into a `Program`, once, at `prepare`.
cache/      Uses stored results in place of calls.
fanout/     Runs a body once for each item of a source.
resources/  Acquires, holds and releases one resource.
connections/  Lets calls take turns on a connection, and notices half-done work.
call/       One call of a node, and the layers that can go around it.
run/        The state of one run, and all who wait for it.
libraries/  What we need of SDAX, and the private names of other libraries.
"""
