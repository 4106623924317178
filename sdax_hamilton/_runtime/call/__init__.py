"""One call of a node. `step` says what a layer is, and `compile.layers` lists them in order."""
