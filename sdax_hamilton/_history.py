"""What a run has done so far, folded from its events. Every view of progress reads this.

It keeps no value and no exception, and its size follows the plan and the items in flight.
One thread records while others read: readers look keys up, and copy a list before walking it.
"""

from asyncio import CancelledError
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from sdax_hamilton import events
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._plain_text import describe, one_line
from sdax_hamilton.acquisition import State

NodeState = Literal["waiting", "queued", "running", "backing off", "done", "failed", "cancelled"]
RunPhase = Literal["pending", "running", "open", "closing", "closed"]
Activity = Literal["queued", "running", "backing off", "held", "releasing"]
Item = tuple[int, ...]

_EXACT_SPANS = 64
"""Past this many, a track bridges each pause shorter than that fraction of its age. Its spans
then grow only with the logarithm of time."""

_CALLING: tuple[Literal["running", "queued", "backing off"], ...] = (
    "running",
    "queued",
    "backing off",
)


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


@dataclass(slots=True)
class Items:
    """The progress of one fan-out."""

    started: int = 0
    ended: int = 0
    failed: int = 0
    """Those that ended with an error other than a cancellation."""


class History:
    """The progress of one run. Pass `record` as its observer."""

    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self.phase: RunPhase = "pending"
        self.error: str | None = None
        """Why the run is ending, or else its first failed release."""
        self.cancelled = False
        """Whether that is a cancellation or an interrupt."""
        self.started: float | None = None
        self.opened: float | None = None
        self.ended: float | None = None
        self.version = 0
        """Grows with each event, so a view can tell that it is out of date."""
        self.nodes: dict[str, NodeHistory] = {}
        self.resources: dict[str, ResourceHistory] = {}
        self.fan_outs: dict[str, Items] = {}
        self._bodies: dict[str, list[NodeHistory]] = {}
        for name, node in selection.nodes.items():
            inside = selection.nesting.get(name, ())
            if node.fans_out:
                inside = inside[:-1]
                self.fan_outs[name] = Items()
                self._bodies[name] = []
            calls = self.nodes[name] = NodeHistory(self.nodes[inside[0]] if inside else None)
            if inside:
                self._bodies[inside[-1]].append(calls)
            if node.cleanup:
                self.resources[name] = ResourceHistory(calls)

    def record(self, event: events.Event) -> None:
        """Take in the next event of the run."""
        _RECORDERS[type(event)](self, event)
        self.version += 1

    def node_states(self) -> Counter[NodeState]:
        """How many nodes are in each state."""
        return Counter(node.state for node in self.nodes.values())

    def _run_started(self, event: events.RunStarted) -> None:
        self.started = event.time
        self.phase = "running"

    def _run_opened(self, event: events.RunOpened) -> None:
        self.opened = event.time
        self.phase = "open"

    def _run_stopping(self, event: events.RunStopping) -> None:
        self._ending_with(event.error)
        self.phase = "closing"
        for node in self.nodes.values() if event.error is not None else ():
            for item in node.items_at(("queued", "backing off")):
                node.cancelled += node.end(item, event.time, "cancelled")

    def _run_ended(self, event: events.RunEnded) -> None:
        self._ending_with(event.error)
        for resource in self.resources.values():
            # A release that is cancelled in its backoff ends with no event of its own.
            for item in resource.items_at(("backing off",)):
                resource.failed += resource.end(item, event.time)
        self.ended = event.time
        self.phase = "closed"

    def _ending_with(self, error: BaseException | None) -> None:
        if error is not None:
            self.cancelled = _is_cancellation(error)
            self.error = describe(error)

    def _attempt_queued(self, event: events.AttemptQueued) -> None:
        self.nodes[event.node].begin(event.item, "queued", event.time)

    def _attempt_started(self, event: events.AttemptStarted) -> None:
        node = self.nodes[event.node]
        node.attempts += 1
        node.begin(event.item, "running", event.time)

    def _attempt_ended(self, event: events.AttemptEnded) -> None:
        node = self.nodes[event.node]
        if event.outcome == "succeeded":
            node.succeeded += 1
        elif event.outcome == "cancelled":
            node.cancelled += 1
        else:
            node.failed += event.outcome == "failed"
            node.error = None if event.error is None else describe(event.error)
        node.end(event.item, event.time, event.outcome)
        if event.outcome == "retrying":
            node.begin(event.item, "backing off", event.time)

    def _acquired(self, event: events.Acquired) -> None:
        resource = self.resources[event.node]
        kind = event.value_type
        resource.value_type = None if kind is None else one_line(kind.__name__)
        resource.is_valid = event.is_valid
        resource.begin(event.item, "held", event.time)

    def _release_started(self, event: events.ReleaseStarted) -> None:
        self.resources[event.node].begin(event.item, "releasing", event.time)

    def _release_ended(self, event: events.ReleaseEnded) -> None:
        resource = self.resources[event.node]
        resource.released += event.outcome == "succeeded"
        resource.failed += event.outcome == "failed"
        if event.error is not None:
            resource.release_error = describe(event.error)
        resource.end(event.item, event.time, event.outcome)
        if event.outcome == "retrying":
            resource.begin(event.item, "backing off", event.time)

    def _item_started(self, event: events.ItemStarted) -> None:
        self.fan_outs[event.node].started += 1

    def _item_ended(self, event: events.ItemEnded) -> None:
        items = self.fan_outs[event.node]
        items.ended += 1
        if event.error is not None:
            items.failed += not _is_cancellation(event.error)
            # A call that was queued or backing off ends with no event of its own.
            for node in self._bodies[event.node]:
                node.cancelled += node.end(event.item, event.time, "cancelled")


def _is_cancellation(error: BaseException) -> bool:
    return isinstance(error, CancelledError | KeyboardInterrupt)


_RECORDERS: dict[type[events.Event], Callable[[History, Any], None]] = {
    events.RunStarted: History._run_started,
    events.RunOpened: History._run_opened,
    events.RunStopping: History._run_stopping,
    events.RunEnded: History._run_ended,
    events.AttemptQueued: History._attempt_queued,
    events.AttemptStarted: History._attempt_started,
    events.AttemptEnded: History._attempt_ended,
    events.Acquired: History._acquired,
    events.ReleaseStarted: History._release_started,
    events.ReleaseEnded: History._release_ended,
    events.ItemStarted: History._item_started,
    events.ItemEnded: History._item_ended,
}
