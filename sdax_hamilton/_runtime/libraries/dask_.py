"""All that we ask of Dask. `test_processes.py` and `test_dask.py` in `tests/services` pin it.

Dask's executor fetches every result, so calls go to the client behind it, with its options. The
coroutines here run on that client's own loop. A parameter named `task` is one of Dask's futures.

Cancelling a Dask future always succeeds, even while a worker goes on with the call. Only the
scheduler knows whether it has handed the call out, so it is asked to look and withdraw in one step.
"""

import asyncio
import contextlib
import logging
import operator
import threading
import uuid
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, wait
from typing import Any
from weakref import WeakKeyDictionary

_log = logging.getLogger("sdax_hamilton")

_SECONDS_BETWEEN_TRIES = 0.25
_SECONDS_BEFORE_RELEASE = 0.01
_AHEAD_OF_CALLS = 1_000

_unreleased: WeakKeyDictionary[Any, dict[object, Any]] = WeakKeyDictionary()
"""For each client, the tasks that `release_soon` has put off."""


def is_dasks(executor: Executor) -> bool:
    """Whether it came from `Client.get_executor()`."""
    return any(kind.__module__ == "distributed.cfexecutor" for kind in type(executor).__mro__)


def client_of(executor: Any) -> Any:
    """The client that it came from."""
    return executor._client


def submit(
    executor: Executor,
    name: str,
    function: Callable[..., Any],
    arguments: Sequence[object],
    reply_of: Callable[[Any], Awaitable[Any]],
) -> tuple[Future[Any], Callable[[], None]]:
    """The call's future, and a function that has it cancelled as soon as no worker has the call.

    The future gets what `reply_of` makes of the ended task, which is then released.
    """
    client, task = client_of(executor), _submit(executor, name, function, *arguments)

    async def follow() -> Any:
        try:
            await task._state.wait()
            return await reply_of(task)
        finally:
            release_soon(task)

    future = asyncio.run_coroutine_threadsafe(follow(), client.loop.asyncio_loop)

    def withdraw() -> None:
        # The client's methods block.
        threading.Thread(target=_withdraw, args=(client, task.key, future), daemon=True).start()

    return future, withdraw


def put(executor: Executor, name: str, value: object) -> Any:
    """A task whose result is the value.

    Unlike `scatter`, this needs no worker to be up, and outlives the one that it goes to.
    """
    import dask

    # Dask's warning advises what is being done here: to send a large value once.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        return _submit(executor, name, operator.getitem, (value,), 0)


def another(task: Any) -> Any:
    """A second claim on its result, to be released by itself."""
    return type(task)(task.key, task.client)


def release_soon(task: Any) -> None:
    """From any thread. It goes along with the client's next call, if that comes soon enough.

    A client that has just sent a message holds the next one back for 10 ms. Values are dropped
    between two calls, and a message of their own would hold up the second.
    """
    with contextlib.suppress(AttributeError, RuntimeError):  # The client has closed.
        loop = task.client.loop.asyncio_loop
        waiting = _unreleased.setdefault(task.client, {})
        key = object()
        waiting[key] = task
        loop.call_soon_threadsafe(loop.call_later, _SECONDS_BEFORE_RELEASE, _release, waiting, key)


def _release(waiting: dict[object, Any], key: object) -> None:
    if (task := waiting.pop(key, None)) is not None:
        task.release()


@contextlib.contextmanager
def _with_releases(client: Any) -> Iterator[None]:
    """Send what has been put off, in one message with what is submitted in this block."""
    waiting, is_ready = _unreleased.get(client, {}), threading.Event()
    try:
        if waiting:
            with contextlib.suppress(AttributeError, RuntimeError):  # The client has closed.
                # Its loop would send the first of them at once. Submitting never waits for it.
                client.loop.asyncio_loop.call_soon_threadsafe(is_ready.wait)
            for key in list(waiting):
                _release(waiting, key)
        yield
    finally:
        is_ready.set()


async def result(task: Any) -> Any:
    """Fetch its result, or raise what it raised."""
    outcome = await task._result(raiseit=False)
    if task.status == "error":
        raise outcome[1].with_traceback(outcome[2])
    if isinstance(outcome, CancelledError):
        raise outcome
    return outcome


async def attribute(task: Any, name: str) -> Any:
    """Fetch one attribute of its result."""
    part = task.client.submit(getattr, task, name, pure=False, priority=_AHEAD_OF_CALLS)
    try:
        return await result(part)
    finally:
        release_soon(part)


def fetch(task: Any) -> Future[Any]:
    """Its result, from any thread. If that is lost, this fails rather than wait for another."""

    async def unless_lost() -> Any:
        fetching = asyncio.ensure_future(result(task))
        try:
            while task.status == "finished" and not fetching.done():
                await asyncio.wait([fetching], timeout=_SECONDS_BETWEEN_TRIES)
            return fetching.result()
        finally:
            fetching.cancel()

    return asyncio.run_coroutine_threadsafe(unless_lost(), task.client.loop.asyncio_loop)


def _submit(executor: Any, name: str, function: Callable[..., Any], *arguments: object) -> Any:
    if executor._shutdown:
        raise RuntimeError("cannot schedule new futures after shutdown")
    # Dask takes equal keys for the same call, and would run it only once.
    key = f"{name}-{uuid.uuid4().hex}"
    with _with_releases(executor._client):
        task = executor._client.submit(function, *arguments, key=key, **executor._kwargs)
    executor._futures.add(task)
    return task


def _withdraw(client: Any, key: str, future: Future[Any]) -> None:
    # This is local so that it is sent by value: the scheduler need not have our package.
    def release_if_unassigned(key: str, client_id: str, dask_scheduler: Any) -> bool:
        task = dask_scheduler.tasks.get(key)
        if task is None or task.state not in ("waiting", "queued", "no-worker"):
            return False
        dask_scheduler.client_releases_keys(keys=[key], client=client_id)
        return True

    try:
        # The call may still be on its way to the scheduler, or come back from a worker that left.
        while not future.done():
            if client.run_on_scheduler(release_if_unassigned, key, client.id):
                future.cancel()
            else:
                wait([future], _SECONDS_BETWEEN_TRIES)
    except Exception:
        if not future.done():
            _log.exception("Could not withdraw the call %r from Dask, so it is waited for.", key)
