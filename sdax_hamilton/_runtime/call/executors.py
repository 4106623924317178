"""Calls that leave the loop: to a thread, or to whatever `Driver(executors=...)` names."""

import asyncio
import concurrent.futures
import contextvars
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import cache, partial
from queue import SimpleQueue
from types import CoroutineType
from typing import Any, NamedTuple

from sdax_hamilton._graph.model import Function, Node
from sdax_hamilton._runtime import variables
from sdax_hamilton._runtime.call.timeouts import timed_out
from sdax_hamilton._runtime.waiting import Waiters
from sdax_hamilton._wording import did_you_mean

THREAD = "thread"
_MOST_THREADS = 128

Submitted = tuple[Future[Any], Callable[[], object] | None]
"""A call's future, and what cancels it if it is sure not to have started, where that is known."""


class Stay(NamedTuple):
    """The terms on which a large result stays on its Dask worker. Any other comes back."""

    hints: tuple[Any, ...]
    """It fits each of these."""
    timeout: float | None
    has_one_reader: bool
    """Whether just one attempt of one call will take it, and so needs no copy of its own."""


@cache
def _shared_threads(process_id: int) -> ThreadPoolExecutor:
    # asyncio's own pool is sized for computing; these threads mostly wait. A fork needs new ones.
    return ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="sdax-hamilton")


def shares_memory(executor: object) -> bool:
    """Python 3.14's pool of interpreters is a pool of threads by class, but copies what it runs."""
    interpreters = getattr(concurrent.futures, "InterpreterPoolExecutor", ())
    return isinstance(executor, ThreadPoolExecutor) and not isinstance(executor, interpreters)


class Placement:
    """Where one node's calls go."""

    def __init__(self, node: Node, executors: Mapping[str, Executor]) -> None:
        name = node.policy.executor
        if name != THREAD and name not in executors:
            raise ValueError(
                f"Node {node.name!r} asks for executor {name!r}, which the Driver does not have."
                f"{did_you_mean(name, [THREAD, *executors])} In a script, pass "
                f'Driver(..., executors={{{name!r}: ...}}), or use executor="thread".'
            )
        if node.is_async or (node.cleanup and node.cleanup.is_async):
            what = "is async" if node.is_async else "has an async release"
            raise ValueError(
                f"Node {node.name!r} {what}, so it cannot run on executor {name!r}. "
                "Make it a plain `def`, or remove executor=."
            )
        if (node.cleanup or node.fans_out) and name != THREAD:
            raise ValueError(
                f"Node {node.name!r} is a {'resource' if node.cleanup else 'Parallelizable'}, "
                f'which must stay in this process. Use executor="thread" instead of {name!r}.'
            )
        self._node = node
        self._executor = executors.get(name or THREAD)
        self.is_remote = self._executor is not None and not shares_memory(self._executor)

    def refuse_to_send(self, resources: Iterable[str]) -> None:
        """Raise `ValueError` if these resources would have to go to another process."""
        for name in resources:
            raise ValueError(
                f"Node {self._node.name!r} runs on executor {self._node.policy.executor!r}, but "
                f"takes {name!r}, a resource, which cannot leave this process. Read from it in "
                'another node and pass the data, or use executor="thread".'
            )

    def offload(self, function: Function, may_finish: bool, stay: Stay | None = None) -> Function:
        """An async version of the function that runs it on the executor.

        With `may_finish`, a call that ends well after it was cancelled still gives its result.
        """
        name, timeout = self._node.name, self._node.policy.timeout

        async def call_elsewhere(*args: Any, **kwargs: Any) -> Any:
            call = partial(function, *args, **kwargs)
            executor = self._executor or _shared_threads(os.getpid())
            if not self.is_remote:
                before, context = contextvars.copy_context(), contextvars.copy_context()
                submit = partial(_submit_to_pool, executor, partial(context.run, timed, call))
                value = await _join(submit, "Node", name, timeout, may_finish)
                variables.apply(variables.settings_since(before, context))
                return value
            from sdax_hamilton._runtime.call import remote

            submit = partial(remote.submit, executor, self._node, call, stay)
            return await _join(submit, "Node", name, timeout, may_finish, remote.unpack)

        return call_elsewhere


class OwnThread:
    """The one thread, and the one context, for all the calls of a resource or a source."""

    _calls: "SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]"

    def __init__(self, name: str, host: "OwnThread | None" = None) -> None:
        """With a `host`, it has a context of its own but uses that one's thread."""
        self._name = name
        self._is_guest = host is not None
        # A pool would refuse the release once the main thread has ended.
        self._calls = host._calls if host else SimpleQueue()
        if host is None:
            threading.Thread(target=self._serve, name=f"thread of {name}", daemon=True).start()
        self._context = contextvars.Context()
        self._inherited = contextvars.Context()

    async def call(
        self, kind: str, timeout: float | None, call: Callable[[], Any], may_finish: bool = False
    ) -> Any:
        """Make the call there, and wait until it has ended. Context variables go both ways."""
        self._context.run(variables.apply, variables.settings_since(self._inherited))
        before = self._context.copy()
        submit = partial(self._submit, partial(self._context.run, timed, call))
        try:
            return await _join(submit, kind, self._name, timeout, may_finish)
        finally:
            variables.apply(variables.settings_since(before, self._context.copy()))
            self._inherited = contextvars.copy_context()

    def end(self) -> None:
        """Let the thread go."""
        if not self._is_guest:
            self._calls.put(None)

    def _submit(self, call: Callable[[], Any]) -> Submitted:
        future: Future[Any] = Future()
        self._calls.put((future, call))
        return future, None

    def _serve(self) -> None:
        while request := self._calls.get():
            try:
                request[0].set_result(request[1]())
            except BaseException as error:
                request[0].set_exception(error)
            del request


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    """The result and its seconds, measured where the call runs so that queueing does not count."""
    started = time.monotonic()
    return call(), time.monotonic() - started


def _submit_to_pool(threads: Executor, call: Callable[[], Any]) -> Submitted:
    future = threads.submit(call)
    return future, future.cancel


async def _join(
    submit: Callable[[], Submitted],
    kind: str,
    name: str,
    timeout: float | None,
    may_finish: bool,
    unpack: Callable[[Any], tuple[Any, float]] = lambda result: result,
) -> Any:
    """Submit a call and wait for its end, even if cancelled: it may be using a resource."""
    loop = asyncio.get_running_loop()
    waiters = Waiters(loop)
    ended: list[bool] = []

    def end() -> None:
        ended.append(True)
        waiters.wake()

    future, withdraw = submit()
    future.add_done_callback(lambda _: loop.call_soon_threadsafe(end))
    try:
        cancelled = await waiters.until(lambda: bool(ended), lambda _: withdraw and withdraw())
        if cancelled and future.cancelled():
            raise asyncio.CancelledError
        if future.exception() is not None:
            raise future.exception()  # type: ignore[misc]  # `result` overlooks a falsy one.
        value, took = unpack(future.result())
    finally:
        # The future holds the exception, whose traceback holds this frame.
        future = withdraw = None  # type: ignore[assignment]
    if cancelled and not may_finish:
        del value  # The traceback would keep it alive, even on a cluster.
        raise asyncio.CancelledError
    if timeout is not None and took > timeout:
        raise timed_out(kind, name, timeout)
    return await value if type(value) is CoroutineType else value
