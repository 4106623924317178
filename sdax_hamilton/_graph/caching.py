"""Which nodes have their results kept on disk."""

from collections.abc import Mapping
from typing import Literal

from sdax_hamilton._graph.iterators import gives_iterator
from sdax_hamilton._graph.model import Node
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._mistakes import warn_the_user
from sdax_hamilton._policy import Caching
from sdax_hamilton._wording import listing

CacheMode = Literal["off", "default", "given", "everything"]
"""What `Driver(cache=...)` was: `False`, left out, a folder or `Cache`, or one for everything."""

_UNMARKED = Caching(is_marked=False)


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


def caching_of(node: Node, selection: Selection) -> Caching | None:
    """How a plan caches the node. Only the plan knows all of its resources, as some may be lent."""
    caching = node.caching
    if caching is None or caching.is_marked:
        return caching
    return None if any(need.source in selection.owners for need in node.needs) else caching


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
