"""Turns all that failed in a run into the one exception that a caller gets.

An interrupt comes first, then a cancellation, then the exception of an `async with` block: each of
those must reach the caller as the same object. Otherwise the failures go into one flat group.
"""

import asyncio
import logging
import traceback
from collections.abc import Sequence

from sdax_hamilton._runtime.run import live
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._runtime.run.tasks import runs_waiting_for_this_task
from sdax_hamilton._wording import counted, listing
from sdax_hamilton.errors import (
    NOTE,
    Failure,
    Report,
    add_note_once,
    attach_report,
    failures,
    report_of,
)

_log = logging.getLogger("sdax_hamilton")

_MOST_SHOWN = 10


def conclude(
    run: Run, found: Sequence[Failure], cancellation: BaseException | None
) -> BaseException:
    """The exception for these failures and the cancellation, with its report attached."""
    found = list(found)
    if cancellation is not None and all(each.exception is not cancellation for each in found):
        found.append(Failure(None, "run" if cancellation is run.error else "cleanup", cancellation))
    found.sort(key=lambda each: each.exception is not run.error)
    for each in found:
        if each.node is not None:
            _add_note(each.exception, f"raised in {_place(each)}")

    primary = _primary(found, cancellation, run.program.raises_first)
    for each in list(found):
        found += _carried_by(each, run)
    within = frozenset(outer.number for outer in runs_waiting_for_this_task())
    holdings = tuple(run.holdings())
    attach_report(primary, Report(tuple(found), run.plain_results(), holdings, within, run.remarks))

    secondary = failures(primary)
    for exception in secondary[:_MOST_SHOWN]:
        text = "".join(traceback.format_exception(exception, chain=False)).rstrip()
        _add_note(primary, f"also failed:\n{text}")
    if len(secondary) > _MOST_SHOWN:
        _add_note(primary, f"and {len(secondary) - _MOST_SHOWN:,} more: see failures(exc)")
    if secondary and isinstance(primary, asyncio.CancelledError):
        # Whoever cancels seldom looks at the exception.
        _log.error("A cancelled run also failed.", exc_info=primary)
    for watcher in () if run.is_drill else live.failure_watchers:
        watcher(primary)
    return primary


def _carried_by(failure: Failure, run: Run) -> list[Failure]:
    """The other failures of a nested run, or a step, that the exception has come through."""
    inner = report_of(failure.exception)
    if inner and (run.number in inner.within if failure.node else inner.serial > run.number):
        return [each for each in inner.failures if each.exception is not failure.exception]
    return []


def _primary(
    found: Sequence[Failure], cancellation: BaseException | None, raises_first: bool
) -> BaseException:
    for each in found:
        if isinstance(each.exception, KeyboardInterrupt | SystemExit):
            return each.exception
    from_body = next((each.exception for each in found if each.phase == "body"), None)
    if isinstance(from_body, asyncio.CancelledError):
        return from_body
    if cancellation is not None:
        return cancellation
    if from_body is not None:
        return from_body
    if raises_first and not isinstance(found[0].exception, asyncio.CancelledError):
        return found[0].exception
    distinct = {id(each.exception): each.exception for each in found}
    nodes = listing(dict.fromkeys(each.node for each in found))
    return BaseExceptionGroup(
        f"{counted(len(distinct), 'failure')} in {nodes}", list(distinct.values())
    )


def _place(failure: Failure) -> str:
    what = "the shutdown of node" if failure.phase == "cleanup" else "node"
    details = [f"{failure.phase} phase"]
    if failure.item:
        details.append(f"item {'.'.join(map(str, failure.item))}")
    if failure.earlier:
        details.append(f"attempt {len(failure.earlier) + 1}")
    return f"{what} {failure.node!r} ({', '.join(details)})"


def _add_note(exception: BaseException, text: str) -> None:
    add_note_once(exception, f"{NOTE} {text}")
