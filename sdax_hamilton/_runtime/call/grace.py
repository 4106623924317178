"""The layer that lets an attempt whose result is kept finish after another node has failed.

The call has probably been paid for by then. A run stops by cancelling its tasks, and that would
reach whatever the call is waiting on, so the call gets a task of its own. The task that started it
absorbs the cancellation and goes on waiting, which also keeps the call's resources held.
"""

from contextvars import copy_context
from typing import Any

from sdax_hamilton._runtime.call.step import Arguments, Around, Call, Step
from sdax_hamilton._runtime.libraries.sdax_ import Halt
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._runtime.variables import Settings, apply, settings_since
from sdax_hamilton._runtime.waiting import Waiters

_GRACE = 30.0
"""Seconds, for a node with no timeout of its own."""


def give_grace(step: Step) -> Around | None:
    """It goes below every queue. A sync call needs none, as nothing can cancel it."""
    return with_grace if step.may_finish and step.node.is_async else None


async def with_grace(step: Step, inner: Call, run: Run, arguments: Arguments) -> Any:
    """Make the inner call in a task of its own."""
    values: list[tuple[Any, Settings]] = []
    errors: list[BaseException] = []

    async def attempt() -> None:
        try:
            # This task begins a pass of the loop after the call was let through.
            if not run.stopping or run.allow_to_finish(task):
                before = copy_context()
                values.append((await inner(run, arguments), settings_since(before)))
        except BaseException as error:  # An interrupt that ended the task would stop the loop.
            errors.append(error)

    def on_cancel(_cancellation: object) -> None:
        if not run.allow_to_finish(task):
            task.cancel()
        elif step.timeout is None:
            timer = run.loop.call_later(_GRACE, task.cancel)
            task.add_done_callback(lambda _: timer.cancel())

    waiters = Waiters(run.loop)
    task = run.loop.create_task(attempt(), name=f"call of {step.node.name}")
    task.add_done_callback(lambda _: waiters.wake())
    await waiters.until(task.done, on_cancel)
    if errors:
        raise errors.pop()
    if not values:
        raise Halt
    value, settings = values.pop()
    apply(settings)
    return value
