"""The frozen graph, and what a plan selects from it. Nothing here runs a node."""
