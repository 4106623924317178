"""The standard library's private names. `tests/runtime/test_libraries.py` pins each one."""

import asyncio
import contextlib
import gc
import importlib
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

running_loop_or_none = asyncio._get_running_loop

raw_signal = importlib.import_module("_signal")
"""`signal` without its conversion of handlers to enums, which costs half as much as a small run."""

contents_of = gc.get_referents
"""For a `Context` that is not entered, a list of one object: the immutable map of its variables.
Copies of a context share that map until a variable is set, so comparing it tells at once whether
any was. `==` would call `__eq__` on users' values, and take a new list for the old one."""


@contextlib.contextmanager
def running_loop_set_aside() -> Iterator[None]:
    """Let the block run another loop on this thread. The one that was running stands still."""
    loop = running_loop_or_none()
    task = asyncio.current_task(loop) if loop else None
    if loop and task:  # From Python 3.14 on, a thread has one current task, not each loop.
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
        if loop and task:
            asyncio._enter_task(loop, task)


def before_threads_are_joined(callback: Callable[..., object], *arguments: object) -> None:
    """Like `atexit.register`, but called earlier, and before the thread pools refuse new work."""
    # These hooks run last in, first out, so the pools must have registered theirs already.
    import concurrent.futures.thread  # noqa: F401

    threading._register_atexit(callback, *arguments)  # type: ignore[attr-defined]


def is_loop_callback(frame: FrameType) -> bool:
    """Whether this is where the event loop enters a task, so that outer frames are not its own."""
    return frame.f_code.co_qualname == "Handle._run"


def awaits(waiter: Any, task: Any, *, alone: bool = False) -> bool:
    """Whether `waiter` is the task, or awaits it: directly, in `gather` or in `wait_for`.

    With `alone`, a `gather` that has other children does not count.
    """
    awaited = getattr(waiter, "_fut_waiter", None)
    if awaited is None or waiter is task:
        return waiter is task
    gathered = getattr(awaited, "_children", ())
    if alone and len(gathered) > 1:
        return False
    # Python 3.11's `wait_for` makes a task, and gives it a callback that ends the wait.
    ends = [each for callback, _ in task._callbacks or () for each in getattr(callback, "args", ())]
    return awaited is task or task in gathered or any(each is awaited for each in ends)


def raise_in_task(task: Any, error: BaseException) -> bool:
    """Have the task's `await` raise the error, whatever it awaits. False if it awaits nothing.

    `cancel` would only pass the request on, to a future or a task that may ignore it.
    """
    awaited: Any = task._fut_waiter
    for wake_up, context in getattr(awaited, "_callbacks", None) or ():
        if getattr(wake_up, "__self__", None) is task and awaited.remove_done_callback(wake_up):
            failed = awaited.get_loop().create_future()
            failed.set_exception(error)
            failed.add_done_callback(wake_up, context=context)
            return True
    return False
