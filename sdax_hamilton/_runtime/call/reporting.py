"""The layer that emits an attempt's events."""

from typing import Any

from sdax_hamilton._runtime.call.failing import is_our_cancellation
from sdax_hamilton._runtime.call.step import Arguments, Around, Call, Step
from sdax_hamilton._runtime.libraries.sdax_ import Again, Halt
from sdax_hamilton._runtime.run import abort_requests
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton.events import AttemptEnded, AttemptStarted


def report(step: Step) -> Around:
    """Every step has it, but a run that nobody listens to leaves it out."""
    return with_events


async def with_events(step: Step, inner: Call, run: Run, arguments: Arguments) -> Any:
    """Tell the run's listeners how the inner call starts and ends."""
    if abort_requests.pending:  # The call may have queued since its segment looked.
        abort_requests.heed(run.loop)
        if run.stopping:
            raise Halt
    name = step.node.name
    number = len(run.earlier_attempts(name)) + 1
    run.emit(AttemptStarted, name, number)
    try:
        value = await inner(run, arguments)
    except BaseException as error:
        if isinstance(error, Again):
            run.emit(AttemptEnded, name, number, "retrying", run.earlier_attempts(name)[-1])
        elif is_our_cancellation(run, error):
            run.emit(AttemptEnded, name, number, "cancelled", None)
        else:
            run.emit(AttemptEnded, name, number, "failed", error)
        raise
    run.emit(AttemptEnded, name, number, "succeeded", None)
    return value
