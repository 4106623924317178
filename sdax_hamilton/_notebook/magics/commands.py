"""The magics themselves. The `dataflow_*` modules do the work of `%%dataflow`."""

import inspect
from collections.abc import Mapping
from functools import partial
from types import ModuleType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand
from IPython.display import display

from sdax_hamilton import _run_view
from sdax_hamilton._notebook.kernel import aborts, cells, scope_names, uncaught
from sdax_hamilton._notebook.magics import dataflow_file, dataflow_module, dataflow_options
from sdax_hamilton._notebook.widget.painter import Painter, View
from sdax_hamilton.driver import Driver


@magics_class
class DataflowMagics(Magics):
    """The magics of `%load_ext sdax_hamilton`."""

    shell: Any

    def __init__(self, shell: Any, painter: Painter) -> None:
        super().__init__(shell)
        self._painter = painter
        self._list: View | None = None

    @no_var_expand
    @cell_magic
    def dataflow(self, line: str, cell: str) -> None:
        __tracebackhide__ = True
        try:
            self._run_dataflow_cell(line, cell)
        except Exception as error:
            dataflow_module.start_at_the_cell(error)
            raise

    dataflow.__doc__ = dataflow_options.HELP

    def _run_dataflow_cell(self, line: str, cell: str) -> None:
        options = dataflow_options.parse(line, self.shell.ev)
        if options is None:
            return
        running = cells.current()
        cell_id = getattr(running.info, "cell_id", None) if running else None
        part = dataflow_module.read_cell(self.shell, line, cell, cell_id)
        dataflow = dataflow_module.with_cell(
            self.shell, options.name, part, append=options.append, reset=options.reset
        )
        drawings: dict[ModuleType, object] = {}

        def check(module: ModuleType) -> None:
            if module not in drawings and _has_functions(module):
                drawings[module] = self._draw(module, options.config)

        check_unless_quiet = (lambda module: None) if options.quiet else check
        with dataflow_module.building(self.shell, dataflow, part, check_unless_quiet) as module:
            if options.path:
                check_it = partial(check, module)
                dataflow_file.write(dataflow, options.path, check_it, force=options.force)
        for remark in dataflow.remarks:
            print(remark)
        if module in drawings and not options.quiet:
            display(drawings[module])  # type: ignore[no-untyped-call]

    @line_magic
    def scopes(self, line: str) -> None:
        """List the runs that are open in this kernel. `%scopes abort` aborts them all."""
        command = line.partition("#")[0].strip()
        if command not in ("", "abort"):
            raise UsageError(f"Write `%scopes` or `%scopes abort`, not `%scopes {command}`.")
        runs = _run_view.live_runs()
        if not runs:
            print("No scope is open.")
        elif command:
            aborts.abort(runs, "`%scopes abort` was run")
        elif hasattr(self.shell, "kernel"):
            from sdax_hamilton._notebook.widget.scope_list import MOST_ROWS, ScopeList

            with self._painter.lock:
                if self._list:
                    self._list.finish()
                self._list = ScopeList(runs, self._painter.repaint)
                self._painter.add(self._list)
            if len(runs) > MOST_ROWS:
                print(f"And {len(runs) - MOST_ROWS:,} more. `%scopes abort` ends them all.")
        else:
            for run in runs:
                where = scope_names.whereabouts(run, scope_names.variables(run))
                print(scope_names.line(run.phase, run.selection.outputs, run.held, where))

    @line_magic
    def failures(self, line: str) -> object:
        """Give the tree of the last run that failed, caught or not. `tree = %failures` keeps it.

        `%failures list` gives its failures, `%failures results` the outputs that finished, and
        `%failures inputs 0` the arguments of its first failure's node.
        """
        tree = uncaught.last
        if tree is None:
            print("No plan has failed yet.")
            return None
        match line.partition("#")[0].split():
            case []:
                return tree
            case ["list"]:
                return tree.failures
            case ["results"]:
                return tree.results
            case ["inputs", index] if index.isdecimal() and int(index) < len(tree.failures):
                return tree.failures[int(index)].inputs
        raise UsageError(
            "After `%failures`, write nothing, `list`, `results`, or `inputs` and a number "
            f"from 0 to {len(tree.failures) - 1}."
        )

    def _draw(self, module: ModuleType, config: Mapping[str, Any] | None) -> object:
        try:
            driver = Driver(module, config=config)
            drawing = driver.visualize()
        except (TypeError, ValueError) as error:
            raise UsageError(str(error)) from None
        return drawing if hasattr(self.shell, "kernel") else driver


def _has_functions(module: ModuleType) -> bool:
    return any(
        inspect.isfunction(value) and value.__module__ == module.__name__
        for value in vars(module).values()
    )
