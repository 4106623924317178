"""Tells a module's cached helpers from its cached nodes. Stock Hamilton skips both."""

from collections.abc import Iterator, Sequence

from sdax_hamilton._graph.model import Node
from sdax_hamilton._hamilton.discovery import is_decorated
from sdax_hamilton._types import can_fit
from sdax_hamilton.declarations import executions_of


def without_helpers(made: list[Node], sources: Sequence[object]) -> list[Node]:
    """Leave out each cached function that would displace a default or a node, or cannot fit."""
    cached = {
        node
        for node in made
        if hasattr(node.function, "cache_info")
        and node.function not in sources
        and not (node.cleanup or executions_of(node.function) or is_decorated(node.function))
    }
    if not cached:
        return made
    needs = [need for node in made for need in node.needs]
    taken = {n.source for n in needs if n.optional} - {n.source for n in needs if not n.optional}
    taken.update(node.name for node in made if node not in cached)
    helpers = {node for node in cached if node.name in taken}
    helpers |= cached.intersection(_at_odds([node for node in made if node not in helpers]))
    return [node for node in made if node not in helpers]


def _at_odds(nodes: list[Node]) -> Iterator[Node]:
    """Both ends of each edge that can never fit, and each node that needs itself."""
    by_name = {node.name: node for node in nodes}
    for consumer in nodes:
        for need in consumer.needs:
            producer = by_name.get(need.source)
            if producer and (
                producer is consumer or not all(can_fit(producer.type, t) for t in need.types)
            ):
                yield from (producer, consumer)
