"""The runs of this process that have not ended, and their ending when the interpreter exits."""

import asyncio
import atexit
import contextlib
import logging
import threading
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from sdax_hamilton._runtime.libraries.stdlib import before_threads_are_joined

if TYPE_CHECKING:
    from sdax_hamilton._runtime.run.plan_run import PlanRun

_log = logging.getLogger("sdax_hamilton")

runs: dict[int, "PlanRun"] = {}
"""By number, oldest first, without fan-out items. This is what keeps a forgotten scope alive."""
watchers: list[Callable[["PlanRun"], None]] = []
"""Each is called in the caller's task just before a run starts, and may add listeners to it."""
failure_watchers: list[Callable[[BaseException], object]] = []
"""Each is called with the exception that a failed run is about to raise, unless it is a drill."""
termination_watchers: list[Callable[[], None]] = []
"""Each is called, in a signal handler, when a signal begins to end the process."""
guard: Callable[["PlanRun"], Callable[[], None] | None] | None = None
"""The notebook's stop button. It is called as a task begins to wait for a run, or to use it in a
block, and the function that it returns is called when that is over."""
is_notebook_loop: Callable[[asyncio.AbstractEventLoop], bool] = lambda _: False  # noqa: E731
"""Whether the running loop is the one on which a shell runs its cells."""
current_cell: Callable[[], object] = lambda: None  # noqa: E731
"""In a shell, something that differs from one cell to the next."""
_inherited: list["PlanRun"] = []


def forget_runs() -> None:
    """In a forked child, leave the parent's runs to the parent."""
    # They are kept, because freeing a context manager's generator would run its `finally`.
    _inherited.extend(runs.values())
    runs.clear()


async def abort_all(reason: str) -> None:
    """Abort every run on the running loop at once, and wait until all have ended."""
    loop = asyncio.get_running_loop()
    ending = [run for run in list(runs.values()) if run.loop is loop]
    for run in ending:
        run.abort(reason)
    for run in ending:
        await run.until_closed()


@cache
def abort_at_exit() -> None:
    """See that what is open at interpreter exit is aborted."""
    # Plain `atexit` comes after threads are joined, and an open resource may keep one running.
    with contextlib.suppress(RuntimeError):  # The main thread has ended already.
        before_threads_are_joined(abort_everything)
    atexit.register(abort_everything)


def abort_everything() -> None:
    """Abort every run and wait."""
    reason = "the interpreter is exiting"
    for loop, thread in {run.loop: run.thread for run in list(runs.values())}.items():
        if thread.is_alive() and not thread.daemon and thread is not threading.current_thread():
            continue  # It is still at work, and the interpreter waits for it.
        if loop.is_closed():
            _log.error("An event loop was closed under an open scope, which cannot be released.")
        elif not loop.is_running():
            _run_past_stops(loop, loop.create_task(abort_all(reason)))
        elif thread.daemon:
            asyncio.run_coroutine_threadsafe(abort_all(reason), loop).result()


def _run_past_stops(loop: asyncio.AbstractEventLoop, task: "asyncio.Task[None]") -> None:
    # A kernel that exits leaves a `stop` pending on its loop.
    task.add_done_callback(lambda _: loop.stop())
    while not task.done():
        loop.run_forever()
