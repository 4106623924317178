"""Makes a shell's stop button, which sends SIGINT, cancel a run at once.

Left alone, a kernel cancels the task of a cell that awaits, but only when its loop next wakes. A
terminal raises `KeyboardInterrupt` wherever the loop happens to be, and cancels nothing. Neither
ends a blocking node in good order. So while a run is awaited, our handler stands in front of the
shell's, and does two things:

1. It sees that the runs are cancelled: through the cell's task if there is one, or else directly.
2. If the main thread is blocked in a node, a block or the cell itself, it raises there as well.
   It never raises anywhere else; `user_code` says why.

In a kernel, a second press gives the cell back. Its loop runs on, and cleanup with it.

An exception is all that it adds to the interrupted code. Changing a run is left to the loop, since
the signal may have come in the middle of another change.
"""

import asyncio
import signal
import threading
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

from sdax_hamilton._frames import is_machinery
from sdax_hamilton._runtime.libraries.stdlib import raw_signal, running_loop_or_none
from sdax_hamilton._runtime.run import live
from sdax_hamilton._runtime.run.blocking import block_on
from sdax_hamilton._runtime.run.plan_run import PlanRun
from sdax_hamilton._runtime.run.tasks import runs_waiting_for_this_task
from sdax_hamilton._runtime.run.wakeful import keep_awake
from sdax_hamilton._runtime.user_code import is_in_a_node, outward_from

FindCell = Callable[[asyncio.AbstractEventLoop], "asyncio.Task[Any] | None"]
"""Gives the task in which the shell is running a cell, if it is."""

_Interrupt = type(
    "KeyboardInterrupt", (KeyboardInterrupt, asyncio.CancelledError), {"__module__": "builtins"}
)
"""A plain `KeyboardInterrupt` that ends a task stops the loop, and with it the kernel. asyncio
takes this one for a cancellation, and users' code takes it for a `KeyboardInterrupt`."""


def guard_runs(find_cell: FindCell, *, in_kernel: bool) -> bool:
    """Have every run from now on answer interrupts, and say whether this was the first time."""

    def is_notebook_loop(loop: asyncio.AbstractEventLoop) -> bool:
        # A kernel's loop runs on the main thread all the time, and a terminal's for an `await`.
        is_kernels = in_kernel and threading.current_thread() is threading.main_thread()
        return is_kernels or find_cell(loop) is not None

    live.is_notebook_loop = is_notebook_loop
    is_first = live.guard is None
    live.guard = live.guard or partial(_guard, find_cell, in_kernel)
    return is_first


def _guard(find_cell: FindCell, in_kernel: bool, run: PlanRun) -> Callable[[], None] | None:
    if threading.current_thread() is not threading.main_thread():
        return None
    handler = raw_signal.getsignal(signal.SIGINT)
    if not isinstance(handler, _Handler):
        if not callable(handler):  # A kernel ignores the signal between cells.
            return None
        handler = _Handler(handler, find_cell, in_kernel)
        raw_signal.signal(signal.SIGINT, handler)
    wait = object()
    handler.waits[wait] = run
    keep_awake(_is_guarding)
    return partial(handler.end_wait, wait)


def _is_guarding() -> bool:
    return isinstance(raw_signal.getsignal(signal.SIGINT), _Handler)


class _Handler:
    def __init__(self, previous: Callable[..., Any], find_cell: FindCell, in_kernel: bool) -> None:
        self._previous = previous
        self._find_cell = find_cell
        self._in_kernel = in_kernel
        self._was_pressed = False
        self.waits: dict[object, PlanRun] = {}

    def __call__(self, number: int, frame: FrameType | None) -> None:
        loop = running_loop_or_none()
        if loop is None or not self.waits:
            self._previous(number, frame)
            return
        for run in list(self.waits.values()) if self._in_kernel and self._was_pressed else ():
            run.loop.call_soon_threadsafe(run.callers.send_away)
        self._was_pressed = True
        cell, interrupt = self._find_cell(loop), _Interrupt()
        would_raise = self._previous is signal.default_int_handler
        under_execute_sync = any(f.f_code is block_on.__code__ for f in outward_from(frame))
        if under_execute_sync or (would_raise and cell is None):
            for run in list(self.waits.values()):
                run.expect_cancellation(interrupt)
                run.loop.call_soon_threadsafe(run.cancel, interrupt)
        elif would_raise and cell:
            loop.call_soon_threadsafe(cell.cancel)
        else:
            self._previous(number, frame)
            loop.call_soon_threadsafe(lambda: None)  # A quiet loop would sleep on.
        if frame and self._may_raise_in(frame, cell):
            # We are in users' code, so no run is half changed. If these waited for the cell's
            # cancellation, each would start its own blocking node first, and need another press.
            for run in list(self.waits.values()):
                if run.computing or (run.block and run.block.task is asyncio.current_task()):
                    run.cancel(interrupt)
            raise interrupt

    def end_wait(self, wait: object) -> None:
        """After the last one, restore the shell's handler, unless the shell has done so itself."""
        del self.waits[wait]
        if not self.waits and raw_signal.getsignal(signal.SIGINT) is self:
            raw_signal.signal(signal.SIGINT, self._previous)

    def _may_raise_in(self, frame: FrameType, cell: object) -> bool:
        if is_machinery(frame):
            return False
        runs = list(self.waits.values())
        if (in_a_node := is_in_a_node(frame)) is not None:
            return in_a_node and any(run in runs for run in runs_waiting_for_this_task())
        task = asyncio.current_task()
        return task is not None and task in (cell, *(run.block.task for run in runs if run.block))
