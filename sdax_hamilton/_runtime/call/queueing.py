"""The layer that makes a call queue for its `concurrency` and `rate`."""

from typing import Any

from sdax_hamilton._runtime.call.step import Arguments, Around, Call, Step
from sdax_hamilton._runtime.libraries.sdax_ import Halt
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton.events import AttemptQueued


def limit(step: Step) -> Around | None:
    """A source's limits apply to its items instead, and a resource's are kept by its holder."""
    return _within_limits if step.limits and not (step.node.fans_out or step.node.cleanup) else None


async def _within_limits(step: Step, inner: Call, run: Run, arguments: Arguments) -> Any:
    assert step.limits is not None
    run.emit(AttemptQueued, step.node.name)
    await step.limits.enter()
    try:
        if run.stopping:
            raise Halt
        return await inner(run, arguments)
    finally:
        step.limits.leave()
