"""The runs of this process that have not ended, and their ending when the interpreter exits."""

import asyncio
import atexit
import contextlib
import contextvars
import logging
import os
import threading
import weakref
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sdax_hamilton._runtime.plan_run import PlanRun
    from sdax_hamilton._runtime.run import Run

_log = logging.getLogger("sdax_hamilton")

runs: dict[int, "PlanRun"] = {}
"""By number, oldest first, without fan-out items. This is what keeps a forgotten scope alive."""
watchers: list[Callable[["PlanRun"], None]] = []
"""Each is called in the caller's task just before a run starts, and may add listeners to it."""
guard: Callable[["PlanRun"], Callable[[], None] | None] | None = None
"""Called as a task begins to wait for a run or to use it in a block. Its result is called after."""

# Each mark links to the one before. They are weak, since a context lives as long as any task,
# timer or connection that was made in it.
_Mark = tuple["weakref.ref[Run]", bool, "_Mark | None"]
_inside = contextvars.ContextVar[_Mark | None]("sdax_hamilton.inside", default=None)


def mark_inside(run: "Run", *, holding: bool) -> None:
    """Note that this task, and those it starts, work for the run's nodes or one of its holders."""
    outer = _inside.get()
    while outer and not outer[0]():
        outer = outer[2]
    _inside.set((weakref.ref(run), holding, outer))


def runs_waiting_for_this_task() -> list["Run"]:
    """The runs that cannot end before the current node or holder does."""
    waiting, mark = [], _inside.get()
    while mark:
        reference, holding, mark = mark
        if (run := reference()) and (not run.closed if holding else run.computing):
            waiting.append(run)
    return waiting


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
    # These hooks run last in, first out, so thread pools must have registered theirs already.
    with contextlib.suppress(RuntimeError):  # The main thread has ended already.
        import concurrent.futures.thread  # noqa: F401

        threading._register_atexit(abort_everything, os.getpid())  # type: ignore[attr-defined]
    atexit.register(abort_everything, os.getpid())


def abort_everything(process_id: int) -> None:
    """Abort every run and wait, unless this is a fork of that process."""
    if process_id != os.getpid():
        return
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
