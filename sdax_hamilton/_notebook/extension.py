"""What `%load_ext sdax_hamilton` adds to a shell, and `%unload_ext` takes away."""

from contextlib import ExitStack
from typing import Any

from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult

from sdax_hamilton._notebook import aborting, cells, kernel_exit, receipts, uncaught
from sdax_hamilton._notebook.board import Board, Display
from sdax_hamilton._notebook.magics import DataflowMagics
from sdax_hamilton._notebook.painter import Painter
from sdax_hamilton._notebook.watch import Watch
from sdax_hamilton._render.table import table_text
from sdax_hamilton._runtime import live
from sdax_hamilton._runtime.plan_run import PlanRun

_loaded = ExitStack()


def load(shell: Any) -> None:
    """Add the displays, the magics, and the abort before a cell runs again."""
    unload(shell)
    painter = Painter()
    follower = _Follower(shell, painter)
    _loaded.callback(painter.finish)
    _loaded.callback(follower.end_cell, None)
    kernel_exit.last_words.append(painter.finish)
    _loaded.callback(kernel_exit.last_words.remove, painter.finish)
    live.watchers.append(follower.watch)
    _loaded.callback(live.watchers.remove, follower.watch)
    for event, hook in ("pre_run_cell", follower.begin_cell), ("post_run_cell", follower.end_cell):
        shell.events.register(event, hook)
        _loaded.callback(shell.events.unregister, event, hook)
    _loaded.callback(uncaught.show_trees(shell, painter.paint))
    _loaded.callback(aborting.abort_before_reruns(shell, painter.paint))
    _loaded.callback(receipts.acknowledge_changes(shell, follower.is_in_a_cell))
    _register_magics(shell, DataflowMagics(shell, painter))


def unload(shell: Any) -> None:
    """Restore what `load` changed. Open scopes stay open, and their tables become static."""
    _loaded.close()
    uncaught.last = None


def _register_magics(shell: Any, magics: DataflowMagics) -> None:
    manager = shell.magics_manager
    for kind, table in manager.magics.items():
        for name in magics.magics[kind]:
            if name in table:
                _loaded.callback(table.update, {name: table[name]})
            _loaded.callback(table.pop, name, None)
    shell.register_magics(magics)
    _loaded.callback(manager.registry.pop, type(magics).__name__, None)
    _loaded.callback(shell.configurables.remove, magics)


class _Follower:
    """Follows the cells of a shell, and puts the runs of each on its board."""

    def __init__(self, shell: Any, painter: Painter) -> None:
        self._has_widgets = hasattr(shell, "kernel")
        self._painter = painter
        self._boards: dict[cells.Cell, Board | None] = {cells.Cell(None): None}

    def is_in_a_cell(self) -> bool:
        return bool(self._boards)

    def begin_cell(self, info: ExecutionInfo) -> None:
        outer = cells.current()
        if outer is None or outer.info is None:
            self._boards[cells.Cell(info)] = None
            self._painter.follow_cell()

    def end_cell(self, result: ExecutionResult | None) -> None:
        with self._painter.lock:
            for cell in [cell for cell in self._boards if cell.is_ended_by(result)]:
                cell.end(result)
                if board := self._boards.pop(cell):
                    board.finish()
            self._painter.paint()

    def watch(self, run: PlanRun) -> None:
        cell = cells.current()
        if cell is None or run.drill:
            return
        if run.mode != "execute":
            cell.note_opening(run)
        with self._painter.lock:
            board = self._boards[cell]
            if board is None:
                board = self._boards[cell] = Board(self._make_display)
                self._painter.add(board)
            board.add(run)

    def _make_display(self, watch: Watch) -> Display:
        if not self._has_widgets:
            return _TextTable(watch)
        from sdax_hamilton._notebook.inspector import Inspector

        inspector = Inspector(watch, self._painter.nudge)
        self._painter.add(inspector)
        return inspector


class _TextTable:
    """A terminal's display: the table as it stands when the cell ends."""

    def __init__(self, watch: Watch) -> None:
        self.watch = watch

    def show(self, watch: Watch) -> None:
        self.watch = watch

    def settle(self) -> None:
        self.watch.refresh()
        print(table_text(self.watch.history, self.watch.now()))
