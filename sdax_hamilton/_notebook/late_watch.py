"""Watches a run that began with no listener, by reading its state where it sends no event."""

import threading
from collections.abc import Callable

from sdax_hamilton import events
from sdax_hamilton._history import History
from sdax_hamilton._notebook.watch import Watch
from sdax_hamilton._runtime.plan_run import PlanRun
from sdax_hamilton._runtime.program import UNSET


class LateWatch(Watch):
    """May be made on any thread. Its `run` is `None` if that ended meanwhile.

    What is over is told without its times. Plain nodes that share a task with one that was under
    way stay silent, so `refresh` looks for their values.
    """

    def __init__(self, run: PlanRun, age: float) -> None:
        self._lock = threading.Lock()
        self._items: set[tuple[str, tuple[int, ...]]] = set()
        history = History(run.selection)
        history.recorded_from = now = run.loop.time()
        history.record(events.RunStarted(run.number, now - age, (), run.selection.outputs))
        with self._lock:
            run.listeners.append(self._record)
            super().__init__(run, history)
            if self.run:
                self._catch_up(run)

    def refresh(self) -> None:
        """Make up the events that were missed."""
        with self._lock:
            # The run drops its values after its last event, which waits for this lock.
            if self.run and self.history.phase != "closed":
                self._catch_up(self.run)

    def _record(self, event: events.Event) -> None:
        with self._lock:
            history, run = self.history, self.run
            if run is None:
                return
            match event:
                case events.AttemptStarted(item=()) if history.nodes[event.node].count("running"):
                    return
                case events.ItemStarted():
                    self._items.add((event.node, event.item))
                case events.ItemEnded() if (event.node, event.item) in self._items:
                    self._items.remove((event.node, event.item))
                case events.ItemEnded():
                    self._make_up(run, events.ItemStarted, event.node)
                case events.RunEnded():
                    self._catch_up(run)
            history.record(event)

    def _catch_up(self, run: PlanRun) -> None:
        errors = {(each.phase, each.node): each.exception for each in list(run.failures)}
        for name in run.program.level.units:
            self._end_if_over(run, name, errors.get(("run", name)))
        for name in [] if run.stopping else self._under_way(run):
            if self.history.nodes[name].state == "waiting":
                self._make_up(run, events.AttemptStarted, name, 1)
        for name in run.program.level.resources:
            self._follow_record(run, name, errors.get(("cleanup", name)))
        if run.stopping and self.history.phase == "running":
            self._make_up(run, events.RunStopping, run.error)

    def _end_if_over(self, run: PlanRun, name: str, error: BaseException | None) -> None:
        state = self.history.nodes[name].state
        if state not in ("waiting", "running"):
            return
        if run.values[run.program.slots[name]] is not UNSET:
            self._make_up(run, events.AttemptEnded, name, 1, "succeeded", None)
        elif error is not None:
            self._make_up(run, events.AttemptEnded, name, 1, "failed", error)
        elif state == "running" and not run.computing:
            self._make_up(run, events.AttemptEnded, name, 1, "cancelled", None)

    def _under_way(self, run: PlanRun) -> list[str]:
        """The nodes that have their arguments; or only the first that is blocking the loop."""
        calls, ready = self.history.nodes, []
        for name, sources in run.program.level.depends.items():
            is_unfinished = calls[name].state in ("waiting", "running")
            if is_unfinished and all(calls[source].state == "done" for source in sources):
                node = run.selection.nodes[name]
                if not (
                    node.is_async or node.fans_out or node.policy.executor or name in run.retried
                ):
                    return [name]
                ready.append(name)
        return ready

    def _follow_record(self, run: PlanRun, name: str, error: BaseException | None) -> None:
        track, record = self.history.resources[name], run.records[run.selection.nodes[name].label]
        state = record.state
        if state in ("pending", "acquiring"):
            return
        if not (track.spans or track.released or track.failed):
            kind = type(record.raw_value) if record.has_value else None
            self._make_up(run, events.Acquired, name, kind, record.is_valid)
        if state != "held" and track.state == "held":
            self._make_up(run, events.ReleaseStarted, name, 1, record.error)
        if state in ("released", "release failed") and track.state == "releasing":
            outcome = "succeeded" if state == "released" else "failed"
            self._make_up(run, events.ReleaseEnded, name, 1, outcome, error)

    def _make_up(self, run: PlanRun, kind: Callable[..., events.Event], *details: object) -> None:
        event = kind(run.number, run.loop.time(), (), *details)
        self.history.record(event)
        self._listen(event)
