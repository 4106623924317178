"""Which of a cell's runs get a display, and which display."""

import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from sdax_hamilton._notebook.late_watch import LateWatch
from sdax_hamilton._notebook.watch import Watch
from sdax_hamilton._runtime import live
from sdax_hamilton._runtime.plan_run import PlanRun

_SLOW = 0.5
"""Seconds after which an `execute` gets a display."""
_MOST_DISPLAYS = 3
_FEWEST_TO_SWEEP = 8
_EVENTS_A_SECOND = 20_000
"""What a cell records of `execute` calls that may never be shown, each for a microsecond or two.

Past that they run unwatched and at full speed, and one that turns out slow is joined late.
"""
_EVENTS_A_WATCH = 50
"""Starting to watch costs about as much as these, and one more for each node."""


class Display(Protocol):
    """A place in a cell's output that shows one run at a time."""

    watch: Watch

    def show(self, watch: Watch) -> None:
        """Follow another run."""

    def settle(self) -> None:
        """The cell has ended, so this run is the last."""


class _Pending(NamedTuple):
    since: float
    outputs: tuple[str, ...]
    watch: Watch | None


class Board:
    """The displays of one cell. Hold the painter's lock to use it."""

    def __init__(self, make_display: Callable[[Watch], Display]) -> None:
        self.is_finished = False
        self._make_display = make_display
        self._displays: list[Display] = []
        self._pending: dict[int, _Pending] = {}
        self._sweep_at = _FEWEST_TO_SWEEP
        self._unwatched_until = 0.0
        self._unshown = 0

    def add(self, run: PlanRun) -> None:
        """Show a run that is about to start: an `open` now, an `execute` if it turns out slow."""
        outputs = run.selection.outputs
        if run.mode != "execute":
            if place := self._place_for(outputs):
                place(Watch(run))
            else:
                self._unshown += 1
            return
        if len(self._pending) >= self._sweep_at:
            self.paint()
        now, watch = time.monotonic(), None
        if now >= self._unwatched_until:
            watch = Watch(run)
            self._charge(_EVENTS_A_WATCH + len(run.selection.nodes))
        self._pending[run.number] = _Pending(now, outputs, watch)

    def paint(self) -> int:
        """Give displays to the runs that have turned out slow. The rest wait for a free one."""
        now = time.monotonic()
        for number, (since, outputs, watch) in list(self._pending.items()):
            run = live.runs.get(number)
            if watch and watch.run is None:
                del self._pending[number]
                if (watch.history.ended or 0) - (watch.history.started or 0) < _SLOW:
                    self._charge(watch.history.version)
                elif place := self._place_for(outputs):
                    place(watch)
            elif not (run or watch):
                del self._pending[number]
            elif run and now - since >= _SLOW and (place := self._place_for(outputs)):
                del self._pending[number]
                if watch or (watch := LateWatch(run, now - since)).run:
                    place(watch)
        self._sweep_at = max(_FEWEST_TO_SWEEP, 2 * len(self._pending))
        return 0

    def finish(self) -> None:
        """The cell has ended."""
        if self.is_finished:
            return
        self.paint()
        self.is_finished = True
        self._pending.clear()
        while self._displays:
            self._displays.pop(0).settle()
        if self._unshown:
            print(f"{self._unshown:,} more opened with no table; `%scopes` lists what is open.")

    def _charge(self, events: int) -> None:
        """Use up some of the allowance, of which a second's worth can be saved."""
        paid_up = max(self._unwatched_until, time.monotonic() - 1)
        self._unwatched_until = paid_up + events / _EVENTS_A_SECOND

    def _place_for(self, outputs: tuple[str, ...]) -> Callable[[Watch], None] | None:
        """A display whose run of the same outputs has ended, or else a new one, or else any."""
        free = [display for display in self._displays if display.watch.run is None]
        for display in free:
            if display.watch.history.selection.outputs == outputs:
                return display.show
        if len(self._displays) < _MOST_DISPLAYS:
            return lambda watch: self._displays.append(self._make_display(watch))
        return free[-1].show if free else None
