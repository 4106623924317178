"""Runs a coroutine to its end from synchronous code."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from sdax_hamilton._runtime.libraries.nest_asyncio_ import allow_nesting

T = TypeVar("T")


def block_on(
    work: Callable[[], Coroutine[Any, Any, T]], idle_loop: asyncio.AbstractEventLoop | None
) -> T:
    """Use the running loop, patched to nest; or else `idle_loop`; or else a new one."""
    results: list[T] = []
    errors: list[BaseException] = []

    async def capture() -> None:
        # An interrupt that ended the task would stop the loop, and with it a kernel.
        try:
            results.append(await work())
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            errors.append(error)

    loop = _nested_running_loop() or idle_loop
    if loop is None:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            runner.run(capture())
    else:
        _run_through_interrupts(loop, loop.create_task(capture()))
    if errors:
        raise errors.pop()
    return results.pop()


def _nested_running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return None
    if not isinstance(loop, asyncio.BaseEventLoop):
        raise RuntimeError(
            f"execute_sync() cannot nest in a running {type(loop).__module__} loop. "
            "Use `await plan.execute(...)`."
        )
    allow_nesting(loop)
    return loop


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
