"""Carries what one piece of code sets in its context variables over to another."""

import types
from collections.abc import Coroutine, Generator, Mapping
from contextvars import Context, ContextVar, copy_context
from typing import Any, TypeVar

from sdax_hamilton._runtime.libraries.stdlib import contents_of

T = TypeVar("T")

Settings = Mapping[ContextVar[Any], Any]
"""Values for some variables."""


def settings_since(before: Context, after: Context | None = None) -> Settings:
    """What is set differently in `after`, or in the current context. Values are never compared."""
    after = copy_context() if after is None else after
    if contents_of(after)[0] is contents_of(before)[0]:
        return {}
    return {var: value for var, value in after.items() if before.get(var, before) is not value}


def apply(settings: Settings) -> None:
    """Set them in the current context."""
    for variable, value in settings.items():
        variable.set(value)


@types.coroutine
def in_context(context: Context, coroutine: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
    """Await the coroutine in the current task, but in another context.

    asyncio ties a context to a task. A new task would cost passes of the loop, and would stand
    between the coroutine and its cancellation. So this does what `await` does, one step at a time.
    """
    resume: Any = coroutine.send
    sent: Any = None
    try:
        while True:
            try:
                waited_for = context.run(resume, sent)
            except StopIteration as finished:
                return finished.value  # type: ignore[no-any-return]
            try:
                resume, sent = coroutine.send, (yield waited_for)
            except BaseException as thrown:
                resume, sent = coroutine.throw, thrown
    finally:
        sent = None  # It may be an exception whose traceback holds this frame.
