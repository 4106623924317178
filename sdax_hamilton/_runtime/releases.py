"""Gives each holder its turn: once it is due, and all that depends on it is released."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from sdax_hamilton._runtime.slow_releases import slow_releases

if TYPE_CHECKING:
    from sdax_hamilton._runtime.holder import Holder
    from sdax_hamilton._runtime.run import Run


class Releases:
    """The progress of one run through its `ReleaseOrder`."""

    __slots__ = (
        *("holders", "due", "gone", "timing"),
        *("_run", "_order", "_blockers", "_blame", "_top"),
    )

    def __init__(self, run: "Run") -> None:
        self._run = run
        self._order = run.program.level.release
        self._blockers = list(map(len, self._order.above))
        self._top = len(self._blockers) - 1
        self._blame: dict[int, BaseException] = {}
        self.holders: dict[str, Holder] = {}
        """Those that have acquired and are not yet released."""
        self.due: dict[int, BaseException | None] = {}
        """The verdict for each point that is to go. Once given, it stays."""
        self.gone: set[int] = set()
        self.timing = slow_releases(run.loop)

    @property
    def complete(self) -> bool:
        """Whether every point has gone."""
        return len(self.gone) == len(self._blockers)

    def not_due(self) -> Iterator[int]:
        """The points that are to stay for now, from the top down."""
        top = self._top
        while top in self.due:
            top -= 1
        self._top = top
        return (point for point in range(top, -1, -1) if point not in self.due)

    def start(self, points: Iterable[int] | None, verdict: BaseException | None) -> None:
        """Make the points due, or all of them. They must include every point above them."""
        ready = []
        for point in range(self._top, -1, -1) if points is None else points:
            if point not in self.due:
                self.due[point] = verdict
                if not self._blockers[point]:
                    ready.append(point)
        self._give_turns(ready)

    def finish(self, name: str) -> None:
        """A holder has released."""
        if self.holders.pop(name, None):
            self._give_turns(self._pass(self._order.point_of[name]))
            self._run.after_release()

    def blame(self, name: str, failure: BaseException) -> None:
        """Make a failed release the `error` of the resources beneath it, if they have none."""
        self._blame.setdefault(self._order.point_of[name], failure)

    def forget(self) -> None:
        """Drop what would keep the run and its exceptions alive."""
        self._blame.clear()
        self.due = dict.fromkeys(self.due)
        del self._run

    def _give_turns(self, ready: list[int]) -> None:
        for point in ready:
            holder = self.holders.get(self._order.resource_at[point] or "")
            if holder is None:
                ready.extend(self._pass(point))
            else:
                verdict = self.due[point]
                holder.give_turn(self._blame.get(point) if verdict is None else verdict)

    def _pass(self, point: int) -> list[int]:
        """Mark the point as gone, and return those whose turn that brings."""
        self.gone.add(point)
        ready = []
        for lower in self._order.beneath[point]:
            if point in self._blame:
                self._blame.setdefault(lower, self._blame[point])
            self._blockers[lower] -= 1
            if not self._blockers[lower] and lower in self.due:
                ready.append(lower)
        return ready
