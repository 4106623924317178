"""What one node or one resource has been doing, as spans of time."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from sdax_hamilton import events
from sdax_hamilton._history.times import Item, Times
from sdax_hamilton.acquisition import State

_Calling = Literal["running", "queued", "backing off"]
_CALLING: tuple[_Calling, ...] = get_args(_Calling)
NodeState = Literal["waiting", _Calling, "done", "failed", "cancelled"]
Activity = Literal[_Calling, "yielding", "held", "releasing"]
"""A source is `running` until its last item ends, and `yielding` while its own code runs."""
Verdict = Literal["success", "aborted", "failed"]
"""What a resource was told as it was released: no `error`, a cancellation, or a failure."""

MOST_FAILURES = 1_000
"""Of one node or one fan-out. Later ones are only counted."""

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


class Attempt(NamedTuple):
    """An attempt that failed, at a call or at a release."""

    item: Item
    number: int
    start: float
    seconds: float
    error: str


class Track:
    """The activities of one node, or of one resource, over all of its items."""

    __slots__ = ("_current", "_latest", "failed_attempts", "failures", "spans")

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self._latest: dict[Activity, Span] = {}
        self._current: dict[Item, tuple[Span, float]] = {}
        """What each item is at, and since when."""
        self.failures: list[Attempt] = []
        self.failed_attempts = 0

    def count(self, activity: Activity) -> int:
        """How many items are at the activity now; 0 or 1 outside a fan-out."""
        span = self._latest.get(activity)
        return span.active if span else 0

    def latest(self, activity: Activity) -> Span | None:
        """The last span of the activity."""
        return self._latest.get(activity)

    def seconds_at(self, activity: Activity, now: float) -> float:
        """For how long at least one item has been at the activity."""
        spans = [(each, each.end) for each in self.spans.copy() if each.activity == activity]
        return sum((now if end is None else end) - each.start - each.paused for each, end in spans)

    def begin(self, item: Item, activity: Activity, time: float) -> None:
        """End what the item was doing, and start the activity."""
        if item in self._current:
            self.end(item, time)
        span = self._latest.get(activity)
        if span and (span.end is None or self._is_brief(time - span.end, time)):
            span.paused += 0 if span.end is None else max(time - span.end, 0)
            span.active += 1
            span.entries += 1
            span.end = None
        else:
            span = self._latest[activity] = Span(activity, time)
            self.spans.append(span)
        self._current[item] = span, time

    def end(self, item: Item, time: float, outcome: events.Outcome | None = None) -> bool:
        """End what the item was doing, and say whether it was doing anything."""
        if item not in self._current:
            return False
        span, _ = self._current.pop(item)
        span.outcome = outcome
        span.active -= 1
        if not span.active:
            span.end = time
        return True

    def since(self, item: Item, now: float) -> float:
        """For the recorder only: when the item began what it is doing."""
        current = self._current.get(item)
        return current[1] if current else now

    def note_failure(self, event: events.AttemptEnded | events.ReleaseEnded, error: str) -> None:
        """The attempt that the item is at has failed."""
        self.failed_attempts += 1
        if len(self.failures) < MOST_FAILURES:
            start = self.since(event.item, event.time)
            self.failures.append(
                Attempt(event.item, event.attempt, start, event.time - start, error)
            )

    def items_at(self, activities: Iterable[Activity]) -> list[Item]:
        """For the recorder only: the items that are now at any of the activities."""
        return [item for item, (span, _) in self._current.items() if span.activity in activities]

    def _is_brief(self, pause: float, now: float) -> bool:
        spans = self.spans
        return len(spans) >= _EXACT_SPANS and pause * _EXACT_SPANS <= now - spans[0].start


class NodeHistory(Track):
    """The calls of one node. Inside a fan-out, the numbers are totals over its items."""

    __slots__ = (
        "attempts",
        "cancelled",
        "error",
        "failed",
        "fan_out",
        "hits",
        "misses",
        "reused",
        "seconds_saved",
        "succeeded",
        "times",
        "untolerated",
        "waited_for",
    )

    def __init__(self, fan_out: "NodeHistory | None") -> None:
        super().__init__()
        self.fan_out = fan_out
        """The source of the outermost fan-out that the node is called inside."""
        self.attempts = self.succeeded = self.failed = self.cancelled = 0
        self.untolerated = 0
        """How many items it failed whose errors no collector took."""
        self.error: str | None = None
        """What the last attempt that failed raised."""
        self.hits = 0
        """How many of those that succeeded came from the cache, with no attempt."""
        self.reused = 0
        """How many were a workspace's kept results, with no attempt either."""
        self.seconds_saved = 0.0
        self.misses: dict[str, int] = {}
        """How many missed the cache, by reason. It is replaced, not changed, as others read it."""
        self.times = Times()
        """Of its attempts; for a source, of what it took to yield each item."""
        self.waited_for: dict[str, None] = {}
        """What its calls have queued for, in words. `""` is its own limit."""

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
                # With `keep_going`, a source ends well though one of its items has failed the run.
                return "failed" if self.failed and self.untolerated else "done"
            if whole in _CALLING:
                return "running" if self.attempts or self.hits else "waiting"
            if (self.attempts or self.hits) and not self.failed:
                return "cancelled"
        if self.failed:
            return "failed"
        return "cancelled" if self.cancelled else "done" if self.succeeded else "waiting"


class ResourceHistory(Track):
    """The holds and releases of one resource. Inside a fan-out, the record is the latest item's."""

    __slots__ = ("calls", "failed", "is_valid", "reason", "release_error", "value_type", "verdicts")

    def __init__(self, calls: NodeHistory) -> None:
        super().__init__()
        self.calls = calls
        self.value_type: str | None = None
        self.is_valid = False
        self.failed = 0
        self.verdicts: Counter[Verdict] = Counter()
        """How many were acquired and then released, by what they were told."""
        self.reason: str | None = None
        """The `error` that its last release was given."""
        self.release_error: str | None = None

    @property
    def released(self) -> int:
        """How many were acquired and then released, as a success or not."""
        return sum(self.verdicts.copy().values())

    @property
    def verdict(self) -> Verdict | None:
        """What its last release was told; `None` until one has worked."""
        return next(reversed(self.verdicts.copy()), None)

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
        if self.failed:
            return "release failed"
        # An earlier attempt may have been released, and the last one have acquired nothing.
        is_released = self.verdicts and (self.has_value or self.calls.fan_out)
        return "released" if is_released else "pending"
