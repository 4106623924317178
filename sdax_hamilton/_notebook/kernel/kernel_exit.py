"""Aborts what is open when a kernel shuts down or a terminal exits.

Interpreter exit is too late for both. By then a kernel has killed its child processes, which may be
resources, and a terminal has emptied the namespace that shutdowns use. `exit()` in a kernel does
neither, and is left to the runtime's own hook.

A kernel that is asked to end is killed soon after. So it gives up the releases that hang, while
there is still time for those beneath them.
"""

import _thread
import concurrent.futures
import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from sdax_hamilton import _run_view
from sdax_hamilton._notebook.kernel import ipython_internals
from sdax_hamilton._notebook.kernel.method_hooks import wrap

_GRACE = 2.3
"""Jupyter terminates a kernel 2.5 seconds after it asked it to shut down."""
_GIVE_UP_AFTER = 1.4
_HUNG_AFTER = 0.3
"""From then on, the seconds that any one release may take."""
_REASON = "the kernel is shutting down"

after_abort: list[Callable[[], None]] = []
"""Each is called after a kernel's scopes are aborted, while its front end still listens."""


def abort_before_exit(shell: Any) -> None:
    """Have the shell drain cleanup before it ends."""

    def leave(original: Callable[[], None]) -> None:
        _run_view.abort_everything()
        original()

    def hurry() -> None:
        # `threading` takes locks, which the code that a signal interrupted may hold.
        _thread.start_new_thread(_give_up_what_hangs, (shell.kernel.log,))

    def shut_down(original: Callable[..., Any], restart: bool) -> Any:
        # This stays a sync method, as cells call it too. A cell cannot wait here for its own loop,
        # but the kernel then ends as it does for `exit()`.
        if threading.current_thread() is not threading.main_thread():
            hurry()
            _abort_on_every_loop(shell.kernel.log)
            for callback in after_abort:
                callback()
            _warn_of_unreleased(shell.kernel.log)  # To the server's console: no cell is running.
        return original(restart)

    if hasattr(getattr(shell, "kernel", None), "do_shutdown"):
        wrap(shell.kernel, "do_shutdown", shut_down)
        _run_view.on_termination(hurry)
    else:
        ipython_internals.wrap_terminal_exit(shell, leave)


def _abort_on_every_loop(log: logging.Logger) -> None:
    endings = [run.ask_to_abort(_REASON) for run in _run_view.live_runs() if run.loop.is_running()]
    for ending in concurrent.futures.wait(endings, timeout=_GRACE).done:
        if not ending.cancelled() and (error := ending.exception()):
            log.error("sdax-hamilton: cleanup failed as the kernel shuts down.", exc_info=error)


def _give_up_what_hangs(log: logging.Logger) -> None:
    time.sleep(_GIVE_UP_AFTER)
    while _run_view.live_runs():
        for name in _run_view.give_up_releases(_REASON, older_than=_HUNG_AFTER):
            log.warning(
                "sdax-hamilton: %r is still releasing as the kernel shuts down, and is given up.",
                name,
            )
        time.sleep(_HUNG_AFTER / 6)


def _warn_of_unreleased(log: logging.Logger) -> None:
    for run in _run_view.live_runs():
        for name, record in run.records.items():
            if (state := record.state) in ("acquiring", "held", "releasing"):
                log.warning("sdax-hamilton: %r is still %s as the kernel shuts down.", name, state)
