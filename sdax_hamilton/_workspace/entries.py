"""What is kept of each node, and of each item of a fan-out."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from sdax_hamilton._fingerprint import Fingerprint
from sdax_hamilton._runtime.variables import Settings
from sdax_hamilton._workspace.reading import Content
from sdax_hamilton.acquisition import Acquisition

_serials = itertools.count()


class Kind(Enum):
    """What an entry has to hand on."""

    VALUE = auto()
    """Its value, for as long as nobody has changed that in place."""
    HELD = auto()
    """A resource or a part of one, which changes as it is used."""
    ITERATOR = auto()
    """Nothing, as it was used up. Making another does not outdate what came of the first."""
    GONE = auto()
    """Nothing. It ended with its item or its call, or is a node's results inside a fan-out."""


@dataclass(slots=True, eq=False)
class Entry:
    """One node's result, and what it was made from."""

    recipe: Fingerprint
    taken: Mapping[str, Any]
    """The version of each argument. `Review.version` says what that is."""
    kind: Kind
    value: Any = None
    content: Content | None = None
    record: Acquisition[Any] | None = None
    """Set for a resource outside any fan-out."""
    owner: Acquisition[Any] | None = None
    """The record of that resource, or of the one that this is a part of."""
    classes: Sequence[type] = ()
    """The user's classes that a resource may have been made with."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """Those of a resource, by which it counts in the keys of cached nodes."""
    settings: Settings = field(default_factory=dict)
    """The context variables that the node set, for its consumers to see."""
    fan_out: str | None = None
    """At the top level, the source of the outermost fan-out that the node is a part of."""
    failed_items: int = 0
    """In how many of its items it raised an error that a collector took. No error is a result,
    so it is called for those again whenever that fan-out has anything else to do."""
    serial: int = field(default_factory=_serials.__next__)
    """Tells this result from any other of the same node."""


class Entries(dict[str, Entry]):
    """Those of one level, by name, each after those that it was made from.

    The top level has one for every node. That of a node inside a fan-out says that all its items
    were done, and has the list of them if that was collected. Each item has `Entries` of its own.
    """

    __slots__ = ("items_of",)

    def __init__(self) -> None:
        self.items_of: dict[str, dict[int, Entries]] = {}
        """By the name of a source, and then by position."""

    def add(self, name: str, entry: Entry) -> None:
        """Keep a new result, in the place of an earlier one."""
        self.pop(name, None)
        self[name] = entry

    def forget(self, names: Collection[str]) -> None:
        """Drop these, here and in every item."""
        for name in names:
            self.pop(name, None)
            self.items_of.pop(name, None)
        for items in self.items_of.values():
            for item in items.values():
                item.forget(names)

    def resources(self) -> Iterator[tuple[str, Entry]]:
        """Those that are held."""
        for name, entry in self.items():
            if entry.record and entry.record.state == "held":
                yield name, entry
