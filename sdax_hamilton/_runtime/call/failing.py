"""What becomes of an exception that has come out of a node's last layer."""

import asyncio
from typing import Any

from sdax_hamilton._runtime.call.step import Arguments, Around, Call, Step, Tolerance
from sdax_hamilton._runtime.call.tolerated import mark_origin
from sdax_hamilton._runtime.libraries.sdax_ import Halt
from sdax_hamilton._runtime.run.program import Missing
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton.errors import Failure, failures, report_of


def handle_failure(run: Run, step: Step, error: BaseException) -> Missing | None:
    """Give what takes the value's place if the run goes on, or `None` if it is stopping."""
    name = step.node.name
    if is_our_cancellation(run, error):
        for hidden in failures(error):  # The node was running a plan of its own.
            run.fail(name, hidden)
    elif tolerates(step.tolerance, error) and not run.has_half_done_work():
        # What comes out of an inner fan-out has been marked with the node that raised it.
        if not (step.node.fans_out and report_of(error)):
            earlier = run.earlier_attempts(name)
            mark_origin(Failure(name, "run", error, step.inputs(run.values), run.item, earlier))
        run.doom(error)
        return Missing(error)
    else:
        inputs = step.inputs(run.values)
        if goes_on_after(step, error):
            return Missing(run.fail_later(name, error, inputs).exception, is_tolerated=False)
        run.fail(name, error, inputs)
    return None


def is_our_cancellation(run: Run, error: BaseException) -> bool:
    """Whether the run ended this call, as opposed to the call raising `CancelledError` itself."""
    if isinstance(error, Halt):
        return True
    task = asyncio.current_task()
    was_cancelled = task is not None and task.cancelling() > 0
    return isinstance(error, asyncio.CancelledError) and run.stopping and was_cancelled


def tolerates(tolerance: Tolerance, error: BaseException) -> bool:
    """Whether every collector concerned takes this error in place of a value."""
    return (
        bool(tolerance)
        and isinstance(error, Exception)
        and all(isinstance(error, classes) for classes in tolerance)
    )


def goes_on_after(step: Step, error: BaseException) -> bool:
    """Whether `keep_going` applies. An interrupt or a cancellation stops everything even so."""
    return step.keeps_going and isinstance(error, Exception)


def skip_if_missing(step: Step) -> Around | None:
    """The layer that passes a failure on, in place of calling what depends on it."""
    return _skip_if_missing if step.tolerance or step.keeps_going else None


async def _skip_if_missing(step: Step, inner: Call, run: Run, arguments: Arguments) -> Any:
    for position, argument in enumerate(arguments):
        # A fan-out's last arguments are for its items, which may have work that needs none.
        if type(argument) is Missing and (argument.is_tolerated or position < len(step.keywords)):
            run.doom(argument.error)
            return argument
    return await inner(run, arguments)
