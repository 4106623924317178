"""Withdraws a call from a Dask cluster. `tests/services/test_processes.py` pins this.

Cancelling a Dask future always succeeds, even while a worker goes on with the call. Only the
scheduler knows whether it has handed the call out, so it is asked to look and withdraw in one step.
"""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, wait
from typing import Any

_log = logging.getLogger("sdax_hamilton")

_SECONDS_BETWEEN_TRIES = 0.25


def is_dasks(executor: Executor) -> bool:
    """Whether it came from `Client.get_executor()`."""
    return any(kind.__module__ == "distributed.cfexecutor" for kind in type(executor).__mro__)


def submit(
    executor: Any, key: str, function: Callable[..., Any], *arguments: object
) -> tuple[Future[Any], Callable[[], None]]:
    """The call's future, and a function that has it cancelled as soon as no worker has the call."""
    future = executor.submit(function, *arguments, key=key)

    def withdraw() -> None:
        # The client's methods block.
        details = executor._client, key, future
        threading.Thread(target=_withdraw, args=details, daemon=True).start()

    return future, withdraw


def _withdraw(client: Any, key: str, future: Future[Any]) -> None:
    # This is local so that it is sent by value: the scheduler need not have our package.
    def release_if_unassigned(key: str, client_id: str, dask_scheduler: Any) -> bool:
        task = dask_scheduler.tasks.get(key)
        if task is None or task.state not in ("queued", "no-worker"):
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
