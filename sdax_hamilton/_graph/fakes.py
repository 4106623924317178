"""Replaces some of a graph's nodes with given objects, for `testing.faked`."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from sdax_hamilton._graph.model import Graph, Need, Node
from sdax_hamilton._graph.selection import select
from sdax_hamilton._policy import Policy
from sdax_hamilton._wording import did_you_mean


def with_fakes(graph: Graph, values: Mapping[str, object]) -> Graph:
    """The graph, in which each of these names is a node that gives that object, unchecked."""
    known = {*graph.nodes, *(need.source for node in graph.nodes.values() for need in node.needs)}
    for name in values:
        if name not in known:
            raise ValueError(
                f"Cannot fake {name!r}: it is no node or input of this Driver."
                + did_you_mean(name, known)
            )
    unchecked = {*values, *(n for n in graph.nodes if _is_part_of(n, values, graph.nodes))}
    nodes = {name: _without_checks(node, unchecked) for name, node in graph.nodes.items()}
    nodes.update({name: _fake(name, value, graph) for name, value in values.items()})
    for name in _made_from_any(values, nodes):
        nodes[name] = replace(nodes[name], caching=None)
    config = {key: value for key, value in graph.config.items() if key not in values}
    return graph._replace(nodes=nodes, config=config)


def _fake(name: str, value: object, graph: Graph) -> Node:
    real = graph.nodes.get(name)
    selection = select(graph, [name] if real else _consumers(name, graph)[:1])
    # A node of a fan-out must stay in it, or its collectors would have nothing to collect.
    sources = [source for source in selection.nesting.get(name, ()) if source != name]
    return Node(
        name=name,
        type=Any,
        needs=tuple(Need(source, (Any,)) for source in sources[-1:]),
        function=lambda **_items: value,
        label=real.label if real else name,
        module=real.module if real else "",
        fans_out=bool(real and real.fans_out),
        # Calls take turns on it as they would on the real one, since it may be a connection too.
        policy=Policy(exclusive=name in selection.exclusive),
        is_fake=True,
        role="generated",
    )


def _consumers(name: str, graph: Graph) -> list[str]:
    return [node.name for node in graph.nodes.values() if any(n.source == name for n in node.needs)]


def _made_from_any(fakes: Collection[str], nodes: Mapping[str, Node]) -> set[str]:
    """The nodes that depend on a fake, directly or not."""
    takers = defaultdict(list)
    for node in nodes.values():
        for need in node.needs:
            takers[need.source].append(node.name)
    found, pending = set(), list(fakes)
    while pending:
        new = takers.pop(pending.pop(), [])
        found.update(new)
        pending += new
    return found


def _is_part_of(name: str, fakes: Collection[str], nodes: Mapping[str, Node]) -> bool:
    """Whether the node only passes on a fake, or a field of one."""
    while name in nodes and (whole := nodes[name].projects):
        if whole in fakes:
            return True
        name = whole
    return False


def _without_checks(node: Node, unchecked: Collection[str]) -> Node:
    """The node, taking anything for the unchecked names, and giving anything if it is one."""
    if node.name in unchecked:
        node = replace(node, type=Any)
    if any(need.source in unchecked for need in node.needs):
        needs = [replace(n, types=(Any,)) if n.source in unchecked else n for n in node.needs]
        node = replace(node, needs=tuple(needs))
    return node
