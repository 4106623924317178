"""What `%load_ext sdax_hamilton` adds to a shell, and `%unload_ext` takes away."""

from contextlib import ExitStack
from functools import partial
from typing import Any

from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult

from sdax_hamilton import _run_view
from sdax_hamilton._notebook.kernel import aborts, cells, kernel_exit, scope_names, uncaught
from sdax_hamilton._notebook.magics.commands import DataflowMagics
from sdax_hamilton._notebook.magics.dataflow_module import explain_name_error
from sdax_hamilton._notebook.widget.cell_displays import CellDisplays, Display
from sdax_hamilton._notebook.widget.painter import Painter
from sdax_hamilton._notebook.widget.watch import Watch
from sdax_hamilton._run_view import RunView
from sdax_hamilton.tree import failure_tree

_DRAWING = "sdax_hamilton._render.drawing", "Drawing"
"""By name, so that loading the extension imports neither Graphviz nor a widget."""

_loaded = ExitStack()


def load(shell: Any) -> None:
    """Add the displays, the magics, and the abort before a cell runs again."""
    unload(shell)
    painter = Painter()
    follower = _CellFollower(shell, painter)
    _loaded.callback(painter.finish)
    _loaded.callback(follower.end_cell, None)
    kernel_exit.after_abort.append(painter.finish)
    _loaded.callback(kernel_exit.after_abort.remove, painter.finish)
    _loaded.callback(_run_view.on_new_run(follower.watch))
    for event, hook in ("pre_run_cell", follower.begin_cell), ("post_run_cell", follower.end_cell):
        shell.events.register(event, hook)
        _loaded.callback(shell.events.unregister, event, hook)
    _loaded.callback(uncaught.show_trees(shell, painter.paint))
    _loaded.callback(uncaught.remember_every_failure())
    _loaded.callback(_run_view.on_failure(partial(_explain_name_errors, shell)))
    _loaded.callback(aborts.abort_before_reruns(shell, painter.paint))
    if hasattr(shell, "kernel"):
        formatter = shell.display_formatter.ipython_display_formatter
        formatter.for_type_by_name(*_DRAWING, partial(_show_drawing, painter))
        _loaded.callback(formatter.pop, ".".join(_DRAWING), None)
    _register_magics(shell, DataflowMagics(shell, painter))


def unload(shell: Any) -> None:
    """Restore what `load` changed. Open scopes stay open, and their tables become static."""
    _loaded.close()
    uncaught.last = None


def _show_drawing(painter: Painter, drawing: Any) -> None:
    from sdax_hamilton._notebook.widget import drawings

    drawings.show(drawing, painter)


def _explain_name_errors(shell: Any, error: BaseException) -> None:
    for failure in failure_tree(error).failures:
        explain_name_error(failure.exception, shell.user_ns)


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


class _CellFollower:
    """Follows the cells of a shell, and hands each run to the displays of its cell."""

    def __init__(self, shell: Any, painter: Painter) -> None:
        self._has_widgets = hasattr(shell, "kernel")
        self._painter = painter
        self._displays: dict[cells.Cell, CellDisplays | None] = {cells.Cell(None): None}

    def begin_cell(self, info: ExecutionInfo) -> None:
        outer = cells.current()
        if outer is None or outer.info is None:
            self._displays[cells.Cell(info)] = None
            self._painter.follow_cell()

    def end_cell(self, result: ExecutionResult | None) -> None:
        with self._painter.lock:
            for cell in [cell for cell in self._displays if cell.is_ended_by(result)]:
                cell.end(result)
                if displays := self._displays.pop(cell):
                    displays.finish()
            self._painter.paint()

    def watch(self, run: RunView) -> None:
        cell = cells.current()
        if run.mode != "execute":
            cells.note_opening(run)
        if cell is None or run.is_drill:
            return
        aborts.abort_before(run, cell)
        if run.mode == "workspace":  # It has no node of its own to show. Its calls have.
            return
        with self._painter.lock:
            displays = self._displays[cell]
            if displays is None:
                displays = self._displays[cell] = CellDisplays(self._make_display)
                self._painter.add(displays)
            displays.add(run)
            if rivals := cells.rivals(run):
                self._tell_of_rivals(run, cell, rivals)

    def _tell_of_rivals(
        self, run: RunView, cell: cells.Cell, rivals: list[tuple[RunView, list[str]]]
    ) -> None:
        """Their cell may have been deleted, split or merged, which no kernel hears of."""
        subject = str([(other.number, names) for other, names in rivals])
        if (warning := cell.warnings.get(subject)) is None:
            warning = cell.warnings[subject] = scope_names.rivalry(rivals)
        run.remark(f"{warning} %scopes can abort what is still open.")
        # A workspace that holds its own copy was told when it acquired that.
        clashing = (other for other, names in rivals if not set(names).issubset(run.held))
        untold = [other for other in clashing if other.number not in cell.told_of]
        if not (untold and run.leaves_resources_held):
            return
        cell.told_of.update(other.number for other in untold)
        if self._has_widgets:
            from sdax_hamilton._notebook.widget.scope_list import ScopeList

            self._painter.add(ScopeList(untold, self._painter.repaint, warning))
        else:
            print(f"{warning} `%scopes abort` ends all that is open.")

    def _make_display(self, watch: Watch) -> Display:
        if not self._has_widgets:
            return Display(watch)
        from sdax_hamilton._notebook.widget.inspector import Inspector

        inspector = Inspector(watch, self._painter)
        self._painter.add(inspector)
        return inspector
