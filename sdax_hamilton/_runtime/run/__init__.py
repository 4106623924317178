"""One run. `state` is its state machine, and `plan_run` adds callers, a block and borrowers."""
