"""Folds the events of a run into its tracks."""

from asyncio import CancelledError
from collections import Counter
from collections.abc import Callable
from typing import Literal

from sdax_hamilton import events
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._history.items import FailedItem, Items
from sdax_hamilton._history.times import Item
from sdax_hamilton._history.tracks import (
    MOST_FAILURES,
    NodeHistory,
    NodeState,
    ResourceHistory,
    Track,
    Verdict,
)
from sdax_hamilton._phase import RunPhase
from sdax_hamilton._plain_text import describe, one_line

Status = Literal["pending", "running", "open", "closing", "closed", "aborted", "failed"]


class History:
    """The progress of one run. Pass `record` as its observer.

    For a run that began with nobody listening, pass the phase that it was `joined_in`. Such a
    history knows no node and no resource, and learns only how the run ends.
    """

    def __init__(self, selection: Selection, joined_in: RunPhase | None = None) -> None:
        self.selection = selection
        self.is_recorded = joined_in is None
        self.phase = joined_in or RunPhase.PENDING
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
        self.retries = 0
        """How many attempts of nodes failed and were to be made again."""
        self.at_end: Callable[[], None] | None = None
        """Called once, as the run ends. It costs less than a second observer of every event."""
        self._bodies: dict[str, list[NodeHistory]] = {}
        self._has_failed_release = False
        self._item_starts: dict[tuple[str, Item], float] = {}
        self._failing: dict[Item, tuple[str, str]] = {}
        """For each item in flight that has a failure, the node and the error of the first."""
        for name, node in selection.nodes.items() if self.is_recorded else ():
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

    @property
    def status(self) -> Status:
        """The phase, or how the run ended. An abort in which a release failed has failed."""
        if self.phase is not RunPhase.CLOSED or self.error is None:
            return self.phase.value
        return "aborted" if self.cancelled and not self._has_failed_release else "failed"

    @property
    def tolerated_count(self) -> int:
        """How many items failed, and had their errors taken by collectors."""
        return sum(items.tolerated for items in self.fan_outs.values())

    def record(self, event: events.Event) -> None:
        """Take in the next event of the run."""
        if not self.is_recorded and isinstance(event, events.NodeEvent):
            if isinstance(event, events.ReleaseEnded):
                self._has_failed_release |= event.outcome == "failed"
            return
        match event:  # The most frequent come first.
            case events.AttemptStarted():
                self.nodes[event.node].attempts += 1
                self.nodes[event.node].begin(event.item, "running", event.time)
                if event.node in self.fan_outs:
                    self.fan_outs[event.node].unfinished_sources += 1
            case events.AttemptEnded():
                self._attempt_ended(event)
            case events.ItemStarted():
                self._item_started(event)
            case events.ItemEnded():
                self._item_ended(event)
            case events.AttemptQueued():
                self.nodes[event.node].begin(event.item, "queued", event.time)
                self.nodes[event.node].waited_for[event.waits_for] = None
            case events.CacheHit():
                self._count_hits(event.node, 1)
                self.nodes[event.node].seconds_saved += event.seconds_saved
                # A retry may find what another call has stored, and then no attempt ends its wait.
                self.nodes[event.node].end(event.item, event.time)
            case events.CacheMissed():
                self._count_hits(event.node, -event.replaces_hit)
                node = self.nodes[event.node]
                node.misses = {**node.misses, event.reason: node.misses.get(event.reason, 0) + 1}
            case events.Reused():
                self._reused(event)
            case events.SourceEnded():
                self.fan_outs[event.node].unfinished_sources -= event.is_exhausted
                self._source_ran(event, (*event.item, -1))
            case events.Acquired():
                self._acquired(event)
            case events.ReleaseStarted():
                self.resources[event.node].begin(event.item, "releasing", event.time)
            case events.ReleaseEnded():
                self._release_ended(event)
            case events.RunStarted():
                self.started, self.phase = event.time, RunPhase.RUNNING
            case events.RunOpened():
                self.opened, self.phase = event.time, RunPhase.OPEN
            case events.RunStopping():
                self._run_stopping(event)
            case events.RunEnded():
                self._run_ended(event)
        self.version += 1

    def node_states(self) -> Counter[NodeState]:
        """How many nodes are in each state."""
        return Counter(node.state for node in self.nodes.values())

    def _count_hits(self, name: str, more: int) -> None:
        self.nodes[name].hits += more
        self.nodes[name].succeeded += more

    def _reused(self, event: events.Reused) -> None:
        self.nodes[event.node].reused += 1
        self.nodes[event.node].succeeded += 1
        if event.held_type:
            place = event.run, event.time, event.item, event.node
            self._acquired(events.Acquired(*place, event.held_type, True))

    def _run_stopping(self, event: events.RunStopping) -> None:
        self._ending_with(event.error)
        self.phase = RunPhase.CLOSING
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
        self.phase = RunPhase.CLOSED
        at_end, self.at_end = self.at_end, None
        if at_end:
            at_end()

    def _ending_with(self, error: BaseException | None) -> None:
        if error is not None:
            self.cancelled = _verdict(error) == "aborted"
            self.error = describe(error)

    def _attempt_ended(self, event: events.AttemptEnded) -> None:
        node = self.nodes[event.node]
        if event.outcome == "succeeded":
            node.succeeded += 1
        elif event.outcome == "cancelled":
            node.cancelled += 1
        else:
            node.failed += event.outcome == "failed"
            self.retries += event.outcome == "retrying"
            node.error = "" if event.error is None else describe(event.error)
            self._note_failure(node, event, node.error)
        if event.node not in self.fan_outs:
            node.times.add(event.time - node.since(event.item, event.time), event.item)
        node.end(event.item, event.time, event.outcome)
        if event.outcome == "retrying":
            node.begin(event.item, "backing off", event.time)

    def _acquired(self, event: events.Acquired) -> None:
        resource = self.resources[event.node]
        kind = event.value_type
        resource.value_type = None if kind is None else one_line(kind.__name__)
        resource.is_valid = event.is_valid
        resource.begin(event.item, "held", event.time)

    def _release_ended(self, event: events.ReleaseEnded) -> None:
        resource = self.resources[event.node]
        resource.reason = None if event.reason is None else describe(event.reason)
        if event.outcome == "succeeded" and event.was_acquired:
            verdict = _verdict(event.reason)
            resource.verdicts[verdict] = resource.verdicts.pop(verdict, 0) + 1  # It is now last.
        resource.failed += event.outcome == "failed"
        self._has_failed_release |= event.outcome == "failed"
        if event.error is not None:
            resource.release_error = describe(event.error)
            self._note_failure(resource, event, resource.release_error)
        resource.end(event.item, event.time, event.outcome)
        if event.outcome == "retrying":
            resource.begin(event.item, "backing off", event.time)

    def _item_started(self, event: events.ItemStarted) -> None:
        self.fan_outs[event.node].started += 1
        self._item_starts[event.node, event.item] = event.time
        self.nodes[event.node].times.add(event.source_seconds, event.item)
        self._source_ran(event, event.item)

    def _source_ran(self, event: events.ItemStarted | events.SourceEnded, item: Item) -> None:
        source = self.nodes[event.node]
        source.begin(item, "yielding", event.time - event.source_seconds)
        source.end(item, event.time)

    def _item_ended(self, event: events.ItemEnded) -> None:
        items, failure = self.fan_outs[event.node], self._failing.pop(event.item, None)
        items.ended += 1
        items.times.add(event.time - self._item_starts.pop((event.node, event.item)), event.item)
        if event.error is None:
            return
        if failure is None:
            items.cancelled += 1
        else:
            items.failed += 1
            items.tolerated += event.is_tolerated
            # An inner item's error may still be taken by the collector of an outer fan-out.
            self.nodes[failure[0]].untolerated += len(event.item) == 1 and not event.is_tolerated
            if len(items.failures) < MOST_FAILURES:
                items.failures.append(FailedItem(event.item, *failure, event.is_tolerated))
        # A call that was queued or backing off ends with no event of its own.
        for node in self._bodies[event.node]:
            node.cancelled += node.end(event.item, event.time, "cancelled")

    def _note_failure(
        self, track: Track, event: events.AttemptEnded | events.ReleaseEnded, error: str
    ) -> None:
        track.note_failure(event, error)
        for depth in range(len(event.item) if event.outcome == "failed" else 0):
            self._failing.setdefault(event.item[: depth + 1], (event.node, error))


def _verdict(error: BaseException | None) -> Verdict:
    if error is None:
        return "success"
    return "aborted" if isinstance(error, CancelledError | KeyboardInterrupt) else "failed"
