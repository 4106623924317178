"""Lets the override of a `Parallelizable` node be all its items, as it is in Hamilton.

The override keeps the node's name. A new node, `name[*]`, fans out over it and feeds the consumers.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from types import GenericAlias
from typing import Any

from sdax_hamilton._graph.model import Function, Graph, Need, Node
from sdax_hamilton._policy import Policy


def as_supplied(node: Node) -> Node:
    """The node, with the type that a value in its place has."""
    return replace(node, type=GenericAlias(Iterable, node.type)) if node.fans_out else node


def spread_given(graph: Graph, nodes: dict[str, Node], given: Collection[str]) -> dict[str, Node]:
    """`nodes`, preceded by a `name[*]` node for each `Parallelizable` node that is `given`."""
    item_names = {n: f"{n}[*]" for n in given if n in graph.nodes and graph.nodes[n].fans_out}
    if not item_names:
        return nodes
    uses: dict[str, list[Need]] = defaultdict(list)
    for need in (need for node in nodes.values() for need in node.needs):
        if need.source in item_names:
            uses[need.source].append(need)
    spreaders = [_spreader(graph.nodes[name], item_names[name], uses[name]) for name in uses]
    rewired = [_rewired(node, item_names) for node in nodes.values()]
    return {node.name: node for node in (*spreaders, *rewired)}


def _spreader(source: Node, item_name: str, needs: Iterable[Need]) -> Node:
    """Fans out over what is given for `source`, under that node's limits."""
    types = tuple(GenericAlias(Iterable, hint) for need in needs for hint in need.types)
    return Node(
        name=item_name,
        type=Any,
        needs=(Need(source.name, types),),
        function=lambda **needs: needs[source.name],
        fans_out=True,
        policy=Policy(
            concurrency=source.policy.concurrency,
            rate=source.policy.rate,
            limit=source.policy.limit,
        ),
        label=source.label,
        module=source.module,
        role="generated",
        origin=source.origin,
    )


def _rewired(node: Node, new_names: Mapping[str, str]) -> Node:
    """The same call, fed by other names."""
    old_names = {new_names[n.source]: n.source for n in node.needs if n.source in new_names}
    if not old_names:
        return node

    def decorate(inner: Function, inner_is_async: bool) -> Function:
        call = node.decorate(inner, inner_is_async) if node.decorate else inner
        return lambda **needs: call(**{old_names.get(key, key): needs[key] for key in needs})

    def arguments(needs: Mapping[str, Any]) -> dict[str, Any]:
        renamed = {old_names.get(key, key): value for key, value in needs.items()}
        return node.arguments(renamed) if node.arguments else renamed

    return replace(
        node,
        arguments=arguments,
        needs=tuple(replace(n, source=new_names.get(n.source, n.source)) for n in node.needs),
        decorate=decorate,
        projects=node.projects and new_names.get(node.projects, node.projects),
    )
