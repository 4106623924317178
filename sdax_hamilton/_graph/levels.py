"""Sorts a plan's nodes into the top level and the body of each fan-out."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from sdax_hamilton._graph.model import Need, Node
from sdax_hamilton._graph.order import Cycle, dependency_order
from sdax_hamilton._graph.release_order import ReleaseOrder

MOST_NESTED = 50

Nesting = tuple[str, ...]
"""The `Parallelizable` nodes that a value is made for each item of, outermost first."""


class Level(NamedTuple):
    """What runs together: the whole plan, or one item of a fan-out."""

    units: Mapping[str, "Node | FanOut"]
    """In dependency order. A fan-out is one unit, under the name of its source."""
    depends: Mapping[str, Sequence[str]]
    """For each unit, the units of this level that it waits for."""
    resources: Mapping[str, Node]
    release: ReleaseOrder


class FanOut(NamedTuple):
    """A `Parallelizable` node, with all that runs for each of its items."""

    source: Node
    body: Level
    shares: tuple[str, ...]
    """The names from outside that the body reads."""
    collections: tuple[tuple[Node, Need], ...]
    """Each collector, with its edge out of the body."""


def find_nesting(nodes: Mapping[str, Node]) -> dict[str, Nesting]:
    """The nesting of each per-item value. `nodes` is in dependency order."""
    nesting: dict[str, Nesting] = {}
    for node in nodes.values():
        deepest: Nesting = ()
        for need in node.needs:
            if need.collects or need.source in nesting:
                deepest = _deeper(node, deepest, _nesting_through(node, need, nesting))
        if node.fans_out:
            deepest += (node.name,)
            if len(deepest) > MOST_NESTED:
                raise ValueError(
                    f"Fan-out {node.label!r} is nested past the limit of {MOST_NESTED}. "
                    "Collect an outer one first."
                )
        if deepest:
            nesting[node.name] = deepest
    return nesting


def arrange(
    nodes: Mapping[str, Node], nesting: Mapping[str, Nesting], borrowing: Container[str]
) -> Level:
    """The top level of the nodes, which are in dependency order."""
    members: dict[Nesting, list[Node]] = defaultdict(list)
    collections: dict[str, list[tuple[Node, Need]]] = defaultdict(list)
    for node in nodes.values():
        inside = nesting.get(node.name, ())
        members[inside[:-1] if node.fans_out else inside].append(node)
        for need in node.needs if nesting else ():
            if need.collects:
                collections[nesting[need.source][-1]].append((node, need))

    def reads(unit: Node | FanOut) -> Iterable[str]:
        if isinstance(unit, FanOut):
            return (*reads(unit.source), *unit.shares)
        return [nesting[n.source][-1] if n.collects else n.source for n in unit.needs]

    def fan_out(source: Node) -> FanOut:
        body = level(nesting[source.name])
        read = dict.fromkeys(name for unit in body.units.values() for name in reads(unit))
        shares = tuple(name for name in read if name not in body.units and name != source.name)
        return FanOut(source, body, shares, tuple(collections[source.name]))

    def level(inside: Nesting) -> Level:
        units = {n.name: fan_out(n) if n.fans_out else n for n in members[inside]}
        try:
            depends = dependency_order(
                units, lambda name: [each for each in reads(units[name]) if each in units]
            )
        except Cycle as cycle:
            raise ValueError(
                f"The items of a fan-out need what is collected from them: {cycle}. "
                "Collect first, then fan out again from a second Parallelizable node."
            ) from None
        resources = {node.name: node for node in members[inside] if node.cleanup}
        ordered = {name: units[name] for name in depends}
        early = {name for name, node in resources.items() if node.policy.release}
        order = ReleaseOrder(depends, resources, early, borrowing)
        return Level(ordered, depends, resources, order)

    return level(())


def _nesting_through(node: Node, need: Need, nesting: Mapping[str, Nesting]) -> Nesting:
    if need.source not in nesting:
        raise ValueError(
            f"Node {node.name!r} collects {need.source!r}, which comes from no Parallelizable "
            "node. Take it as a plain parameter, or make its source return Parallelizable[T]. "
            "An override is one value, unless it is that of the Parallelizable node itself."
        )
    return nesting[need.source][:-1] if need.collects else nesting[need.source]


def _deeper(node: Node, one: Nesting, other: Nesting) -> Nesting:
    outer, inner = sorted((one, other), key=len)
    if inner[: len(outer)] != outer:
        raise ValueError(
            f"Node {node.name!r} takes items of two separate fan-outs, {outer[-1]!r} and "
            f"{inner[-1]!r}. Collect one of them first, or make one depend on the other."
        )
    return inner
