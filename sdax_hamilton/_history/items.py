"""What has become of the items of a fan-out."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sdax_hamilton._history.times import Item, Times


class FailedItem(NamedTuple):
    """An item in which a node or a release failed."""

    item: Item
    node: str
    """Where its first failure was."""
    error: str
    is_tolerated: bool
    """Whether a collector took the error, so that the run went on."""


@dataclass(slots=True)
class Items:
    """The progress of one fan-out. Inside another, the numbers are totals over its items."""

    started: int = 0
    ended: int = 0
    failed: int = 0
    """Those in which a node or a release failed."""
    tolerated: int = 0
    """Those of the failed whose error a collector took."""
    cancelled: int = 0
    """Those that were stopped from outside, as by another item's failure."""
    unfinished_sources: int = 0
    """How many passes over the source have begun and not come to its end."""
    times: Times = field(default_factory=Times)
    failures: list[FailedItem] = field(default_factory=list)
    """The first `MOST_FAILURES`."""

    @property
    def total(self) -> int | None:
        """How many items there are; `None` unless the source was read to its end."""
        return None if self.unfinished_sources else self.started
