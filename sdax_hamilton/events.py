"""What a run reports as it goes. Observers, logs, spans and widgets all read these.

An event is delivered at once, in the task where it happened, so context variables that an
observer sets on `AttemptStarted` or `ReleaseStarted` are seen by that call. Events carry types,
never values; an exception in one does refer to the frames that raised it.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Literal

__all__ = [
    "Acquired",
    "AttemptEnded",
    "AttemptQueued",
    "AttemptStarted",
    "CacheHit",
    "CacheMissed",
    "Event",
    "ItemEnded",
    "ItemStarted",
    "NodeEvent",
    "Observer",
    "Outcome",
    "ReleaseEnded",
    "ReleaseStarted",
    "Reused",
    "RunEnded",
    "RunOpened",
    "RunStarted",
    "RunStopping",
    "SourceEnded",
]

Outcome = Literal["succeeded", "retrying", "failed", "cancelled"]


@dataclass(slots=True, eq=False, repr=False)
class Event:
    """Something that happened in a run."""

    run: int
    """Tells the runs of this process apart. A fan-out's items share their run's number."""
    time: float
    """The event loop's clock, in seconds."""
    item: tuple[int, ...]
    """The item's position in each enclosing fan-out, outermost first; `()` outside any."""

    # These two are written once here, as generating them for every class slows the import.

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and _contents(self) == _contents(other)

    def __repr__(self) -> str:
        contents = ", ".join(f"{name}={value!r}" for name, value in _contents(self).items())
        return f"{type(self).__qualname__}({contents})"


def _contents(event: Event) -> dict[str, object]:
    return {field.name: getattr(event, field.name) for field in fields(event)}


@dataclass(slots=True, eq=False, repr=False)
class RunStarted(Event):
    """The first event of a run, delivered in the caller's task."""

    outputs: tuple[str, ...]


@dataclass(slots=True, eq=False, repr=False)
class RunOpened(Event):
    """Every node has finished, and the resources stay held for a block or a scope."""


@dataclass(slots=True, eq=False, repr=False)
class RunStopping(Event):
    """The run has begun to end."""

    error: BaseException | None


@dataclass(slots=True, eq=False, repr=False)
class RunEnded(Event):
    """The last event of a run: cleanup has drained."""

    error: BaseException | None
    """Why it ended, or else its first failed release; `None` for a clean success."""


@dataclass(slots=True, eq=False, repr=False)
class NodeEvent(Event):
    """Something that happened to one node."""

    node: str


@dataclass(slots=True, eq=False, repr=False)
class CacheHit(NodeEvent):
    """A stored result takes the place of a call, so no attempt follows."""

    seconds_saved: float
    """How long the call took that made the result."""


@dataclass(slots=True, eq=False, repr=False)
class CacheMissed(NodeEvent):
    """No stored result can be used, so attempts follow.

    It can come after a `CacheHit`, if that result proves to be damaged when it is read.
    """

    reason: str
    """Such as "helper `_clean` changed". It holds names, never values."""
    replaces_hit: bool = False


@dataclass(slots=True, eq=False, repr=False)
class AttemptQueued(NodeEvent):
    """The call must first pass its `concurrency` or `rate` limit."""

    waits_for: str = ""
    """What for, in words, if it is not the node's own limit."""


@dataclass(slots=True, eq=False, repr=False)
class AttemptStarted(NodeEvent):
    """A call of the node began. For a `Parallelizable` node it lasts until its last item ends."""

    attempt: int
    """Counts from 1."""


@dataclass(slots=True, eq=False, repr=False)
class AttemptEnded(NodeEvent):
    """A call of the node ended. After `retrying`, the backoff begins."""

    attempt: int
    outcome: Outcome
    error: BaseException | None


@dataclass(slots=True, eq=False, repr=False)
class Reused(NodeEvent):
    """A workspace had kept the node's result, so it was not called."""

    held_type: type | None
    """The type of the value, if it is a resource that is still held."""


@dataclass(slots=True, eq=False, repr=False)
class Acquired(NodeEvent):
    """An acquisition ended, well or not, and its resource is held until `ReleaseStarted`."""

    value_type: type | None
    """`None` if the function did not return."""
    is_valid: bool


@dataclass(slots=True, eq=False, repr=False)
class ReleaseStarted(NodeEvent):
    """An attempt to release the resource began."""

    attempt: int
    reason: BaseException | None
    """The acquisition's `error`."""


@dataclass(slots=True, eq=False, repr=False)
class ReleaseEnded(NodeEvent):
    """An attempt to release the resource ended. The outcome is never `cancelled`."""

    attempt: int
    outcome: Outcome
    """Whether the shutdown worked, be it a commit or a rollback."""
    error: BaseException | None
    reason: BaseException | None = None
    """The acquisition's `error`."""
    was_acquired: bool = True
    """`False` if the function never returned, so that the shutdown had nothing to release."""

    @property
    def as_success(self) -> bool:
        """Whether the resource is now released as a success: a transaction has committed."""
        return self.outcome == "succeeded" and self.reason is None and self.was_acquired


@dataclass(slots=True, eq=False, repr=False)
class ItemStarted(NodeEvent):
    """The `Parallelizable` node yielded an item. The last of `item` is its position."""

    source_seconds: float = 0.0
    """How long the node took to yield it."""


@dataclass(slots=True, eq=False, repr=False)
class ItemEnded(NodeEvent):
    """The item's nodes have ended and its resources are released."""

    error: BaseException | None
    is_tolerated: bool = False
    """Whether a collector takes that error in place of a value, so that the run goes on."""


@dataclass(slots=True, eq=False, repr=False)
class SourceEnded(NodeEvent):
    """The `Parallelizable` node will yield no more items. Some may still be in flight."""

    is_exhausted: bool
    """`False` if it raised, or the run stopped before it had yielded them all."""
    source_seconds: float
    """How long the node has run since its last item."""


Observer = Callable[[Event], object]
