"""The private names of Hamilton that we use. `tests/hamilton_/test_internals.py` pins each.

We know a generated node by the name of its callable, because its tags spread to other nodes.
"""

from sdax_hamilton._graph.model import Role

PROJECTIONS = {"extractor", "extractor_fn", "filter_function", "final_node_callable", "identity"}
"""These pass on their first input, or a part of it."""
ROLES: dict[str, Role] = {
    "load_data": "loader",
    "save_data": "saver",
    "validation_function": "validator",
}
SUBDAG_LITERAL = "node_fn"
"""It returns a `value(...)` of a subdag's `inputs`."""
