"""One attempt: its place in the queue, its timeout, its check, and what its failure means."""

import asyncio
import logging
import math
import numbers
from collections.abc import Awaitable, Callable, Sequence
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from sdax_hamilton._graph.model import Function
from sdax_hamilton._policy import Policy
from sdax_hamilton._runtime.processor import RETRYABLE_BY_DEFAULT
from sdax_hamilton._runtime.step import Missing, Step, tolerates
from sdax_hamilton._runtime.waiting import Again, Halt
from sdax_hamilton.errors import failures, leaves
from sdax_hamilton.events import AttemptEnded, AttemptQueued, AttemptStarted, Outcome

if TYPE_CHECKING:
    from sdax_hamilton._runtime.run import Run

_log = logging.getLogger("sdax_hamilton")
# Retries are routine: a configured log shows them, but they do not fall back to stderr.
_retry_log = logging.getLogger("sdax_hamilton.retries")
_retry_log.addHandler(logging.NullHandler())

Drill = Callable[[str], Callable[[], Awaitable[None]] | None]
"""Given a node's name, gives a fault to call in place of its function, or `None`."""


async def attempt(
    run: "Run", step: Step, arguments: Sequence[Any], call: Function | None = None
) -> Any:
    """Return the node's value, or `Missing` if a failure is tolerated; else raise as `judge`."""
    name = step.node.name
    if run.stopping:
        raise Halt
    if step.limits:
        run.emit(AttemptQueued, name)
        await step.limits.enter()
    try:
        if run.stopping:
            raise Halt
        if run.listeners:
            run.emit(AttemptStarted, name, len(run.earlier_attempts(name)) + 1)
        may_retry = False
        try:
            if step.argument_checks:
                step.check_arguments(arguments)
            fault = run.drill(name) if run.drill and not step.node.cleanup else None
            if fault:
                await fault()
            may_retry = True
            value = await call_within(step.timeout, "Node", name, call or step.call, arguments)
            may_retry = False
            if not step.node.fans_out:
                step.check_result(value)
        except BaseException as error:
            return judge(run, step, arguments, error, may_retry=may_retry)
        if run.listeners:
            run.emit(AttemptEnded, name, len(run.earlier_attempts(name)) + 1, "succeeded", None)
        return value
    finally:
        if step.limits:
            step.limits.leave()


async def call_within(
    timeout: float | None, kind: str, name: str, call: Function, arguments: Sequence[Any]
) -> Any:
    """Call, and await the result if it is a coroutine, all in the current task."""
    if timeout is None:
        value = call(*arguments)
        return await value if type(value) is CoroutineType else value
    clock = asyncio.get_running_loop().time
    started = clock()
    value = call(*arguments)
    if type(value) is CoroutineType:
        deadline = asyncio.timeout_at(started + timeout)
        try:
            async with deadline:
                value = await value
        except TimeoutError as error:
            if not (deadline.expired() and isinstance(error.__context__, asyncio.CancelledError)):
                raise
            # The cancellation's frames show where the call was waiting.
            raise timed_out(kind, name, timeout).with_traceback(
                error.__context__.__traceback__
            ) from _failed_meanwhile(error.__context__)
        finally:
            # It leads through the task to the exception, whose traceback holds this frame.
            del deadline
    if (took := clock() - started) > timeout:
        _log.warning(
            "%s %r took %.3g s, past its timeout of %g s, and could not be cancelled. "
            "Its result is kept.",
            *(kind, name, took, timeout),
        )
    return value


def _failed_meanwhile(cancellation: BaseException) -> BaseException | None:
    """What failed as the cancellation went through a plan that the call was running."""
    hidden = failures(cancellation)
    return BaseExceptionGroup("a nested run also failed", hidden) if hidden else None


def timed_out(kind: str, name: str, timeout: float) -> TimeoutError:
    """The error for a call that passed its timeout."""
    return TimeoutError(f"{kind} {name!r} timed out after {timeout:g} s.")


def judge(
    run: "Run", step: Step, arguments: Sequence[Any], error: BaseException, *, may_retry: bool
) -> Missing:
    """Act on a node's exception: tolerate it, or raise `Again` or `Halt` in its place."""
    name, policy = step.node.name, step.node.policy
    earlier = run.earlier_attempts(name)

    def ended(outcome: Outcome, cause: BaseException | None) -> None:
        run.emit(AttemptEnded, name, len(earlier) + 1, outcome, cause)

    if is_our_cancellation(run, error):
        ended("cancelled", None)
        for hidden in failures(error):  # The node was running a plan of its own.
            run.fail(name, hidden)
        raise Halt from None
    raised = [error]
    if may_retry and len(earlier) < policy.retries and not run.stopping:
        try:
            wait = retry_wait(policy, f"node {name!r}", len(earlier) + 1, error)
        except BaseException as broken_judge:
            raised.append(broken_judge)
        else:
            if wait is not None:
                run.retried[name] = (*earlier, error)
                ended("retrying", error)
                raise Again(wait) from None
    ended("failed", error)
    if len(raised) == 1 and tolerates(step.tolerance, error):
        run.doom(error)
        return Missing(error)
    inputs = dict(zip(step.keywords, arguments, strict=False))
    for each in raised:
        run.fail(name, each, inputs, earlier)
    raise Halt from None


def is_our_cancellation(run: "Run", error: BaseException) -> bool:
    """Whether the run ended this call, as opposed to the call raising `CancelledError` itself."""
    if isinstance(error, Halt):
        return True
    task = asyncio.current_task()
    was_cancelled = task is not None and task.cancelling() > 0
    return isinstance(error, asyncio.CancelledError) and run.stopping and was_cancelled


def retry_wait(policy: Policy, what: str, number: int, error: BaseException) -> float | None:
    """Seconds to wait on top of the backoff, or `None` if the error is not worth a retry."""
    final = (asyncio.CancelledError, KeyboardInterrupt, SystemExit)
    if any(isinstance(leaf, final) for leaf in leaves(error)):
        return None
    if policy.retry_if:
        wait = _seconds(policy.retry_if(error), what)
    else:
        classes = policy.retryable_exceptions or RETRYABLE_BY_DEFAULT
        fits = isinstance(error, classes) or all(isinstance(e, classes) for e in leaves(error))
        wait = 0.0 if fits else None
    if wait is not None:
        _retry_log.warning(
            "Retrying %s: attempt %d of %d raised %s: %s",
            *(what, number, policy.retries + 1, type(error).__name__, error),
        )
    return wait


def _seconds(answer: object, what: str) -> float | None:
    is_number = isinstance(answer, numbers.Real) and not isinstance(answer, bool)
    if is_number and math.isfinite(seconds := float(answer)):  # type: ignore[arg-type]
        return max(seconds, 0.0)
    if is_number or answer not in (True, False, None):
        raise TypeError(
            f"retry_if of {what} returned {answer!r}; it must return False, True or seconds."
        )
    return 0.0 if answer else None
