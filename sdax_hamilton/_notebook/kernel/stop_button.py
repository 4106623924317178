"""The shell's side of the stop button. The runtime's side is `_runtime/run/interrupts.py`."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


def task_of_cell(loop: asyncio.AbstractEventLoop) -> "asyncio.Task[Any] | None":
    """The task in which IPython is running a cell that awaits."""
    for task in asyncio.all_tasks(loop):
        if getattr(task.get_coro(), "__name__", None) == "run_cell_async":
            return task
    return None


@contextmanager
def on_interrupt(callback: Callable[[], object]) -> Iterator[None]:
    """Call that in place of the shell's handler. Only the main thread is ever interrupted."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGINT, lambda *_: callback())
            stack.callback(signal.signal, signal.SIGINT, previous)
        yield
