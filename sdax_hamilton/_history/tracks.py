"""What one node or one resource has been doing, as spans of time."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from sdax_hamilton import events
from sdax_hamilton.acquisition import State

_Calling = Literal["running", "queued", "backing off"]
_CALLING: tuple[_Calling, ...] = get_args(_Calling)
NodeState = Literal["waiting", _Calling, "done", "failed", "cancelled"]
Activity = Literal[_Calling, "held", "releasing"]
Item = tuple[int, ...]

_EXACT_SPANS = 64
"""Once a track has this many spans, a pause under 1/64 of the track's age no longer starts a new
one. So the number of spans grows only with the logarithm of time, however many items there are."""


@dataclass(slots=True)
class Span:
    """A time during which a node, or at least one of its items, was at one activity."""

    activity: Activity
    start: float
    end: float | None = None
    outcome: events.Outcome | None = None
    """How the last call in it ended."""
    entries: int = 1
    """How many times the activity began within it."""
    active: int = 1
    """How many items are at it now."""
    paused: float = 0.0
    """Seconds within it when none was."""


class Track:
    """The activities of one node, or of one resource, over all of its items."""

    __slots__ = ("_current", "_latest", "spans")

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self._latest: dict[Activity, Span] = {}
        self._current: dict[Item, Span] = {}

    def count(self, activity: Activity) -> int:
        """How many items are at the activity now; 0 or 1 outside a fan-out."""
        span = self._latest.get(activity)
        return span.active if span else 0

    def latest(self, activity: Activity) -> Span | None:
        """The last span of the activity."""
        return self._latest.get(activity)

    def begin(self, item: Item, activity: Activity, time: float) -> None:
        """End what the item was doing, and start the activity."""
        if item in self._current:
            self.end(item, time)
        span = self._latest.get(activity)
        if span and (span.end is None or self._is_brief(time - span.end, time)):
            span.paused += 0 if span.end is None else time - span.end
            span.active += 1
            span.entries += 1
            span.end = None
        else:
            span = self._latest[activity] = Span(activity, time)
            self.spans.append(span)
        self._current[item] = span

    def end(self, item: Item, time: float, outcome: events.Outcome | None = None) -> bool:
        """End what the item was doing, and say whether it was doing anything."""
        span = self._current.pop(item, None)
        if span is None:
            return False
        span.outcome = outcome
        span.active -= 1
        if not span.active:
            span.end = time
        return True

    def items_at(self, activities: Iterable[Activity]) -> list[Item]:
        """For the recorder only: the items that are now at any of the activities."""
        return [item for item, span in self._current.items() if span.activity in activities]

    def _is_brief(self, pause: float, now: float) -> bool:
        spans = self.spans
        return len(spans) >= _EXACT_SPANS and pause * _EXACT_SPANS <= now - spans[0].start


class NodeHistory(Track):
    """The calls of one node. Inside a fan-out, the numbers are totals over its items."""

    __slots__ = ("attempts", "cancelled", "error", "failed", "fan_out", "succeeded")

    def __init__(self, fan_out: "NodeHistory | None") -> None:
        super().__init__()
        self.fan_out = fan_out
        """The source of the outermost fan-out that the node is called inside."""
        self.attempts = self.succeeded = self.failed = self.cancelled = 0
        self.error: str | None = None
        """What the last attempt that failed raised."""

    @property
    def state(self) -> NodeState:
        """Inside a fan-out, the busiest state of any item, and `done` only after the last."""
        if self._current:
            for activity in _CALLING:
                if self.count(activity):
                    return activity
        if self.fan_out:
            whole = self.fan_out.state
            if whole == "done":
                return "done"
            if whole in _CALLING:
                return "running" if self.attempts else "waiting"
            if self.attempts and not self.failed:
                return "cancelled"
        if self.failed:
            return "failed"
        return "cancelled" if self.cancelled else "done" if self.succeeded else "waiting"


class ResourceHistory(Track):
    """The holds and releases of one resource. Inside a fan-out, the record is the latest item's."""

    __slots__ = ("calls", "failed", "is_valid", "release_error", "released", "value_type")

    def __init__(self, calls: NodeHistory) -> None:
        super().__init__()
        self.calls = calls
        self.value_type: str | None = None
        self.is_valid = False
        self.released = self.failed = 0
        self.release_error: str | None = None

    @property
    def has_value(self) -> bool:
        """Whether the function returned."""
        return self.value_type is not None

    @property
    def state(self) -> State:
        """As `Acquisition.state`. Inside a fan-out, the busiest state of any item."""
        if self.count("held"):
            return "held"
        if self.count("releasing") or self.count("backing off"):
            return "releasing"
        if self.calls.count("running"):
            return "acquiring"
        if self.calls.count("backing off"):
            return "pending"
        return "release failed" if self.failed else "released" if self.released else "pending"
