"""The run that holds a workspace's resources between calls, and the run of one call.

The keeper is an open scope with no node of its own. So it ends as a scope does: by `aclose`, by an
abort, or with its loop, its kernel or the interpreter. Each call is a run beside it, which it waits
for as for a borrower. When a call's nodes have ended, well or not, the call hands its holders to
the keeper, and so has nothing left to release but the acquisitions that failed.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import cast

from sdax_hamilton._graph.iterators import is_iterator_class
from sdax_hamilton._runtime.connections.turns import Turns
from sdax_hamilton._runtime.resources.holder import Holder
from sdax_hamilton._runtime.resources.streams import Streams
from sdax_hamilton._runtime.resources.threads import Threads
from sdax_hamilton._runtime.run import termination
from sdax_hamilton._runtime.run.plan_run import PlanRun
from sdax_hamilton._runtime.run.program import Program
from sdax_hamilton._runtime.run.release_queue import ReleaseQueue
from sdax_hamilton._workspace.entries import Entries
from sdax_hamilton.events import Acquired, Observer, RunOpened, RunStarted


class Keeper(PlanRun):
    """Its `doomed_by` is the failure of the last call, so nothing commits until one succeeds."""

    def __init__(
        self, empty: Program, listeners: list[Observer], observers: Callable[[], Iterable[Observer]]
    ) -> None:
        """`observers` hear of this run only once it has something to hold."""
        super().__init__(empty, empty.blank_values(), listeners, "workspace")
        self.releases = ReleaseQueue(empty.level.release)
        self._observers = observers

    def hold(self, program: Program, new: Mapping[str, Holder]) -> None:
        """Take these holders too. The program has every resource that is then held."""
        if not self.records:
            termination.protect(self)
            others, self.listeners = self.listeners, list(self._observers())
            self.emit(RunStarted, ())
            self.emit(RunOpened)
            self.listeners += others
        holders = {**self.releases.holders, **new}
        self.program, self.selection = program, program.selection
        self.values = program.blank_values()
        self._parts.pop(Turns, None)  # They go by the slots of the last program.
        self.releases = ReleaseQueue(program.level.release)
        for name, holder in holders.items():
            self.releases.enrol(name, holder)
        for name, holder in new.items():
            record = self.records[self.selection.nodes[name].label] = holder.handle.record
            holder.move_to(self)
            self.emit(Acquired, name, type(record.raw_value), record.is_valid)

    async def discard(self, reasons: Mapping[str, str]) -> None:
        """Release these as an abort would, each after what depends on it."""
        order, releases = self.program.level.release, self.releases

        def begin() -> None:
            # A verdict stays once it is given, so each that has a reason of its own goes first.
            for name in sorted(reasons, key=order.point_of.__getitem__, reverse=True):
                error = asyncio.CancelledError(f"Resource {name!r} is stale: {reasons[name]}.")
                releases.start(order.with_all_above(name, besides=releases.due), error)

        await self.callers.wait(self, self._is_at_rest, lambda _: None, first=begin)

    async def until_at_rest(self) -> None:
        """Wait for what goes on with nobody awaiting it, as after a click or a second stop."""
        cancelled: list[bool] = []
        await self.callers.wait(
            self,
            lambda: bool(cancelled) or self.stopping or self._is_at_rest(),
            lambda _: cancelled.append(True),
        )

    def _is_at_rest(self) -> bool:
        is_releasing = len(self.releases.due) > len(self.releases.gone)
        return not (self.computing or self.borrowers or is_releasing)

    def released(self, name: str) -> None:
        super().released(name)
        # A failed release counts as a failed call, so that a later one can make up for it.
        if self.releases.failure and not self.stopping and self._is_at_rest():
            self.doom(self.releases.failure)
            self.releases.failure = None

    def advance(self) -> None:
        if self.stopping and self.error is None and self.doomed_by and not self._is_in_use():
            self.stop(self.doomed_by)
        super().advance()


class CallRun(PlanRun):
    """One `execute` of a workspace."""

    heir: Keeper

    def join(self, keeper: Keeper, holding: Program, entries: Entries) -> None:
        """Before it starts. `holding` has every resource that may be held when it has ended."""
        self.heir, self._holding, self._entries = keeper, holding, entries
        self._has_handed_over = False
        for name, holder in cast(dict[str, Holder], keeper.releases.holders).items():
            if name in self.selection.nodes:
                self.records[self.selection.nodes[name].label] = holder.handle.record
                if holder.handle.thread:
                    self.part(Threads).by_name[name] = holder.handle.thread
        keeper.borrowers[self] = ()
        keeper.opened = False  # Nothing may be released by hand while nodes are running.

    def advance(self) -> None:
        if self.stopping and not (self.computing or self._has_handed_over):
            self._has_handed_over = True
            self._hand_over()
        super().advance()

    def _hand_over(self) -> None:
        if not self.program.labels:
            return
        holders = cast(dict[str, Holder], self.releases.holders)
        order = self.program.level.release
        lost: set[int] = set()
        for name, holder in holders.items():
            entry = self._entries.get(name)
            is_kept = entry and entry.record is holder.handle.record and holder.is_sound
            # What follows an early release counts on its commit, so that cannot be put off.
            is_overdue = self.selection.nodes[name].policy.release and self.error is not None
            if is_overdue or not is_kept or order.point_of[name] in self.releases.due:
                lost |= order.with_all_above(name, besides=lost)
        if kept := {n: each for n, each in holders.items() if order.point_of[n] not in lost}:
            for name in kept:
                self.releases.withdraw(name)
            self.heir.hold(self._holding, kept)
        gives_iterator = any(is_iterator_class(type(v)) for v in self.finished_results().values())
        if gives_iterator and self.error is None and self.has_part(Streams):
            self.part(Streams).move_to(self.heir)

    def _on_close(self) -> None:
        super()._on_close()
        keeper = self.heir
        failed = self.failures[0].exception if self.failures else None
        keeper.doomed_by = failed if self.error is None else self.error
        keeper.opened = True
        del keeper.borrowers[self], self._entries, self._holding
        keeper.callers.wake()
        keeper.advance()
