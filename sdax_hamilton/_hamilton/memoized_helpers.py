"""Decides whether a module's function under `functools.cache` or the like is a node or a helper.

Stock Hamilton skips them all. We keep those that can be nodes without disturbing the dataflow.
"""

from collections.abc import Iterator, Sequence

from sdax_hamilton._graph.model import Node
from sdax_hamilton._hamilton.discovery import is_decorated
from sdax_hamilton._types import can_fit
from sdax_hamilton.declarations import is_declared


def without_helpers(made: list[Node], sources: Sequence[object]) -> list[Node]:
    """Leave out each such function that would displace a default or a node, or cannot fit."""
    memoized = {
        node
        for node in made
        if hasattr(node.function, "cache_info")
        and node.function not in sources
        and not (node.cleanup or is_declared(node.function) or is_decorated(node.function))
    }
    if not memoized:
        return made
    needs = [need for node in made for need in node.needs]
    taken = {n.source for n in needs if n.optional} - {n.source for n in needs if not n.optional}
    taken.update(node.name for node in made if node not in memoized)
    helpers = {node for node in memoized if node.name in taken}
    helpers |= memoized.intersection(_misfits([node for node in made if node not in helpers]))
    return [node for node in made if node not in helpers]


def _misfits(nodes: list[Node]) -> Iterator[Node]:
    """Both ends of each edge that can never fit, and each node that needs itself."""
    by_name = {node.name: node for node in nodes}
    for consumer in nodes:
        for need in consumer.needs:
            producer = by_name.get(need.source)
            if producer and (
                producer is consumer or not all(can_fit(producer.type, t) for t in need.types)
            ):
                yield from (producer, consumer)
