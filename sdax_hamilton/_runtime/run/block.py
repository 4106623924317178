"""The `async with` block that is using a run's resources."""

import asyncio
from collections.abc import Callable


class Block:
    """Nothing is released while a block runs, so a run that fails has to cancel its block."""

    def __init__(self, task: "asyncio.Task[object]") -> None:
        self.task = task
        self._cancellations_before = task.cancelling()
        self._on_task_done: Callable[[object], None] | None = None

    def cancel(self, on_task_done: Callable[[object], None]) -> None:
        """A block in a generator, or one entered by hand, may never be left: its task just ends."""
        if self._on_task_done is None:
            self._on_task_done = on_task_done
            self.task.cancel()
            self.task.add_done_callback(on_task_done)

    def leave(self, error: BaseException | None) -> BaseException | None:
        """The block's own exception. The cancellation that we sent it is none."""
        if self._on_task_done is None:
            return error
        self.task.remove_done_callback(self._on_task_done)
        only_ours = self.task.uncancel() <= self._cancellations_before
        return None if only_ours and isinstance(error, asyncio.CancelledError) else error
