"""The part of a graph that a plan runs, and where each of its values comes from."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sdax_hamilton._graph.borrowing import find_borrowing, is_part_of_resource
from sdax_hamilton._graph.connections import Exclusive, find_connections, find_exclusive
from sdax_hamilton._graph.iterators import admits_iterator, find_rereads, is_stream
from sdax_hamilton._graph.levels import Level, Nesting, arrange, find_nesting
from sdax_hamilton._graph.model import Graph, Node
from sdax_hamilton._graph.order import Cycle, dependency_order
from sdax_hamilton._graph.overridden_fan_outs import as_supplied, spread_given

Consumers = list[tuple[str, Any]]
"""Pairs of a node's name and an annotation that it declares for some value."""


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Selection:
    """Every name that a node here needs is in exactly one of `nodes`, `inputs`, `defaulted`,
    `config`, `overrides` and `borrowed`."""

    outputs: tuple[str, ...]
    nodes: Mapping[str, Node]
    """What is computed, in dependency order."""
    inputs: tuple[str, ...]
    """What each call supplies."""
    defaulted: frozenset[str]
    """Inputs that take their defaults."""
    config: Mapping[str, Any]
    overrides: Mapping[str, Node]
    borrowed: Mapping[str, Node | None]
    """What an enclosing scope lends, with the node that made it there; `None` for an input."""
    consumers: Mapping[str, Consumers]
    """For each name that is not computed here."""
    owners: Mapping[str, str]
    """For a resource, computed or lent, its own name; for what borrows from one, that one's."""
    may_borrow: frozenset[str]
    """The `owners`, and the nodes whose loose annotations leave it to be seen in each run."""
    connections: Collection[str]
    exclusive: Mapping[str, Exclusive]
    rereads: Mapping[str, str]
    """The values that would be read twice if they were iterators, each with how."""
    nesting: Mapping[str, Nesting]
    """For each value that is made once for each item of a fan-out."""
    top: Level


def select(
    graph: Graph,
    outputs: Sequence[str],
    optional_inputs: Collection[str] = (),
    override_nodes: Collection[str] = (),
    lent: Mapping[str, Node | None] | None = None,
    lender: "Selection | None" = None,
) -> Selection:
    """Select what the outputs need. With no outputs, select the whole graph."""
    lent = lent or {}
    supplied = {*optional_inputs, *override_nodes}
    given = supplied.union(lent)
    nodes = spread_given(graph, _computed(graph, outputs or list(graph.nodes), given), given)

    consumers: dict[str, Consumers] = {name: [] for name in (*optional_inputs, *override_nodes)}
    required = supplied.union(outputs)
    for node in nodes.values():
        for need in node.needs:
            if need.source not in nodes:
                consumers.setdefault(need.source, []).extend((node.name, t) for t in need.types)
                if not need.optional:
                    required.add(need.source)
    consumers.update({name: [] for name in outputs if name not in nodes and name not in consumers})

    overrides = {name: as_supplied(graph.nodes[name]) for name in override_nodes}
    config = {name: graph.config[name] for name in consumers if name in graph.config}
    rest = [name for name in consumers if name not in overrides and name not in config]
    borrowed = {name: lent[name] for name in rest if name in lent and name not in supplied}
    inputs = [name for name in rest if name not in borrowed]
    nesting = find_nesting(nodes)
    lent_resources = {name: lent[name] for name in borrowed if lender and name in lender.owners}
    owners, may_borrow = find_borrowing(nodes, nesting, lent_resources)
    connections = find_connections(nodes, consumers)
    exclusive = {name: Exclusive() for name in consumers if name in connections}
    for name in borrowed:  # Its lender knows better than the annotations here.
        exclusive.pop(name, None)
        if lender and name in lender.connections:
            connections.add(name)
        if lender and name in lender.exclusive:
            exclusive[name] = lender.exclusive[name]._replace(made_from=())
    suspects = [n for n, pairs in consumers.items() if any(admits_iterator(t) for _, t in pairs)]
    suspects += [n for n, node in nodes.items() if is_stream(node) or admits_iterator(node.type)]
    unowned = (name for name in suspects if not is_part_of_resource(name, nodes, owners))
    return Selection(
        outputs=tuple(outputs),
        nodes=nodes,
        inputs=tuple(name for name in inputs if name in required),
        defaulted=frozenset(inputs) - required,
        config=config,
        overrides=overrides,
        borrowed=borrowed,
        consumers=consumers,
        owners=owners,
        may_borrow=may_borrow,
        connections=connections,
        exclusive=find_exclusive(nodes, connections, exclusive),
        rereads=find_rereads(nodes, nesting, outputs, unowned),
        nesting=nesting,
        top=arrange(nodes, nesting, owners),
    )


def _computed(graph: Graph, wanted: Iterable[str], given: Collection[str]) -> dict[str, Node]:
    nodes = {name: node for name, node in graph.nodes.items() if name not in given}
    try:
        order = dependency_order(
            (name for name in wanted if name in nodes),
            lambda name: [need.source for need in nodes[name].needs if need.source in nodes],
        )
    except Cycle as cycle:
        raise ValueError(
            f"These nodes need each other in a cycle: {cycle}. "
            "Rename a parameter to break it, or list one of them in override_nodes."
        ) from None
    return {name: nodes[name] for name in order}
