"""Which of a cell's runs get a display, and which display."""

import time
from collections.abc import Callable
from typing import NamedTuple

from sdax_hamilton._notebook.widget.painter import View
from sdax_hamilton._notebook.widget.watch import Watch
from sdax_hamilton._render.table import table_text
from sdax_hamilton._run_view import RunView, live_run

_SLOW = 0.5
"""Seconds after which an `execute` gets a display."""
_MOST_DISPLAYS = 3
_FEWEST_TO_SWEEP = 8
_EVENTS_A_SECOND = 20_000
"""A cell's allowance for recording `execute` calls, at a microsecond or two for each event.

Nobody knows in advance whether a call will be slow enough to show, so each is recorded in case.
That would slow a loop of quick calls, so past the allowance they run unrecorded. If one of those
turns out slow, its display says only that it is running, and then how it ended.
"""
_EVENTS_A_WATCH = 50
"""Starting to watch costs about as much as these, and one more for each node."""


class Display:
    """A place in a cell's output that shows one run at a time.

    This is a terminal's: the table as it stands when the cell ends. A kernel has the `Inspector`.
    """

    def __init__(self, watch: Watch) -> None:
        self.show(watch)

    def show(self, watch: Watch) -> None:
        """Follow another run."""
        self.watch = watch

    def end_cell(self) -> None:
        """The cell has ended, so the display will be given no other run."""
        print(table_text(self.watch.history, self.watch.now()))


class _Pending(NamedTuple):
    """An `execute` call that has no display yet. It has no `watch` if it is not recorded."""

    since: float
    outputs: tuple[str, ...]
    watch: Watch | None


class CellDisplays(View):
    """The displays of one cell. Hold the painter's lock to use it."""

    def __init__(self, make_display: Callable[[Watch], Display]) -> None:
        self._make_display = make_display
        self._displays: list[Display] = []
        self._pending: dict[int, _Pending] = {}
        self._sweep_at = _FEWEST_TO_SWEEP
        self._unrecorded_until = 0.0
        self._unshown = 0

    def add(self, run: RunView) -> None:
        """Show a run that is about to start: an `open` now, an `execute` if it turns out slow."""
        outputs = run.selection.outputs
        if run.mode != "execute":
            if place := self._place_for(outputs):
                place(Watch(run, record=True))
            else:
                self._unshown += 1
            return
        if len(self._pending) >= self._sweep_at:
            self.paint()
        now, watch = time.monotonic(), None
        if now >= self._unrecorded_until:
            watch = Watch(run, record=True)
            self._charge(_EVENTS_A_WATCH + len(run.selection.nodes))
        self._pending[run.number] = _Pending(now, outputs, watch)

    def paint(self) -> int:
        """Give displays to the runs that have turned out slow. The rest wait for a free one."""
        now = time.monotonic()
        for number, (since, outputs, watch) in list(self._pending.items()):
            run = live_run(number)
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
                if watch or (watch := Watch(run, record=False)).run:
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
            self._displays.pop(0).end_cell()
        if self._unshown:
            print(f"{self._unshown:,} more opened with no table; `%scopes` lists what is open.")

    def _charge(self, events: int) -> None:
        """Put recording off by the time that the events take to earn. Up to 1 s can be saved."""
        paid_up = max(self._unrecorded_until, time.monotonic() - 1)
        self._unrecorded_until = paid_up + events / _EVENTS_A_SECOND

    def _place_for(self, outputs: tuple[str, ...]) -> Callable[[Watch], None] | None:
        """A display whose run of the same outputs has ended, or else a new one, or else any."""
        free = [display for display in self._displays if display.watch.run is None]
        for display in free:
            if display.watch.outputs == outputs:
                return display.show
        if len(self._displays) < _MOST_DISPLAYS:
            return lambda watch: self._displays.append(self._make_display(watch))
        return free[-1].show if free else None
