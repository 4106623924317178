"""Runs a coroutine to its end from synchronous code.

Where a loop is running already, it is set aside, and the work gets a loop of its own on the same
thread. A helper thread would not do, since inputs such as SQLite connections belong to this one.

A notebook's loop is patched to nest instead. Its cells share scopes and clients that live on that
loop, and `%%time` leaves them no way to `await`.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from sdax_hamilton._runtime.libraries.nest_asyncio_ import nesting_in
from sdax_hamilton._runtime.libraries.stdlib import running_loop_or_none, running_loop_set_aside
from sdax_hamilton._runtime.run import live
from sdax_hamilton._runtime.run.raising_handlers import Guard

T = TypeVar("T")

_MOST_NESTED = 25
"""A nested loop runs other tasks, which may nest in turn, and each takes room on the stack."""


class _Calls(threading.local):
    """The blocking calls on this thread's stack."""

    nested = 0
    on_other_loops = 0


_calls = _Calls()


def block_on(
    work: Callable[[], Coroutine[Any, Any, T]], idle_loop: asyncio.AbstractEventLoop | None
) -> T:
    """Use a notebook's running loop; or else `idle_loop`; or else a new one."""
    results: list[T] = []
    errors: list[BaseException] = []

    async def capture() -> None:
        # An interrupt that ended the task would stop the loop, and with it a kernel.
        try:
            if guard.interrupt is None:
                results.append(await work())
        except BaseException as error:
            errors.append(error)

    with Guard() as guard:
        running = running_loop_or_none()
        if running and _may_nest_in(running):
            _run_nested(running, capture())
        else:
            _run_on_another_loop(idle_loop, capture())
        if errors:
            raise errors.pop()
    return results.pop()


def _may_nest_in(loop: asyncio.AbstractEventLoop) -> bool:
    has_room = _calls.nested < _MOST_NESTED and not _calls.on_other_loops
    return has_room and isinstance(loop, asyncio.BaseEventLoop) and live.is_notebook_loop(loop)


def _run_nested(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, None]) -> None:
    _calls.nested += 1
    try:
        with nesting_in(loop):
            _run_through_interrupts(loop, loop.create_task(work))
    finally:
        _calls.nested -= 1


def _run_on_another_loop(
    idle_loop: asyncio.AbstractEventLoop | None, work: Coroutine[Any, Any, None]
) -> None:
    _calls.on_other_loops += 1
    try:
        with running_loop_set_aside():
            if idle_loop:
                _run_through_interrupts(idle_loop, idle_loop.create_task(work))
            else:
                with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
                    runner.run(work)
    finally:
        _calls.on_other_loops -= 1


def _run_through_interrupts(loop: asyncio.AbstractEventLoop, task: "asyncio.Task[None]") -> None:
    interrupt = None
    while not task.done():
        try:
            loop.run_until_complete(task)
        except KeyboardInterrupt as error:
            interrupt = interrupt or error
            task.cancel()
        except asyncio.CancelledError:
            if interrupt is None:
                raise
    if interrupt:
        raise interrupt
