"""Which of a cell's runs get a display, and which display."""

import time
from collections import defaultdict
from collections.abc import Callable

from sdax_hamilton._notebook.widget.allowance import SLOW, Allowance, was_slow
from sdax_hamilton._notebook.widget.painter import View
from sdax_hamilton._notebook.widget.watch import Watch
from sdax_hamilton._render.table import table_text
from sdax_hamilton._run_view import RunView, live_numbers, live_run
from sdax_hamilton._wording import counted

_MOST_DISPLAYS = 3
_FEWEST_TO_SWEEP = 8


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


class CellDisplays(View):
    """The displays of one cell. Hold the painter's lock to use it."""

    def __init__(self, make_display: Callable[[Watch], Display]) -> None:
        self._make_display = make_display
        self._displays: list[Display] = []
        self._allowances: dict[tuple[str, ...], Allowance] = defaultdict(Allowance)
        self._recorded: list[Watch] = []
        """The `execute` calls that have no display yet."""
        self._sweep_at = _FEWEST_TO_SWEEP
        self._unrecorded: dict[int, float] = {}
        """When each run began that is past its allowance, by its number. It has no display yet."""
        self._unrecorded_blocks = 0
        self._unshown = 0

    def add(self, run: RunView) -> None:
        """Show a run that is about to start: an `open` now, an `execute` if it turns out slow."""
        now, outputs = time.monotonic(), run.selection.outputs
        allowance = self._allowances[outputs]
        if not (allowance.admits(now) or run.has_history):
            self._unrecorded[run.number] = now
            self._unrecorded_blocks += run.mode == "block"
            return
        if run.mode == "execute":
            if len(self._recorded) >= self._sweep_at:
                self._show_slow_recorded()
            self._recorded.append(watch := Watch(run, record=True))
        elif place := self._place_for(outputs):
            place(watch := Watch(run, record=True))
        else:
            self._unshown += 1
            return
        allowance.take(watch.history, now)

    def paint(self) -> int:
        """Give displays to the runs that have turned out slow. The rest wait for a free one."""
        self._show_slow_recorded()
        self._show_slow_unrecorded()
        return 0

    def finish(self) -> None:
        """The cell has ended."""
        if self.is_finished:
            return
        self.paint()
        self.is_finished = True
        self._recorded.clear()
        self._unrecorded.clear()
        while self._displays:
            self._displays.pop(0).end_cell()
        if self._unshown:
            print(f"{self._unshown:,} more opened with no table; `%scopes` lists what is open.")
        if self._unrecorded_blocks:
            print(
                f"{counted(self._unrecorded_blocks, 'quick `async with` block')} went unrecorded, "
                "so a table here may be that of an earlier one."
            )

    def _show_slow_recorded(self) -> None:
        unshown = []
        for watch in self._recorded:
            is_live, started = watch.run is not None, watch.history.started
            age = 0 if started is None else watch.now() - started
            is_slow = age >= SLOW if is_live else was_slow(watch.history)
            if is_slow and (place := self._place_for(watch.outputs)):
                place(watch)
            elif is_live:
                unshown.append(watch)
        self._recorded = unshown
        self._sweep_at = max(_FEWEST_TO_SWEEP, 2 * len(unshown))

    def _show_slow_unrecorded(self) -> None:
        now, began = time.monotonic(), self._unrecorded
        self._unrecorded = {number: began[number] for number in live_numbers() if number in began}
        for number, since in list(self._unrecorded.items()):
            if now - since >= SLOW and (run := live_run(number)):
                self._allowances[run.selection.outputs].forgive()
                if place := self._place_for(run.selection.outputs):
                    del self._unrecorded[number]
                    self._unrecorded_blocks -= run.mode == "block"
                    if (watch := Watch(run, record=False)).run:
                        place(watch)

    def _place_for(self, outputs: tuple[str, ...]) -> Callable[[Watch], None] | None:
        """A display whose run of the same outputs has ended, or else a new one, or else any."""
        free = [display for display in self._displays if display.watch.run is None]
        for display in free:
            if display.watch.outputs == outputs:
                return display.show
        if len(self._displays) < _MOST_DISPLAYS:
            return lambda watch: self._displays.append(self._make_display(watch))
        return free[-1].show if free else None
