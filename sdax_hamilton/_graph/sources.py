"""Lets the name of a `Parallelizable` node stand for all its items, as it does in Hamilton.

That is its meaning as an output or an override. One item then goes by the name `name[*]`.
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


def split_sources(
    graph: Graph, nodes: dict[str, Node], outputs: Collection[str], given: Collection[str]
) -> dict[str, Node]:
    """`nodes`, still in dependency order, with each source that is given or asked for split."""
    item_names = {
        name: f"{name}[*]"
        for name in (*given, *outputs)
        if name in graph.nodes and graph.nodes[name].fans_out
    }
    if not item_names:
        return nodes
    uses: dict[str, list[Need]] = defaultdict(list)
    for need in (need for node in nodes.values() for need in node.needs):
        if need.source in item_names and need.source in given:
            uses[need.source].append(need)
    split = [_spreader(graph.nodes[name], item_names[name], uses[name]) for name in uses]
    for name, node in nodes.items():
        node = _rewired(node, item_names)
        if name in item_names:
            split += (replace(node, name=item_names[name]), _collector(node, item_names[name]))
        else:
            split.append(node)
    return {node.name: node for node in split}


def _spreader(source: Node, item_name: str, needs: Iterable[Need]) -> Node:
    """Fans out over what is given for `source`, under that node's limits."""
    types = tuple(GenericAlias(Iterable, hint) for need in needs for hint in need.types)
    spreader = _passing_on(source, item_name, Any, Need(source.name, types))
    limits = Policy(concurrency=source.policy.concurrency, rate=source.policy.rate)
    return replace(spreader, fans_out=True, policy=limits)


def _collector(source: Node, item_name: str) -> Node:
    need = Need(item_name, (Any,), collects=True)
    return _passing_on(source, source.name, GenericAlias(list, source.type), need)


def _passing_on(source: Node, name: str, hint: Any, need: Need) -> Node:
    return Node(
        name=name,
        type=hint,
        needs=(need,),
        function=lambda **needs: needs[need.source],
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

    return replace(
        node,
        needs=tuple(replace(n, source=new_names.get(n.source, n.source)) for n in node.needs),
        decorate=decorate,
        projects=node.projects and new_names.get(node.projects, node.projects),
    )
