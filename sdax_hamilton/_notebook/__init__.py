"""Everything that knows of IPython.

`stop_button` and `kernel_exit` guard every run. The rest is the extension: `cells` tells which cell
a run belongs to, `board` which runs it shows, `painter` when, and `inspector` how.
"""

from IPython.core.getipython import get_ipython

from sdax_hamilton._notebook import kernel_exit, stop_button
from sdax_hamilton._runtime import live


def protect_runs() -> None:
    """Make runs answer the stop button and end with the kernel, extension or not."""
    if live.guard is None and (shell := get_ipython()) is not None:
        live.guard = stop_button.guard
        kernel_exit.abort_before_exit(shell)
