"""Decides whether a failed attempt is made again. SDAX then waits out the backoff."""

import asyncio
import logging
import math
import numbers
from typing import Any

from sdax_hamilton._policy import Policy
from sdax_hamilton._runtime.call.step import Arguments, Around, Call, Step
from sdax_hamilton._runtime.libraries.sdax_ import RETRYABLE_BY_DEFAULT, Again, Halt
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton.errors import add_note_once, leaves
from sdax_hamilton.network_errors import transient

# Retries are routine: a configured log shows them, but they do not fall back to stderr.
_log = logging.getLogger("sdax_hamilton.retries")
_log.addHandler(logging.NullHandler())


class BrokenJudge(BaseExceptionGroup[BaseException]):
    """An attempt's error, and what `retry_if` raised over it. No collector takes this group."""


def ask_for_retry(step: Step) -> Around | None:
    """The layer that raises `Again` in place of an error that is worth a retry."""
    return _ask_for_retry if step.node.policy.retries else None


def wait_before_retry(step: Step) -> Around | None:
    """The layer that waits as long as `retry_if` said, once the attempt has let go of all."""
    return _wait_before_retry if step.node.policy.retries else None


def retry_wait(policy: Policy, what: str, number: int, error: BaseException) -> float | None:
    """Seconds to wait on top of the backoff after attempt `number`, or `None` for no retry."""
    final = (asyncio.CancelledError, KeyboardInterrupt, SystemExit)
    if not policy.retries or any(isinstance(leaf, final) for leaf in leaves(error)):
        return None
    if number > policy.retries:
        _say_why_not_retried(error, f"{what} has used all {number} of its attempts")
        return None
    wait = _judge(policy, what, error)
    if wait is None:
        _say_why_not_retried(error, _why_refused(policy, what, error))
    else:
        _log.warning(
            "Retrying %s: attempt %d of %d raised %s: %s",
            *(what, number, policy.retries + 1, type(error).__name__, error),
        )
    return wait


def _judge(policy: Policy, what: str, error: BaseException) -> float | None:
    if policy.retry_if:
        try:
            return _seconds(policy.retry_if(error), what)
        except BaseException as broken:
            raise BrokenJudge(f"retry_if of {what} failed", [error, broken]) from None
    classes = policy.retryable_exceptions or RETRYABLE_BY_DEFAULT
    fits = isinstance(error, classes) or all(isinstance(e, classes) for e in leaves(error))
    return 0.0 if fits else None


async def _ask_for_retry(step: Step, inner: Call, run: Run, arguments: Arguments) -> Any:
    name, policy = step.node.name, step.node.policy
    try:
        return await inner(run, arguments)
    except BaseException as error:
        number = len(run.earlier_attempts(name)) + 1
        if run.stopping:
            if isinstance(error, Exception):
                # The plan goes on if a collector takes the error that stopped this item. One that
                # would have been retried a moment earlier must not then fail it.
                may_pass = number <= policy.retries and not run.root.stopping
                if may_pass and _judge(policy, f"node {name!r}", error) is not None:
                    raise Halt from None
                _say_why_not_retried(error, f"the run was stopping when node {name!r} failed")
            raise
        wait = retry_wait(policy, f"node {name!r}", number, error)
        if wait is None:
            raise
        run.set_earlier_attempts(name, (*run.earlier_attempts(name), error))
        raise Again(wait) from None


async def _wait_before_retry(step: Step, inner: Call, run: Run, arguments: Arguments) -> Any:
    try:
        return await inner(run, arguments)
    except Again as again:
        if again.wait and not run.stopping:
            await asyncio.sleep(again.wait)
        if run.stopping:
            raise Halt from None
        raise


def _why_refused(policy: Policy, what: str, error: BaseException) -> str:
    if policy.retry_if:
        judge = getattr(policy.retry_if, "__name__", "...")
        return f"retry_if={judge} of {what} said no to this error"
    classes = policy.retryable_exceptions or RETRYABLE_BY_DEFAULT
    way_out = "Pass retry_if=transient" if transient(error) else "List it in retryable_exceptions"
    names = ", ".join(cls.__name__ for cls in classes)
    return f"{what} retries only {names}. {way_out} to retry this error"


def _say_why_not_retried(error: BaseException, reason: str) -> None:
    """As a note, which a failure tree and a plain traceback both show."""
    for leaf in leaves(error):
        add_note_once(leaf, f"Not retried: {reason}.")


def _seconds(answer: object, what: str) -> float | None:
    is_number = isinstance(answer, numbers.Real) and not isinstance(answer, bool)
    if is_number and math.isfinite(seconds := float(answer)):  # type: ignore[arg-type]
        return max(seconds, 0.0)
    if is_number or answer not in (True, False, None):
        raise TypeError(
            f"retry_if of {what} returned {answer!r}; it must return False, True or seconds."
        )
    return 0.0 if answer else None
