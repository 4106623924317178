"""Which of a cell's runs get a display, and which display."""

import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, Protocol

from sdax_hamilton._notebook.watch import Watch
from sdax_hamilton._runtime import live
from sdax_hamilton._runtime.plan_run import PlanRun

_SLOW = 0.5
"""Seconds after which an `execute` gets a display."""
_MOST_DISPLAYS = 3
_MOST_PENDING = 8
_MOST_QUICK_RUNS = 20
"""After so many of one plan, its runs go unwatched and at full speed, until one is slow.

That one has no history to show, so it is only listed, as by `%scopes`.
"""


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

    def __init__(
        self, make_display: Callable[[Watch], Display], list_run: Callable[[PlanRun], None]
    ) -> None:
        self.is_finished = False
        self._make_display = make_display
        self._list_run: Callable[[PlanRun], None] | None = list_run
        self._displays: list[Display] = []
        self._pending: dict[int, _Pending] = {}
        self._quick_runs: Counter[tuple[str, ...]] = Counter()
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
        if len(self._pending) >= _MOST_PENDING:
            self.paint()
        if len(self._pending) < _MOST_PENDING:
            self._quick_runs[outputs] += 1
            watch = Watch(run) if self._quick_runs[outputs] <= _MOST_QUICK_RUNS else None
            self._pending[run.number] = _Pending(time.monotonic(), outputs, watch)

    def paint(self) -> int:
        """Give displays to the runs that have turned out slow."""
        for number, (since, outputs, watch) in list(self._pending.items()):
            if watch and watch.run is None:
                history = watch.history
                has_ended, lasted = True, (history.ended or 0) - (history.started or 0)
            else:
                has_ended, lasted = number not in live.runs, time.monotonic() - since
            if has_ended or lasted >= _SLOW:
                del self._pending[number]
            if lasted >= _SLOW:
                self._quick_runs[outputs] = 0
                if watch and (place := self._place_for(outputs)):
                    place(watch)
                elif not watch and self._list_run and (run := live.runs.get(number)):
                    self._list_run(run)
                    self._list_run = None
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

    def _place_for(self, outputs: tuple[str, ...]) -> Callable[[Watch], None] | None:
        """A display whose run of the same outputs has ended, or else a new one, or else any."""
        free = [display for display in self._displays if display.watch.run is None]
        for display in free:
            if display.watch.history.selection.outputs == outputs:
                return display.show
        if len(self._displays) < _MOST_DISPLAYS:
            return lambda watch: self._displays.append(self._make_display(watch))
        return free[-1].show if free else None
