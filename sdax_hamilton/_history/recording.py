"""Folds the events of a run into its tracks."""

from asyncio import CancelledError
from collections import Counter
from dataclasses import dataclass

from sdax_hamilton import events
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._history.tracks import Item, NodeHistory, NodeState, ResourceHistory
from sdax_hamilton._phase import RunPhase
from sdax_hamilton._plain_text import describe, one_line


@dataclass(slots=True)
class Items:
    """The progress of one fan-out."""

    started: int = 0
    ended: int = 0
    failed: int = 0
    """Those in which a node or a release failed."""
    cancelled: int = 0
    """Those that were stopped from outside, as by another item's failure."""


class History:
    """The progress of one run. Pass `record` as its observer.

    For a run that began with nobody listening, pass the phase that it was `joined_in`. Such a
    history knows no node and no resource, and takes only `RunStopping` and `RunEnded`.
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
        self._bodies: dict[str, list[NodeHistory]] = {}
        self._failing: set[Item] = set()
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

    def record(self, event: events.Event) -> None:
        """Take in the next event of the run."""
        match event:  # The most frequent come first.
            case events.AttemptStarted():
                self.nodes[event.node].attempts += 1
                self.nodes[event.node].begin(event.item, "running", event.time)
            case events.AttemptEnded():
                self._attempt_ended(event)
            case events.AttemptQueued():
                self.nodes[event.node].begin(event.item, "queued", event.time)
            case events.ItemStarted():
                self.fan_outs[event.node].started += 1
            case events.ItemEnded():
                self._item_ended(event)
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

    def _ending_with(self, error: BaseException | None) -> None:
        if error is not None:
            self.cancelled = isinstance(error, CancelledError | KeyboardInterrupt)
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
            self._mark_items_failed(event)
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

    def _release_ended(self, event: events.ReleaseEnded) -> None:
        resource = self.resources[event.node]
        resource.released += event.outcome == "succeeded"
        resource.failed += event.outcome == "failed"
        if event.error is not None:
            resource.release_error = describe(event.error)
            self._mark_items_failed(event)
        resource.end(event.item, event.time, event.outcome)
        if event.outcome == "retrying":
            resource.begin(event.item, "backing off", event.time)

    def _item_ended(self, event: events.ItemEnded) -> None:
        items = self.fan_outs[event.node]
        items.ended += 1
        if event.error is not None:
            has_failed = event.item in self._failing
            items.failed += has_failed
            items.cancelled += not has_failed
            # A call that was queued or backing off ends with no event of its own.
            for node in self._bodies[event.node]:
                node.cancelled += node.end(event.item, event.time, "cancelled")
        self._failing.discard(event.item)

    def _mark_items_failed(self, event: events.AttemptEnded | events.ReleaseEnded) -> None:
        if event.outcome == "failed":
            self._failing.update(event.item[: depth + 1] for depth in range(len(event.item)))
