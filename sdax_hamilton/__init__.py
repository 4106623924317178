"""Run typed Hamilton dataflows on asyncio, and release everything they acquire.

Data goes one way through the layers: functions (`_hamilton`), graph (`_graph`), plan and run
(`_runtime`), `events`, views (`_render`, `_notebook`).
"""

from typing import TYPE_CHECKING

from sdax_hamilton.acquisition import Acquisition
from sdax_hamilton.declarations import execution, shutdown
from sdax_hamilton.driver import Driver
from sdax_hamilton.errors import failures
from sdax_hamilton.plan import PreparedPlan
from sdax_hamilton.scope import Scope
from sdax_hamilton.tree import failure_tree

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

__all__ = [
    "Acquisition",
    "Driver",
    "PreparedPlan",
    "Scope",
    "execution",
    "failure_tree",
    "failures",
    "shutdown",
]


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """What `%load_ext sdax_hamilton` calls."""
    from sdax_hamilton._notebook.extension import load

    load(shell)


def unload_ipython_extension(shell: "InteractiveShell") -> None:
    """What `%unload_ext sdax_hamilton` calls."""
    from sdax_hamilton._notebook.extension import unload

    unload(shell)
