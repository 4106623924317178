"""The magics themselves. `dataflow_options` and `dataflow_module` do the work of `%%dataflow`."""

import inspect
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand
from IPython.display import display

from sdax_hamilton import _run_view
from sdax_hamilton._notebook.kernel import aborts, cells, uncaught
from sdax_hamilton._notebook.magics import dataflow_module, dataflow_options
from sdax_hamilton._notebook.widget import markup
from sdax_hamilton._notebook.widget.painter import Painter, View
from sdax_hamilton.driver import Driver
from sdax_hamilton.tree import FailureTree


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
        options = dataflow_options.parse(line, self.shell.ev)
        if options is None:
            return
        running = cells.current()
        key = cells.key_of(running.info.cell_id if running and running.info else None, cell)
        module = dataflow_module.build(self.shell, options.name, cell, key, append=options.append)
        self.shell.push({options.name: module})
        if options.path:
            dataflow_module.write(module, options.path, force=options.force)
            print(f"Wrote {options.path}.")
        if not options.quiet and _has_functions(module):
            self._draw(module, options.config)

    dataflow.__doc__ = dataflow_options.HELP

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
            print("\n".join(markup.scope_text(run.selection.outputs, run) for run in runs))

    @line_magic
    def failures(self, line: str) -> FailureTree | None:
        """Show the last failure tree again. `tree = %failures` keeps it."""
        if uncaught.last is None:
            print("No plan has failed yet.")
        return uncaught.last

    def _draw(self, module: ModuleType, config: Mapping[str, Any] | None) -> None:
        try:
            driver = Driver(module, config=config)
            drawing = driver.visualize()
        except (TypeError, ValueError) as error:
            raise UsageError(str(error)) from None
        shown = drawing if hasattr(self.shell, "kernel") else driver
        display(shown)  # type: ignore[no-untyped-call]


def _has_functions(module: ModuleType) -> bool:
    return any(
        inspect.isfunction(value) and value.__module__ == module.__name__
        for value in vars(module).values()
    )
