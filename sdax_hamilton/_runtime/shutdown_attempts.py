"""Releases one acquisition, under its shutdown's timeout and retries."""

from typing import TYPE_CHECKING

from sdax_hamilton._runtime.attempt import retry_wait
from sdax_hamilton._runtime.outcome import failures_from
from sdax_hamilton._runtime.processor import Backoff
from sdax_hamilton._runtime.resource import Handle
from sdax_hamilton.errors import Failure, leaves
from sdax_hamilton.events import Outcome, ReleaseEnded, ReleaseStarted

if TYPE_CHECKING:
    from sdax_hamilton._runtime.run import Run


async def attempt_release(run: "Run", handle: Handle, found: list[Failure]) -> None:
    """Try until it works or may not be retried, and leave what finally failed in `found`.

    No local variable keeps an exception, whose traceback would lead back to it in a cycle.
    """
    resource = handle.resource
    backoff = Backoff(resource.backoff) if resource.backoff else None
    earlier: list[BaseException] = []
    try:
        while True:
            if run.listeners:
                run.emit(ReleaseStarted, resource.node.name, len(earlier) + 1, handle.record.error)
            wait = None
            try:
                returned = await handle.release()
            except BaseException as error:
                wait = _judge(run, handle, error, earlier, found)
            else:
                if returned is not None:
                    found += _failures(run, handle, _not_none(handle, returned), earlier)
            if run.listeners:
                outcome: Outcome = "retrying" if wait is not None else "failed"
                details = (outcome, found[0].exception) if found else ("succeeded", None)
                run.emit(ReleaseEnded, resource.node.name, len(earlier) + 1, *details)
                del details
            if wait is None or backoff is None or not await backoff.pause(wait):
                return
            earlier.append(found[0].exception)
            found.clear()
    finally:
        earlier.clear()
        if backoff:
            await backoff.end()


def _judge(
    run: "Run",
    handle: Handle,
    error: BaseException,
    earlier: list[BaseException],
    found: list[Failure],
) -> float | None:
    """Add the error to `found`, and return the extra wait if it is to be retried."""
    name, policy = handle.resource.node.name, handle.resource.cleanup.policy
    found += _failures(run, handle, error, earlier)
    if found and len(earlier) < policy.retries:
        try:
            return retry_wait(policy, f"the shutdown of {name!r}", len(earlier) + 1, error)
        except BaseException as broken_judge:
            found += _failures(run, handle, broken_judge, earlier)
    return None


def _failures(
    run: "Run", handle: Handle, error: BaseException, earlier: list[BaseException]
) -> list[Failure]:
    """What is new in the error: passing on the acquisition's own `error` is no failure."""
    name, record = handle.resource.node.name, handle.record
    passed_on = set() if record.error is None else set(map(id, leaves(record.error)))
    return [
        failure
        for leaf in leaves(error)
        if id(leaf) not in passed_on
        for failure in failures_from(
            leaf, name, "cleanup", {"acquired": record}, run.item, tuple(earlier)
        )
    ]


def _not_none(handle: Handle, returned: object) -> TypeError:
    return TypeError(
        f"The shutdown of {handle.resource.node.name!r} returned a {type(returned).__name__}, but "
        "must return None. If it is awaitable, await it in an async shutdown."
    )
