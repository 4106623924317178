"""Which cell a run belongs to, and what each cell left open."""

import asyncio
import contextvars
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult

from sdax_hamilton._run_view import RunView, is_inside_a_run, live_numbers, live_run

_current_cell: contextvars.ContextVar["Cell | None"] = contextvars.ContextVar(
    "sdax_hamilton.cell", default=None
)


def key_of(cell_id: str | None, source: str) -> str:
    """A cell is known by its id, or by its source where the front end sends none."""
    return cell_id or source


class Cell:
    """One execution of a cell. The tasks that it starts inherit it, and may outlive it."""

    def __init__(self, info: ExecutionInfo | None) -> None:
        self.info = info
        """`None` for the cell that loaded the extension, until it ends: it had begun already."""
        self.is_running = True
        self.number: int | None = None
        """The 3 of `In [3]`, once it has ended."""
        self.aborting: asyncio.Task[None] | None = None
        """The abort of what its last execution left open, if that began only during this one."""
        self.told_of: set[int] = set()
        """The numbers of the other cells' scopes that it has been warned of."""
        self.warnings: dict[str, str] = {}
        """Those warnings, as they are slow to word, by the scopes and resources that they name."""
        _current_cell.set(self)

    @property
    def source(self) -> str:
        """Its text."""
        return (self.info and self.info.raw_cell) or ""

    @property
    def key(self) -> str:
        """The same for each execution of one cell."""
        return key_of(getattr(self.info, "cell_id", None), self.source)

    def is_ended_by(self, result: ExecutionResult | None) -> bool:
        """Whether that is this cell's result, and not that of a cell nested in it."""
        return self.info is None or result is None or result.info is self.info

    def end(self, result: ExecutionResult | None) -> None:
        """Remember the scopes that it left open, except those of tasks that are still running."""
        self.is_running = False
        if result:
            self.info, self.number = result.info, result.execution_count
        _forget_closed()
        for number, origin in list(_origins.items()):
            if origin.cell is self:
                # The task is dropped, as it would keep its result alive.
                _origins[number] = origin._replace(task=None)
                if self.info and origin.is_own and (origin.task is None or origin.task.done()):
                    _left_open[number] = self


class Origin(NamedTuple):
    """Where and when a scope was opened."""

    cell: Cell | None
    opened_at: float
    """On the clock of `time.monotonic`."""
    is_own: bool
    """Whether the cell itself opened it, and not a node, or a task after the cell's end."""
    task: "asyncio.Task[Any] | None"
    """The one that opened it, while the cell runs. A workspace is made by a plain call, perhaps
    in a task of the kernel's own, and so has none."""


# By the numbers of runs. Both outlast `%reload_ext`.
_origins: dict[int, Origin] = {}
_left_open: dict[int, Cell] = {}
_sweep_at = 8


def current() -> Cell | None:
    """The running cell that this code works for: `None` in the background, and in a node."""
    cell = _current_cell.get()
    return cell if cell and cell.is_running and not is_inside_a_run() else None


def note_opening(run: RunView) -> None:
    """The current task is opening the run."""
    if len(_origins) >= _sweep_at:
        _forget_closed()
    is_own = current() is not None
    task = asyncio.current_task() if is_own and run.mode != "workspace" else None
    _origins[run.number] = Origin(_current_cell.get(), time.monotonic(), is_own, task)


def origin_of(run: RunView) -> Origin | None:
    """`None` for an `execute`, and for what was opened without the extension."""
    return _origins.get(run.number)


def left_open(key: str | None = None) -> list[tuple[RunView, Cell]]:
    """The scopes that ended cells left open, and that no block is using now; or one cell's."""
    found = [(live_run(n), cell) for n, cell in list(_left_open.items()) if key in (None, cell.key)]
    return [
        (run, cell)
        for run, cell in found
        if run and (run.block_task is None or run.block_task.done())
    ]


def disown(runs: Sequence[RunView]) -> Sequence[RunView]:
    """Give back runs that are about to be aborted, so that no cell waits for them again."""
    for run in runs:
        _left_open.pop(run.number, None)
    return runs


def rivals(run: RunView) -> list[tuple[RunView, list[str]]]:
    """Each scope of an earlier cell that holds resources which the run would acquire again."""
    if not (_left_open and run.selection.top.resources):
        return []
    wanted = {node.label for node in run.selection.top.resources.values()}
    found = [
        (other, [name for name in other.held if name in wanted])
        for other, _ in left_open()
        if not run.borrows_from(other)
    ]
    return [(other, names) for other, names in found if names]


def _forget_closed() -> None:
    global _sweep_at
    for number in set(_origins).difference(live_numbers()):
        _origins.pop(number, None)
        _left_open.pop(number, None)
    _sweep_at = 8 + 2 * len(_origins)
