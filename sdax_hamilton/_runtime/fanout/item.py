"""The run of one item of a fan-out, which may go on to later items.

To make a run and its task, and to wind them up, costs several times what a light body does. So an
item that ends with nothing to release or report is used again, for a later value of the source.
"""

import asyncio
from typing import TYPE_CHECKING, Any

from sdax_hamilton._runtime.run.jobs import Jobs
from sdax_hamilton._runtime.run.program import Program
from sdax_hamilton._runtime.run.state import Run

if TYPE_CHECKING:
    from sdax_hamilton._runtime.fanout.sweep import Sweep


class Item(Run):
    """A small run of the body, whose resources are released as it ends."""

    __slots__ = ("is_collected", "sweep")

    def __init__(self, sweep: "Sweep", body: Program) -> None:
        parent = sweep.parent
        Run.__init__(self, body, [], parent.number, parent.listeners, parent, parent.loop)
        self.sweep = sweep
        self.is_collected = False
        if parent.is_drill and parent.doomed_by:
            self.doom(parent.doomed_by, as_drill=True)

    def load(self, values: list[Any], position: int) -> None:
        """Become the item at that position, with none of its nodes called yet."""
        self.values, self.item = values, (*self.sweep.parent.item, position)
        self.is_collected = False
        self._segments_left = self.program.segment_count
        if self.program.readers:
            self._readers_left = self.program.readers.copy()

    def _schedule(self, jobs: Jobs) -> None:
        if self.program.processor:
            super()._schedule(jobs)
        else:
            jobs.create_task(self._work())

    async def _work(self) -> None:
        sweep, task = self.sweep, asyncio.current_task(self.loop)
        assert task is not None
        sweep.unbegun -= 1
        while True:
            for job in self.program.chain:
                await job(self)
            if not sweep.reuses_items or task.cancelling() or self._leaves_anything():
                return
            sweep.collect(self)
            if sweep.is_due_to_pause():
                await sweep.slice.pause()
            if not sweep.read_next_for(self):
                if not await sweep.set_aside(self):
                    return
                sweep.unbegun -= 1

    def _leaves_anything(self) -> bool:
        """Whether its nodes have changed more of it than its values."""
        return bool(
            self.stopping
            or self.doomed_by is not None
            or self._parts
            or self._retried
            or self._item_holdings
            or self.settings
            or self.remarks
        )

    def _on_stop(self) -> None:
        if self.error is not None:
            self.sweep.note_failure(self.error)

    def _on_close(self) -> None:
        self.sweep.end_item(self)
        self.forget_failures()
        del self.sweep
