"""Tells each holder when to release."""

from collections.abc import Collection, Iterable, Iterator
from typing import Protocol

from sdax_hamilton._graph.release_order import ReleaseOrder


class Waiting(Protocol):
    """A resource's holder."""

    def let_go(self, error: BaseException | None) -> None:
        """Release now, with this as the record's `error`."""


class ReleaseQueue:
    """The progress of one run through its `ReleaseOrder`, a graph of numbered points.

    There is one rule: a point goes once it is due and every point above it has gone. The end of a
    run makes all points due, and `scope.release` makes some of them due.

    Two things keep one resource from reporting a success that another then fails to commit. In a
    run that ends well, connections go before unrelated resources. And a failed release becomes the
    `error` of every release that has not begun.
    """

    __slots__ = (
        "_blockers",
        "_commits",
        "_held_back",
        "_order",
        "_top",
        "due",
        "failure",
        "gone",
        "holders",
        "points_left",
    )

    def __init__(self, order: ReleaseOrder) -> None:
        self._order = order
        self._blockers = list(map(len, order.above))
        self._top = len(self._blockers) - 1
        self._commits: set[int] | None = None
        """The points that must go before any other may."""
        self._held_back: list[int] = []
        self.failure: BaseException | None = None
        """What the first failed release raised."""
        self.holders: dict[str, Waiting] = {}
        """Those that are acquiring or have acquired, and are not yet released."""
        self.due: dict[int, BaseException | None] = {}
        """The verdict for each point that is to go. Once given, it stays."""
        self.gone: set[int] = set()
        self.points_left = len(self._blockers)

    def enrol(self, name: str, holder: Waiting) -> None:
        """A holder begins to acquire."""
        self.holders[name] = holder

    def withdraw(self, name: str) -> None:
        """That holder has nothing to keep, so the queue need not wait for it."""
        del self.holders[name]

    def staying(self) -> Iterator[tuple[int, str]]:
        """The point and name of each resource that is held and not due, dependents first."""
        while self._top in self.due:
            self._top -= 1
        for point in range(self._top, -1, -1):
            name = self._order.resource_at[point]
            if name and name in self.holders and point not in self.due:
                yield point, name

    def start(self, points: Iterable[int] | None, verdict: BaseException | None) -> None:
        """Make the points due, or all of them. They must include every point above them."""
        ready = []
        for point in range(self._top, -1, -1) if points is None else points:
            if point not in self.due:
                self.due[point] = verdict
                if not self._blockers[point]:
                    ready.append(point)
        self._let_go(ready)

    def commit_first(self, points: Collection[int]) -> None:
        """Hold the other points back until these have gone. They include all above them."""
        self._commits = set(points) - self.gone

    def finish(self, name: str) -> None:
        """A holder has released."""
        del self.holders[name]
        if ready := self._pass(self._order.point_of[name]):
            self._let_go(ready)

    def note_failure(self, failure: BaseException) -> None:
        """A release has failed."""
        if self.failure is None:
            self.failure = failure

    def forget_errors(self) -> None:
        """Their tracebacks lead back to the run, in a cycle that would keep it alive."""
        self.failure = None
        self.due = dict.fromkeys(self.due)

    def _let_go(self, ready: list[int]) -> None:
        for point in ready:
            holder = self.holders.get(self._order.resource_at[point] or "")
            if self._commits and point not in self._commits:
                self._held_back.append(point)
            elif holder is None:
                ready.extend(self._pass(point))
            else:
                holder.let_go(self.due[point])

    def _pass(self, point: int) -> list[int]:
        """Mark the point as gone, and return those that may go now."""
        self.gone.add(point)
        self.points_left -= 1
        ready = []
        if self._commits:
            self._commits.discard(point)
            if not self._commits:
                ready += self._held_back
        for lower in self._order.beneath[point]:
            self._blockers[lower] -= 1
            if not self._blockers[lower] and lower in self.due:
                ready.append(lower)
        return ready
