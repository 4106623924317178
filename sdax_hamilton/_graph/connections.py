"""Finds the values that only one call may use at a time, and what they are made from."""

import contextlib
import inspect
import typing
from collections.abc import AsyncIterable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sdax_hamilton._graph.iterators import gives_iterator
from sdax_hamilton._graph.levels import Level
from sdax_hamilton._graph.model import Node
from sdax_hamilton._types import declared_classes

_NAMES_OF_CONNECTIONS = {"con", "conn", "connection", "db", "session"}


class Exclusive(NamedTuple):
    """A value that calls take turns on."""

    made_from: tuple[str, ...] = ()
    """The exclusive values whose turns it shares. With none, it has a turn of its own."""
    has_thread: bool = False
    """Whether it is, or is made from, a resource that lives on a thread of its own."""


def is_connection(hint: Any) -> bool:
    """Whether the declared class can be in a transaction.

    The class is asked, never a value: some clients answer to every attribute.
    """
    return any(
        (hasattr(cls, "commit") and hasattr(cls, "rollback"))
        or hasattr(cls, "in_transaction")
        or hasattr(cls, "is_in_transaction")
        for cls in declared_classes(hint)
    )


def find_connections(
    nodes: Mapping[str, Node], consumers: Mapping[str, Sequence[tuple[str, Any]]]
) -> set[str]:
    """The names, computed or given, whose declared class is a connection's."""
    typed = [(name, node.type) for name, node in nodes.items() if not node.fans_out]
    typed += [(name, hint) for name, pairs in consumers.items() for _, hint in pairs]
    hints = {id(hint): hint for _, hint in typed}
    fitting = {key for key, hint in hints.items() if is_connection(hint)}
    return {name for name, hint in typed if id(hint) in fitting}


def find_exclusive(
    nodes: Mapping[str, Node], connections: Collection[str], given: Mapping[str, Exclusive]
) -> dict[str, Exclusive]:
    """Add the exclusive values among the nodes, which are in dependency order, to those given."""
    exclusive = dict(given)
    for name, node in nodes.items():
        sources = taken_by(node, exclusive) if exclusive else ()
        is_exclusive = node.policy.exclusive
        if is_exclusive is None and node.projects is not None:
            # Passing on a connection that was declared not exclusive does not make it so again.
            is_part = name in connections and node.projects not in connections
            is_exclusive = is_part or node.projects in exclusive
        elif is_exclusive is None:
            shares = sources and (node.cleanup or _reads_later(node) or _wraps_connection(node))
            is_exclusive = bool(name in connections or shares)
        if is_exclusive:
            is_threaded = node.cleanup is not None and node.policy.executor is not None
            has_thread = is_threaded or any(exclusive[each].has_thread for each in sources)
            exclusive[name] = Exclusive(sources, has_thread)
    return exclusive


def _reads_later(node: Node) -> bool:
    """An `Iterable` may be only a list, but an `AsyncIterable` has work left to do."""
    is_async_iterable = not node.fans_out and AsyncIterable in declared_classes(node.type)
    return gives_iterator(node) or is_async_iterable


def _wraps_connection(node: Node) -> bool:
    """Whether its declared class is built around a connection, as a repository is.

    A field or a parameter of `__init__` shows that by its type or, if it has none, by its name.
    """
    for cls in () if node.fans_out else declared_classes(node.type):
        initialiser = inspect.getattr_static(cls, "__init__")
        hints: dict[str, Any] = {}
        for annotated in (cls, initialiser):
            with contextlib.suppress(Exception):  # An annotation may name what was never imported.
                hints |= typing.get_type_hints(annotated)
        names = inspect.signature(initialiser).parameters if inspect.isfunction(initialiser) else ()
        untyped = {name for name in names if name not in hints}
        if untyped & _NAMES_OF_CONNECTIONS or any(map(is_connection, hints.values())):
            return True
    return False


def transactions_around(level: Level, exclusive: Mapping[str, Exclusive]) -> dict[str, set[str]]:
    """For each unit, the resources made from an exclusive value that it is, or comes after."""
    made = {name for name in level.resources if name in exclusive and exclusive[name].made_from}
    around: dict[str, set[str]] = {}
    for name, sources in level.depends.items() if made else ():
        # Those made from the same values undo the same writes, so one stands for them all.
        found = sorted({name} & made) + [each for source in sources for each in around[source]]
        around[name] = set(
            {frozenset(roots_of([each], exclusive)): each for each in found}.values()
        )
    return around


def taken_by(node: Node, names: Collection[str]) -> tuple[str, ...]:
    """Those of the names that the node has as parameters."""
    return tuple(need.source for need in node.needs if need.source in names and not need.collects)


def roots_of(names: Iterable[str], exclusive: Mapping[str, Exclusive]) -> list[str]:
    """The values with a turn of their own that these are, or are made from."""
    found = dict.fromkeys(names)
    unvisited = list(found)
    for name in unvisited:
        new = [each for each in exclusive[name].made_from if each not in found]
        found.update(dict.fromkeys(new))
        unvisited += new
    return [name for name in found if not exclusive[name].made_from]
