"""Finds the nodes that give iterators, which can be read only once and may need closing."""

import inspect
import io
import itertools
import typing
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping
from typing import Any

from sdax_hamilton._graph.model import Node
from sdax_hamilton._types import declared_classes

_BUILT_IN_DATA = (bool, bytes, dict, float, int, list, set, str, tuple)
_MODULES_OF_PLAIN_ITERATORS = ("builtins", "itertools", "_csv", "csv")
_GROUP = type(next(itertools.groupby("a"))[1])
_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


def is_stream(node: Node) -> bool:
    """Whether it is a plain generator function, sync or async."""
    flags = getattr(getattr(node.function, "__code__", None), "co_flags", 0)
    return bool(flags & _GENERATOR) and not (node.fans_out or node.cleanup)


def is_async_stream(node: Node) -> bool:
    """Whether it is a plain async generator function."""
    return is_stream(node) and inspect.isasyncgenfunction(node.function)


def is_iterator_class(cls: type) -> bool:
    """Files do not count: they can be rewound, and are shared on purpose."""
    is_iterator = hasattr(cls, "__next__") or hasattr(cls, "__anext__")
    return is_iterator and not issubclass(cls, io.IOBase | typing.IO)


def declares_iterator(hint: Any) -> bool:
    """Whether every value that fits the hint is an iterator."""
    if type(hint) is type and hint in _BUILT_IN_DATA:
        return False
    classes = declared_classes(hint)
    return bool(classes) and all(map(is_iterator_class, classes))


def admits_iterator(hint: Any) -> bool:
    """Whether some value that fits the hint is an iterator."""
    if type(hint) is type and hint in _BUILT_IN_DATA:
        return False
    loose = (object, Iterable, AsyncIterable)
    return any(cls in loose or is_iterator_class(cls) for cls in declared_classes(hint))


def is_read_once(value: object, hint: Any) -> bool:
    """Whether a value is an iterator that its annotation did not show.

    A cursor or a mock has `__next__` too, so those count only where declared as iterable.
    """
    if not is_iterator_class(type(value)):
        return False
    is_for_iterating = not {Iterable, AsyncIterable}.isdisjoint(declared_classes(hint))
    return is_for_iterating or type(value).__module__ in _MODULES_OF_PLAIN_ITERATORS


def refuse_groups(name: str, item: object) -> None:
    """For an item that may still be at work when its source goes on."""
    if type(item) is _GROUP or (type(item) is tuple and _GROUP in map(type, item[:2])):
        raise ValueError(
            f"{name!r} yielded a group of itertools.groupby, which is emptied when the next one "
            "is made. Its items overlap, so yield list(group) instead."
        )


def gives_iterator(node: Node) -> bool:
    """Whether its declaration shows that it is an ordinary node whose value is an iterator."""
    return not (node.cleanup or node.fans_out) and (is_stream(node) or declares_iterator(node.type))


def find_rereads(
    nodes: Mapping[str, Node],
    nesting: Mapping[str, tuple[str, ...]],
    outputs: Iterable[str],
    suspects: Iterable[str],
) -> dict[str, str]:
    """For each of the suspects that would be read more than once, a clause that says how."""
    readers: dict[str, list[str]] = {name: [] for name in suspects}
    rereads = {}
    for name, node, collects in _edges(nodes) if readers else ():
        if name not in readers:
            continue
        readers[name].append(repr(node.label))
        inside = nesting.get(node.name, ())[: -1 if node.fans_out else None]
        if len(inside) > len(nesting.get(name, ())) and not collects:
            rereads[name] = f"{node.label!r} would read it for each item of {inside[-1]!r}"
        elif node.policy.retries:
            rereads[name] = f"{node.label!r} has retries, and would read it at each attempt"
    for name in readers.keys() & outputs:
        readers[name].append("the caller")
    for name, who in readers.items():
        if len(who) > 1:
            rereads[name] = f"both {who[0]} and {who[1]} would read it"
    return rereads


def reread_error(name: str, how: str) -> ValueError:
    """The refusal of an iterator that `find_rereads` has found."""
    return ValueError(
        f"{name!r} is an iterator, which can be read only once, but {how}. Make it a list. To "
        "share one iterator on purpose, yield it from a context manager."
    )


def _edges(nodes: Mapping[str, Node]) -> Iterator[tuple[str, Node, bool]]:
    for node in nodes.values():
        if node.role != "validator":  # Hamilton's validators look at a value, and pass nothing on.
            for need in node.needs:
                yield need.source, node, need.collects
