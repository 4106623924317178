"""Finds the values that are of no use once a resource has been released."""

from collections.abc import Mapping
from typing import Any

from sdax_hamilton._graph.connections import taken_by
from sdax_hamilton._graph.iterators import admits_iterator, gives_iterator
from sdax_hamilton._graph.model import Node
from sdax_hamilton._types import can_fit, declared_classes

PLAIN_VALUES = (bool, bytes, complex, float, int, str, type(None))
"""These never borrow. A node may return the very string that a resource gave, and it stays good."""


def find_borrowing(
    nodes: Mapping[str, Node],
    nesting: Mapping[str, tuple[str, ...]],
    lent: Mapping[str, Node | None],
) -> tuple[dict[str, str], frozenset[str]]:
    """`Selection.owners` and `Selection.may_borrow`, for nodes in dependency order."""
    owners = {name: name for name in lent}
    types = {name: node.type if node else Any for name, node in lent.items()}
    for name, node in nodes.items():
        sources = taken_by(node, types) if types else ()
        if node.cleanup:
            owners[name] = name
        elif not sources or node.fans_out:
            continue
        elif node.projects is not None and node.projects in owners:
            owners[name] = owners[node.projects]
        elif gives_iterator(node) and (sure := [owners[n] for n in sources if n in owners]):
            # Of several resources, the one in the innermost fan-out is released first.
            owners[name] = max(sure, key=lambda owner: len(nesting.get(owner, ())))
        elif not (gives_iterator(node) or _may_pass_on(node, [types[n] for n in sources])):
            continue
        types[name] = node.type
    return owners, frozenset(types)


def is_part_of_resource(name: str, nodes: Mapping[str, Node], owners: Mapping[str, str]) -> bool:
    """Whether it is a resource or a projection of one, and not an iterator made from one."""
    while name in nodes and (whole := nodes[name].projects) is not None:
        name = whole
    return owners.get(name) == name


def _may_pass_on(node: Node, taken: list[Any]) -> bool:
    """Whether it could return one of those values itself, or an iterator."""
    if all(cls in PLAIN_VALUES for cls in declared_classes(node.type)):
        return False
    return admits_iterator(node.type) or any(can_fit(hint, node.type) for hint in taken)
