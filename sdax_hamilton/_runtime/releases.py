"""Gives each holder its turn: once it is due, and all that depends on it is released."""

import asyncio
import logging
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sdax_hamilton._runtime.holder import Holder
    from sdax_hamilton._runtime.run import Run

_log = logging.getLogger("sdax_hamilton")

_SLOW_RELEASE = 2.0


class Releases:
    """The progress of one run through its `ReleaseOrder`."""

    __slots__ = (
        *("holders", "due", "gone", "since"),
        *("_run", "_order", "_blockers", "_blame", "_alarm", "_top"),
    )

    def __init__(self, run: "Run") -> None:
        self._run = run
        self._order = run.program.level.release
        self._blockers = list(map(len, self._order.above))
        self._top = len(self._blockers) - 1
        self._blame: dict[int, BaseException] = {}
        self._alarm: asyncio.TimerHandle | None = None
        self.holders: dict[str, Holder] = {}
        """Those that have acquired and are not yet released."""
        self.due: dict[int, BaseException | None] = {}
        """The verdict for each point that is to go. Once given, it stays."""
        self.gone: set[int] = set()
        self.since: dict[str, float] = {}
        """When each release that is under way began."""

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

    def begin_timing(self, name: str) -> None:
        """A release has begun: log it if it turns out slow."""
        self.since[name] = self._run.loop.time()
        if self._alarm is None:
            self._set_alarm(_SLOW_RELEASE)

    def end_timing(self, name: str) -> None:
        """A release has ended."""
        del self.since[name]

    def log_slow(self, longer_than: float) -> None:
        """Log each release that has been under way for so many seconds."""
        now = self._run.loop.time()
        for name, began in list(self.since.items()):
            if now - began >= longer_than:
                _log.warning("The release of %r is still running after %.1f s.", name, now - began)

    def forget(self) -> None:
        """Drop what would keep the run and its exceptions alive."""
        if self._alarm:
            self._alarm.cancel()
        self._blame.clear()
        self.due = dict.fromkeys(self.due)
        del self._run

    def _set_alarm(self, delay: float) -> None:
        self._alarm = self._run.loop.call_later(delay, self._ring, delay)

    def _ring(self, delay: float) -> None:
        self._alarm = None
        self.log_slow(_SLOW_RELEASE / 2)
        if self.since:
            self._set_alarm(delay * 2)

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
