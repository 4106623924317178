"""Makes the stop button, and Ctrl-C in a terminal, cancel a run at once.

A kernel cancels a cell that awaits, but only when its loop next wakes. A terminal raises wherever
the loop happens to be, and cancels nothing. Neither gets a blocking node to end in good order.
"""

import asyncio
import importlib
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import takewhile
from types import CodeType, FrameType
from typing import Any

from sdax_hamilton._runtime import live
from sdax_hamilton._runtime.attempt import attempt, call_within
from sdax_hamilton._runtime.blocking import block_on
from sdax_hamilton._runtime.plan_run import PlanRun
from sdax_hamilton._runtime.resource import Handle
from sdax_hamilton._runtime.segment import Segment
from sdax_hamilton._runtime.source import next_of_async

# The `signal` module's own wrappers would add half to the cost of a small run.
_signal = importlib.import_module("_signal")

_Interrupt = type(
    "KeyboardInterrupt", (KeyboardInterrupt, asyncio.CancelledError), {"__module__": "builtins"}
)
"""A plain `KeyboardInterrupt` that ends a task stops the loop, and with it the kernel."""

_CALLERS_OF_USERS_CODE = {
    function.__code__
    for function in (
        *(Segment.run, call_within, next_of_async),
        *(Handle._acquire, Handle._enter_async, Handle._note_when_done),
    )
}
_UNDER_NODES_ONLY = {Segment.run.__code__, attempt.__code__}
_MACHINERY = {"sdax_hamilton", "sdax", "asyncio", "anyio", "contextlib", "nest_asyncio2"}


class _Handler:
    """Stands in front of the shell's SIGINT handler while any run is awaited."""

    def __init__(self, previous: Callable[[int, FrameType | None], Any]) -> None:
        self.previous = previous
        self.waits: dict[object, PlanRun] = {}

    def __call__(self, number: int, frame: FrameType | None) -> None:
        loop = asyncio._get_running_loop()
        if loop is None or not self.waits:
            self.previous(number, frame)
            return
        cell, interrupt = _task_of_cell(loop), _Interrupt()
        would_raise = self.previous is signal.default_int_handler
        if _is_under_execute_sync(frame) or (would_raise and cell is None):
            self._interrupt_runs(interrupt)
        elif would_raise and cell:
            loop.call_soon_threadsafe(cell.cancel)
        else:
            self.previous(number, frame)
            loop.call_soon_threadsafe(lambda: None)
        if self._is_in_users_code(frame, cell):
            # Each other run would block in its turn, before the cell's cancellation reached it.
            for run in list(self.waits.values()):
                if run.computing or run.body is asyncio.current_task():
                    _stop(run, interrupt)
            raise interrupt

    def release(self, wait: object) -> None:
        """A wait has ended. The shell may have put back a handler of its own meanwhile."""
        del self.waits[wait]
        if not self.waits and _signal.getsignal(signal.SIGINT) is self:
            _signal.signal(signal.SIGINT, self.previous)

    def _is_in_users_code(self, frame: FrameType | None, cell: object) -> bool:
        """Whether that is a node, a block or the cell itself: never a shutdown, nor our code."""
        if frame is None or _package(frame) in _MACHINERY:
            return False
        ours = _our_frames(frame)
        if not ours:
            task = asyncio.current_task()
            return task is not None and task in (cell, *(run.body for run in self.waits.values()))
        is_awaited = any(run in self.waits.values() for run in live.runs_waiting_for_this_task())
        is_node = ours[0] in _CALLERS_OF_USERS_CODE and not _UNDER_NODES_ONLY.isdisjoint(ours)
        return is_awaited and is_node

    def _interrupt_runs(self, interrupt: BaseException) -> None:
        # This may be in the middle of the runtime's own work, so the loop does the stopping.
        for run in list(self.waits.values()):
            run.cancellation = run.cancellation or interrupt
            run.loop.call_soon_threadsafe(_stop, run, interrupt)


def guard(run: PlanRun) -> Callable[[], None] | None:
    """Answer interrupts for the run, until the result is called."""
    if threading.current_thread() is not threading.main_thread():
        return None
    handler = _signal.getsignal(signal.SIGINT)
    if not isinstance(handler, _Handler):
        if not callable(handler):  # As between a kernel's cells.
            return None
        handler = _Handler(handler)
        _signal.signal(signal.SIGINT, handler)
    wait = object()
    handler.waits[wait] = run
    return partial(handler.release, wait)


@contextmanager
def on_interrupt(callback: Callable[[], object]) -> Iterator[None]:
    """Call that in place of the shell's handler. Only the main thread is ever interrupted."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGINT, lambda *_: callback())
            stack.callback(signal.signal, signal.SIGINT, previous)
        yield


def _stop(run: PlanRun, interrupt: BaseException) -> None:
    if not run.closed:
        run.cancellation = run.cancellation or interrupt
        run.stop(run.cancellation)


def _task_of_cell(loop: asyncio.AbstractEventLoop) -> "asyncio.Task[Any] | None":
    for task in asyncio.all_tasks(loop):
        if getattr(task.get_coro(), "__name__", None) == "run_cell_async":
            return task
    return None


def _is_under_execute_sync(frame: FrameType | None) -> bool:
    return any(each.f_code is block_on.__code__ for each in _outward_from(frame))


def _our_frames(frame: FrameType) -> list[CodeType]:
    """The runtime's functions on the current task's stack, innermost first."""
    in_task = takewhile(lambda f: f.f_code.co_qualname != "Handle._run", _outward_from(frame))
    return [
        each.f_code
        for each in in_task
        # The front end's wrappers only pass a node's call on.
        if _package(each) == "sdax_hamilton" and "._hamilton." not in each.f_globals["__name__"]
    ]


def _outward_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
