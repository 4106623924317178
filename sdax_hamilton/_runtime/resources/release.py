"""Releases one acquisition, under its shutdown's timeout and retries."""

from sdax_hamilton._frames import without_our_frames
from sdax_hamilton._runtime.call.retries import BrokenJudge, retry_wait
from sdax_hamilton._runtime.libraries.sdax_ import Backoff
from sdax_hamilton._runtime.resources.handle import Handle
from sdax_hamilton._runtime.run.giving_up import Releasing
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._runtime.run.tasks import GuardedTask
from sdax_hamilton._runtime.user_code import never_interrupted
from sdax_hamilton.errors import Failure, leaves
from sdax_hamilton.events import Outcome, ReleaseEnded, ReleaseStarted


@never_interrupted
async def release(run: Run, handle: Handle, found: list[Failure], task: GuardedTask) -> None:
    """Try until it works or may not be retried, and leave what finally failed in `found`.

    An exception's traceback holds this frame. So exceptions are kept only in lists that are
    emptied afterwards, or the two would keep each other, and the resource, alive.
    """
    resource, name = handle.resource, handle.resource.node.name
    backoff = Backoff(resource.backoff) if resource.backoff else None
    earlier: list[BaseException] = []
    handle.record._state = "releasing"
    if handle.record._error is None:
        handle.record._error = run.releases.failure
    releasing = Releasing(run, name, task)
    try:
        while True:
            if run.listeners:
                run.emit(ReleaseStarted, name, len(earlier) + 1, handle.record.error)
            wait = None
            try:
                returned = await handle.release()
            except BaseException as error:
                found += _failures(run, handle, error, earlier)
                what, number = f"the shutdown of {name!r}", len(earlier) + 1
                try:
                    wait = (
                        retry_wait(resource.cleanup.policy, what, number, error) if found else None
                    )
                except BrokenJudge as both:
                    found[:] = _failures(run, handle, both, earlier)
            else:
                if returned is not None:
                    found += _failures(run, handle, _not_none(name, returned), earlier)
            if releasing.given_up:
                found[:] = _failures(run, handle, releasing.failure(found), earlier)
                wait = None
            if run.listeners:
                outcome: Outcome = "retrying" if wait is not None else "failed"
                details = (outcome, found[0].exception) if found else ("succeeded", None)
                run.emit(ReleaseEnded, name, len(earlier) + 1, *details, *handle.record._verdict())
                del details
            if wait is None or backoff is None or not await backoff.pause(wait):
                return
            earlier.append(found[0].exception)
            found.clear()
    finally:
        earlier.clear()
        try:
            if backoff:
                await backoff.end()
        finally:
            releasing.end()


def _failures(
    run: Run, handle: Handle, error: BaseException, earlier: list[BaseException]
) -> list[Failure]:
    """What is new in the error: passing on the acquisition's own `error` is no failure."""
    name, record = handle.resource.node.name, handle.record
    passed_on = set() if record.error is None else set(map(id, leaves(record.error)))
    inputs = {"acquired": record}
    return [
        Failure(name, "cleanup", without_our_frames(leaf), inputs, run.item, tuple(earlier))
        for leaf in leaves(error)
        if id(leaf) not in passed_on
    ]


def _not_none(name: str, returned: object) -> TypeError:
    return TypeError(
        f"The shutdown of {name!r} returned a {type(returned).__name__}, but must return None. "
        "If it is awaitable, await it in an async shutdown."
    )
