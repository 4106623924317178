"""Aborts what is open when a kernel shuts down or a terminal exits.

Interpreter exit is too late for both. By then a kernel has killed its child processes, which may be
resources, and a terminal has emptied the namespace that shutdowns use. `exit()` in a kernel does
neither, and is left to the runtime's own hook.
"""

import asyncio
import concurrent.futures
import logging
import threading
from collections.abc import Callable
from typing import Any

from sdax_hamilton import _run_view
from sdax_hamilton._notebook.kernel import ipython_internals
from sdax_hamilton._notebook.kernel.method_hooks import wrap

_GRACE = 2.0
"""Jupyter terminates a kernel 2.5 seconds after it asked it to shut down."""

after_abort: list[Callable[[], None]] = []
"""Each is called after a kernel's scopes are aborted, while its front end still listens."""


def abort_before_exit(shell: Any) -> None:
    """Have the shell drain cleanup before it ends."""

    def leave(original: Callable[[], None]) -> None:
        _run_view.abort_everything()
        original()

    def shut_down(original: Callable[..., Any], restart: bool) -> Any:
        # This stays a sync method, as cells call it too. A cell cannot wait here for its own loop,
        # but the kernel then ends as it does for `exit()`.
        if threading.current_thread() is not threading.main_thread():
            _abort_on_every_loop()
            for callback in after_abort:
                callback()
            _warn_of_unreleased(shell.kernel.log)  # To the server's console: no cell is running.
        return original(restart)

    if hasattr(getattr(shell, "kernel", None), "do_shutdown"):
        wrap(shell.kernel, "do_shutdown", shut_down)
    else:
        ipython_internals.wrap_terminal_exit(shell, leave)


def _abort_on_every_loop() -> None:
    loops = {run.loop for run in _run_view.live_runs() if run.loop.is_running()}
    endings = [
        asyncio.run_coroutine_threadsafe(_run_view.abort_all("the kernel is shutting down"), loop)
        for loop in loops
    ]
    concurrent.futures.wait(endings, timeout=_GRACE)


def _warn_of_unreleased(log: logging.Logger) -> None:
    for run in _run_view.live_runs():
        for name, record in run.records.items():
            if (state := record.state) in ("acquiring", "held", "releasing"):
                log.warning("sdax-hamilton: %r is still %s as the kernel shuts down.", name, state)
