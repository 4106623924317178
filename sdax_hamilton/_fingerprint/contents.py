"""The terms in which each kind of object says what it consists of."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Contents(NamedTuple):
    """One level of an object. Two objects are equal if their kinds and all their items are."""

    kind: str
    items: Sequence[Any] = ()
    steps: Sequence[str] | None = None
    """How to write the way to each item in an error, such as `.name`."""
    is_plain: bool = False
    """Whether the items are the user's own data, so that a string among them may name a file."""
    is_sealed: bool = False
    """Whether the items are a library's internals. If one cannot be read, the whole cannot."""
    is_fixed: bool = False
    """Whether the object keeps these items for life, so that only they could change in place."""


class Given(NamedTuple):
    """A value that stands where an input could, so that a string in it may name a file."""

    value: Any
    only_likely: bool = False
    """For what a node made, in which any word might be a folder's name by chance."""


class Variable(NamedTuple):
    """A place that holds a value for some code. It is a part of its own, with a name."""

    kind: str
    """A "global", "variable" (of a closure), "attribute", "default" or "environment variable"."""
    name: str
    holder: Any
    """The globals, the cell, the class or the function."""
    value: Any


UNSET = Contents("unset")
"""The value of a variable that has none, as for the name of a builtin among the globals."""


def attributes(
    kind: str, values: Mapping[str, Any], *, is_plain: bool = False, is_fixed: bool = False
) -> Contents:
    """Values that go by name."""
    steps = [f".{name}" for name in values]
    return Contents(
        f"{kind}{''.join(steps)}", list(values.values()), steps, is_plain, False, is_fixed
    )


def is_same(then: Any, now: Any) -> bool:
    """Whether they are made of the very same objects, or of equal strings."""
    kind = type(then)
    if kind is not type(now):
        return False
    if kind is Contents:
        if then.kind != now.kind:
            return False
        then, now = then.items, now.items
    elif kind is not Variable:
        return then is now or (kind in (str, bytes) and then == now)
    for one, other in zip(then, now, strict=False):
        if one is not other and not is_same(one, other):
            return False
    return len(then) == len(now)
