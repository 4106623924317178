"""Gets the result of an async call through sync wrappers, which cannot wait for it.

Most decorators wrap a function in plain sync code, such as `check(fn(**kwargs))`. If `fn` is async,
`check` gets a coroutine instead of a value, and sync code cannot be paused while we await it.
So we *replay*: run the wrappers until they make the call, await the call outside them, and run
them again from the start. This time the call at once returns its result, or raises its error.
Wrappers that call several times, as a retry does, get one more pass for each call. So the user's
call is never repeated, though the code of the wrappers is.

- `made_async` is for a function that is async itself. Its wrappers may be written for that, so they
  are first given the coroutine, and are replayed only if they leave it unawaited.
- `suspending` is for a sync function whose call the runtime has made async, as on an executor. Its
  wrappers must never see a coroutine, so the call unwinds them with an exception.
"""

import functools
import inspect
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from typing import Any, NamedTuple

from sdax_hamilton._graph.model import Function

Thunk = Callable[[], Any]


class _Outcome(NamedTuple):
    value: Any = None
    error: Exception | None = None


class _Pass(NamedTuple):
    """One run of the wrappers."""

    known: deque[_Outcome]
    """The outcomes of earlier passes, to be handed to the wrappers in order."""
    handed_out: list[Coroutine[Any, Any, Any]]


class _Suspended(BaseException):
    """Unwinds the wrappers, past their `except Exception`."""

    def __init__(self, call: Thunk) -> None:
        self.call = call


_PASS: ContextVar[_Pass | None] = ContextVar("sdax_hamilton_pass", default=None)


async def result_of(call: Thunk) -> Any:
    """Make a call, and await what it gives if that is a coroutine."""
    result = call()
    return await result if inspect.iscoroutine(result) else result


def coroutine_or_result(call: Thunk) -> Any:
    """What wrappers get from an async function: its coroutine, or in a replay its result."""
    current = _PASS.get()
    if current and current.known:
        return _replay_next(current.known)
    coroutine = result_of(call)
    if current:
        current.handed_out.append(coroutine)
    return coroutine


def made_async(wrapper: Function) -> Function:
    """Sync wrappers around an async function, as an async function."""

    async def call(*args: Any, **kwargs: Any) -> Any:
        outcomes: list[_Outcome] = []
        handed_out: list[Coroutine[Any, Any, Any]] = []
        try:
            while True:
                token = _PASS.set(_Pass(deque(outcomes), handed_out))
                try:
                    result = wrapper(*args, **kwargs)
                except Exception:
                    if not _unstarted(handed_out):
                        raise
                    result = None  # They took the coroutine for a value. The replay will tell.
                finally:
                    _PASS.reset(token)
                waiting = _unstarted(handed_out)
                if inspect.iscoroutine(result) or (waiting and inspect.isawaitable(result)):
                    return await result
                if not waiting:
                    return result
                for later in waiting[1:]:
                    later.close()
                outcomes.append(await _outcome_of(waiting[0]))
        finally:
            for coroutine in _unstarted(handed_out):
                coroutine.close()
            outcomes.clear()  # An error's traceback holds this frame, which would make a cycle.

    return call


async def suspending(wrappers: Callable[[Function], Any], inner: Function) -> Any:
    """Run `wrappers(function)`, which expects a sync function, on the async `inner`."""
    outcomes: list[_Outcome] = []
    known: deque[_Outcome] = deque()

    def function(**kwargs: Any) -> Any:
        if known:
            return _replay_next(known)
        raise _Suspended(functools.partial(inner, **kwargs))

    try:
        while True:
            known.extend(outcomes)
            try:
                return await result_of(functools.partial(wrappers, function))
            except _Suspended as suspended:
                call = suspended.call
            outcomes.append(await _outcome_of(result_of(call)))
    finally:
        outcomes.clear()


def _replay_next(known: deque[_Outcome]) -> Any:
    value, error = known.popleft()
    if error is None:
        return value
    try:
        raise error
    finally:
        del error  # Its traceback holds this frame.


async def _outcome_of(coroutine: Coroutine[Any, Any, Any]) -> _Outcome:
    try:
        return _Outcome(await coroutine)
    except Exception as error:
        return _Outcome(error=error)


def _unstarted(coroutines: list[Coroutine[Any, Any, Any]]) -> list[Coroutine[Any, Any, Any]]:
    return [c for c in coroutines if inspect.getcoroutinestate(c) == inspect.CORO_CREATED]
