"""Which nodes have their results kept on disk."""

import inspect
import sys
from collections.abc import Mapping
from typing import Literal, NamedTuple

from sdax_hamilton._graph.iterators import gives_iterator
from sdax_hamilton._graph.model import Node
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._mistakes import warn_the_user
from sdax_hamilton._policy import Caching
from sdax_hamilton._wording import did_you_mean, listing

CacheMode = Literal["off", "default", "given", "everything"]
"""What `Driver(cache=...)` was: `False`, left out, a folder or `Cache`, or one for everything."""

_UNMARKED = Caching(is_marked=False)


class SharedArgument(NamedTuple):
    """An argument of a cached node that is the same for all the items of a fan-out."""

    name: str
    source: str
    """That of the outermost such fan-out."""
    depth: int
    """How many fan-outs are around that one."""


def settle_caching(nodes: Mapping[str, Node], mode: CacheMode) -> None:
    """Combine `@cached`, Hamilton's `@cache` and the Driver's own choice, as a graph is built."""
    tagged = [node for node in nodes.values() if node.cache_behavior]
    if mode == "default":
        if tagged:
            warn_the_user(
                f"Hamilton's @cache on {listing(dict.fromkeys(node.label for node in tagged))} "
                'does nothing here unless you pass Driver(..., cache="some/folder"). '
                "Pass cache=False to say that it should not."
            )
        for node in tagged:
            node.cache_behavior = None
        return
    for node in nodes.values():
        node.caching = None if mode == "off" else _chosen(node, mode)


def ignored_sources(node: Node, ignore: frozenset[str], selection: Selection) -> set[str]:
    """What the node takes, but is left out of keys: by `ignore`, or by Hamilton's behaviour."""
    fed = {need.source: need.parameters or (need.source,) for need in node.needs}
    parameters = {name for names in fed.values() for name in names}
    return {
        source
        for source, names in fed.items()
        if ignore.issuperset(names)
        or (source in ignore and source not in parameters)
        or (source in selection.nodes and selection.nodes[source].cache_behavior == "ignore")
    }


def warn_of_misspelt_ignores(selection: Selection) -> None:
    """A name in `ignore` may be any global or library, so only a near miss is worth a word."""
    nodes = selection.nodes.values()
    ignoring = [(n, n.caching.ignore) for n in nodes if n.caching and n.caching.ignore]
    takes = {node.name: _parameters(node) for node in (nodes if ignoring else ())}
    known = set[str]().union(*takes.values(), sys.modules)
    of_resources = set[str]().union(*(takes.get(node.name, ()) for node in nodes if node.cleanup))
    for node, ignore in ignoring:
        its_globals = getattr(inspect.unwrap(node.function), "__globals__", ())
        for name in sorted(name for name in ignore - known if name not in its_globals):
            if near := did_you_mean(name, (takes[node.name] | of_resources) - ignore):
                warn_the_user(f"{node.label!r} ignores {name!r}, which is no parameter.{near}")


def _parameters(node: Node) -> set[str]:
    return {name for need in node.needs for name in (need.source, *need.parameters)}


def caching_of(node: Node, selection: Selection) -> Caching | None:
    """How a plan caches the node. Only the plan knows all of its resources, as some may be lent."""
    caching = node.caching
    if caching is None or caching.is_marked:
        return caching
    return None if any(need.source in selection.owners for need in node.needs) else caching


def shared_arguments(selection: Selection) -> dict[str, dict[str, SharedArgument]]:
    """Those of each cached node in a fan-out, by their names."""
    nodes, nesting = selection.nodes, selection.nesting
    cached = {name for name in nesting if name in nodes and caching_of(nodes[name], selection)}
    found: dict[str, dict[str, SharedArgument]] = {name: {} for name in cached}
    for name in cached:
        for need in nodes[name].needs:
            depth = len(nesting.get(need.source, ()))
            if depth < len(nesting[name]) and not need.collects:
                source = nesting[name][depth]
                found[name][need.source] = SharedArgument(need.source, source, depth)
    return found


def why_never_cached(node: Node) -> str | None:
    """What the node is, if that rules caching out."""
    if node.cleanup or node.lacks_shutdown:
        return "a resource"
    if node.fans_out:
        return "Parallelizable"
    return "a stream" if gives_iterator(node) else None


def _chosen(node: Node, mode: CacheMode) -> Caching | None:
    if node.cache_behavior not in (None, "default"):
        return None
    if node.caching or why_never_cached(node):
        return node.caching
    if node.cache_behavior:
        # It tags every node of its function, but to keep a part of a result again gains nothing.
        return None if node.projects or node.role == "validator" else Caching()
    is_plain = node.role == "function" and node.type not in (None, type(None))
    return _UNMARKED if mode == "everything" and is_plain else None
