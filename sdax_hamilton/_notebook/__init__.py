"""Everything that knows of IPython. It sees runs through `sdax_hamilton._run_view`."""

from IPython.core.getipython import get_ipython

from sdax_hamilton import _run_view
from sdax_hamilton._notebook.kernel import ipython_internals, kernel_exit, stop_button
from sdax_hamilton._render import shell_terms


def protect_runs() -> None:
    """Make runs answer the stop button and end with the kernel, even without the extension."""
    if (shell := get_ipython()) is None:
        return
    if _run_view.guard_runs(stop_button.task_of_cell, in_kernel=hasattr(shell, "kernel")):
        _run_view.tell_cells_apart(lambda: shell.execution_count)
        kernel_exit.abort_before_exit(shell)
        shell_terms.cell_number = ipython_internals.cell_numbers(shell).get
