"""Which nodes have their results kept on disk."""

import inspect
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from sdax_hamilton._graph.borrowing import PLAIN_VALUES
from sdax_hamilton._graph.iterators import gives_iterator
from sdax_hamilton._graph.model import Node
from sdax_hamilton._graph.order import dependency_order
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._mistakes import warn_the_user
from sdax_hamilton._policy import Caching
from sdax_hamilton._types import declared_classes
from sdax_hamilton._wording import did_you_mean, listing

CacheMode = Literal["off", "default", "given", "everything"]
"""What `Driver(cache=...)` was: `False`, left out, a folder or `Cache`, or one for everything."""

_UNMARKED = Caching(is_marked=False)
_LENDER = ""


class SharedArgument(NamedTuple):
    """An argument of a cached node that is the same for all the items of a fan-out."""

    name: str
    source: str
    """That of the outermost such fan-out."""
    depth: int
    """How many fan-outs are around that one."""
    is_left_alone: bool
    """Whether only cached nodes can reach the value while that fan-out runs."""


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
    if not cached:
        return {}
    inside = [nodes[name] for name in nesting if name in nodes]
    family = _families(selection, [need.source for node in inside for need in node.needs])
    reached = {
        (source, family[name])
        for node in inside
        if node.name not in cached
        for name in _mutable_sources(node, selection)
        for source in nesting[node.name]
    }
    found: dict[str, dict[str, SharedArgument]] = {name: {} for name in cached}
    for name in cached:
        for need in nodes[name].needs:
            depth = len(nesting.get(need.source, ()))
            if depth < len(nesting[name]) and not need.collects:
                source = nesting[name][depth]
                is_left_alone = (source, family[need.source]) not in reached
                found[name][need.source] = SharedArgument(need.source, source, depth, is_left_alone)
    return found


def why_never_cached(node: Node) -> str | None:
    """What the node is, if that rules caching out."""
    if node.cleanup or node.lacks_shutdown:
        return "a resource"
    if node.fans_out:
        return "Parallelizable"
    return "a stream" if gives_iterator(node) else None


def _families(selection: Selection, names: Iterable[str]) -> dict[str, str]:
    """For these values and their ancestors: one name for all that may share objects.

    A node may return a part of its argument. A marked one is the exception, as its hits are copies.
    """

    def parents(name: str) -> Sequence[str]:
        node = selection.nodes.get(name)
        if node is None:  # The lender may have made any of its values from any other.
            return [_LENDER] if name in selection.borrowed else []
        if _is_plain(node.type) or (node.caching and node.caching.is_marked):
            return []
        return _mutable_sources(node, selection)

    relatives: dict[str, list[str]] = {}
    for name in dependency_order(names, parents):
        relatives[name] = list(parents(name))
        for parent in relatives[name]:
            relatives[parent].append(name)
    family: dict[str, str] = {}
    for founder in relatives:
        pending = [founder]
        while pending:
            if (name := pending.pop()) not in family:
                family[name] = founder
                pending += relatives[name]
    return family


def _mutable_sources(node: Node, selection: Selection) -> list[str]:
    return [
        need.source
        for need in node.needs
        if not any(map(_is_plain, need.types))
        if need.source not in selection.nodes or not _is_plain(selection.nodes[need.source].type)
    ]


def _is_plain(hint: object) -> bool:
    classes = declared_classes(hint)
    return bool(classes) and all(cls in PLAIN_VALUES for cls in classes)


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
