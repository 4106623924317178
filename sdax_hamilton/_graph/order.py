"""Dependency order, for graphs of any depth."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from sdax_hamilton._graph.model import Node


class Cycle(Exception):
    """The names of a loop, each needing the next, with the first repeated at the end."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(" -> ".join(names))


def dependency_order(
    wanted: Iterable[str], depends_on: Callable[[str], Sequence[str]]
) -> dict[str, Sequence[str]]:
    """Map everything that `wanted` leads to, dependencies first, to what it depends on.

    The walk is depth first, so a value is used soon after it is made and can be dropped early.
    """
    ordered: dict[str, Sequence[str]] = {}
    path: dict[str, Sequence[str]] = {}
    unvisited = [iter(wanted)]
    while unvisited:
        for name in unvisited[-1]:
            if name in ordered:
                continue
            if name in path:
                names = list(path)
                raise Cycle([*names[names.index(name) :], name])
            path[name] = dependencies = depends_on(name)
            unvisited.append(iter(dependencies))
            break
        else:
            unvisited.pop()
            if path:
                name, dependencies = path.popitem()
                ordered[name] = dependencies
    return ordered


def upstream_of(wanted: Iterable[Node], nodes: Mapping[str, Node]) -> list[Node]:
    """The wanted nodes, and all among `nodes` that they need, directly or not."""
    order = dependency_order(
        (node.name for node in wanted),
        lambda name: [need.source for need in nodes[name].needs if need.source in nodes],
    )
    return [nodes[name] for name in order]
