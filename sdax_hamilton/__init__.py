"""Run typed Hamilton dataflows on asyncio, and release everything they acquire.

Data goes one way through the layers: functions (`_hamilton`), graph (`_graph`), plan and run
(`_runtime`), `events`, views (`_render`, `_notebook`).
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from sdax_hamilton._policy import Limit
    from sdax_hamilton.acquisition import Acquisition
    from sdax_hamilton.cache import Cache
    from sdax_hamilton.declarations import cached, execution, shutdown
    from sdax_hamilton.driver import Driver
    from sdax_hamilton.errors import failures
    from sdax_hamilton.network_errors import transient
    from sdax_hamilton.plan import PreparedPlan
    from sdax_hamilton.scope import Scope
    from sdax_hamilton.tree import failure_tree
    from sdax_hamilton.workspace import Workspace

__all__ = [
    "Acquisition",
    "Cache",
    "Driver",
    "Limit",
    "PreparedPlan",
    "Scope",
    "Workspace",
    "cached",
    "execution",
    "failure_tree",
    "failures",
    "shutdown",
    "transient",
]

# Each is imported on first use, so that a module of nodes, or a worker, does not load the runtime.
_HOMES = {
    "Acquisition": "acquisition",
    "Cache": "cache",
    "Driver": "driver",
    "Limit": "_policy",
    "PreparedPlan": "plan",
    "Scope": "scope",
    "Workspace": "workspace",
    "cached": "declarations",
    "execution": "declarations",
    "failure_tree": "tree",
    "failures": "errors",
    "shutdown": "declarations",
    "transient": "network_errors",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """What `%load_ext sdax_hamilton` calls."""
    from sdax_hamilton._notebook.extension import load

    load(shell)


def unload_ipython_extension(shell: "InteractiveShell") -> None:
    """What `%unload_ext sdax_hamilton` calls."""
    from sdax_hamilton._notebook.extension import unload

    unload(shell)
