"""What every graph must respect: its size, its resources and the types on its edges."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from sdax_hamilton._graph.model import MOST_NODES, Need, Node
from sdax_hamilton._types import can_fit, explain_edge, type_name


def check_size(nodes: int) -> None:
    """Raise `ValueError` if there are more nodes than a graph may have."""
    if nodes > MOST_NODES:
        raise ValueError(
            f"This dataflow has more than {MOST_NODES:,} nodes, which is the limit. "
            "Split it, or fan out over its items with Parallelizable."
        )


def resource_names(nodes: Mapping[str, Node]) -> set[str]:
    """Every name that stands for a resource, and so cannot be given another value."""
    return {name for node in nodes.values() if node.cleanup for name in (node.name, node.label)}


def check_edges(nodes: Mapping[str, Node]) -> None:
    """Raise `TypeError` for the first edge whose two ends have no value in common."""
    # Consumers that declare the same thing share one `Need`, so a dense graph has few of them.
    checked: set[int] = set()
    for consumer in nodes.values():
        for need in consumer.needs:
            if id(need) not in checked:
                checked.add(id(need))
                if need.source in nodes:
                    _check_edge(nodes[need.source], need, consumer, nodes)


def _check_edge(producer: Node, need: Need, consumer: Node, nodes: Mapping[str, Node]) -> None:
    for wanted in need.types:
        if wanted is not producer.type and not can_fit(producer.type, wanted):
            way_out = "Correct one of the two annotations." + _unless_meant_as_resource(producer)
            way_out += _unless_meant_as_fan_out(producer, need, wanted, nodes)
            raise TypeError(
                f"Node {consumer.label!r} can never take the result of {producer.label!r}: "
                + explain_edge(producer.type, wanted, way_out)
            )


def _unless_meant_as_resource(node: Node) -> str:
    is_async = inspect.isasyncgenfunction(node.function)
    if node.fans_out or not (is_async or inspect.isgeneratorfunction(node.function)):
        return ""
    return f" If {node.label!r} yields a resource, put @{'async' * is_async}contextmanager on it."


def _unless_meant_as_fan_out(node: Node, need: Need, wanted: Any, nodes: Mapping[str, Node]) -> str:
    """One end of the edge is a series of what the other end is."""
    series: Any = Iterable
    # This comes first because a `str` is a series too, and so may fit either way.
    has_fan_out = any(each.fans_out for each in nodes.values())
    if has_fan_out and not need.collects and can_fit(series[node.type], wanted):
        return f" To gather a fan-out's items, take it as Collect[{type_name(node.type)}]."
    if not node.fans_out and can_fit(node.type, series[wanted]):
        return (
            f" To fan out over its items, have {node.label!r} return "
            f"Parallelizable[{type_name(wanted)}]."
        )
    return ""
