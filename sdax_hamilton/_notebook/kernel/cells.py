"""Which cell a run belongs to, and what each cell left open."""

import asyncio
import contextvars
from typing import Any

from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult

from sdax_hamilton._run_view import RunView, is_inside_a_run, live_run

_current_cell: contextvars.ContextVar["Cell | None"] = contextvars.ContextVar(
    "sdax_hamilton.cell", default=None
)
_left_open: dict[str, list[int]] = {}
"""The numbers of runs, by the cell that opened them. It outlasts `%reload_ext`."""


def key_of(cell_id: str | None, source: str) -> str:
    """A cell is known by its id, or by its source where the front end sends none."""
    return cell_id or source


class Cell:
    """One execution of a cell. The tasks that it starts inherit it, and may outlive it."""

    def __init__(self, info: ExecutionInfo | None) -> None:
        self.info = info
        """`None` for the cell that loaded the extension, which had begun already."""
        self.is_running = True
        self._openers: dict[int, asyncio.Task[Any] | None] = {}
        """By the number of each run that the cell opened, the task that opened it. A workspace
        has none: it is made by a plain call, perhaps in a task of the kernel's own."""
        self._prune_at = 8
        _current_cell.set(self)

    def is_ended_by(self, result: ExecutionResult | None) -> bool:
        """Whether that is this cell's result, and not that of a cell nested in it."""
        return self.info is None or result is None or result.info is self.info

    def note_opening(self, run: RunView) -> None:
        """The current task is opening the run."""
        if len(self._openers) >= self._prune_at:
            self._openers = {n: task for n, task in self._openers.items() if live_run(n)}
            self._prune_at = 8 + 2 * len(self._openers)
        self._openers[run.number] = None if run.mode == "workspace" else asyncio.current_task()

    def end(self, result: ExecutionResult | None) -> None:
        """Remember the scopes that it left open, except those of tasks that are still running."""
        self.is_running = False
        left = [n for n, task in self._openers.items() if live_run(n) and (not task or task.done())]
        info = result.info if result else self.info
        if left and info:
            _forget_closed()
            _left_open.setdefault(key_of(info.cell_id, info.raw_cell or ""), []).extend(left)
        self._openers.clear()


def _forget_closed() -> None:
    for key, numbers in list(_left_open.items()):
        if not any(map(live_run, numbers)):
            del _left_open[key]


def current() -> Cell | None:
    """The running cell that this code works for: `None` in the background, and in a node."""
    cell = _current_cell.get()
    return cell if cell and cell.is_running and not is_inside_a_run() else None


def take_left_open(key: str) -> list[RunView]:
    """The scopes that the cell's last execution left open, and that no block is using now."""
    runs = map(live_run, _left_open.pop(key, ()))
    return [run for run in runs if run and (run.block_task is None or run.block_task.done())]
