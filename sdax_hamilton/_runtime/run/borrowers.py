"""The runs that are using a scope's values through `within=`."""

import contextlib
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from sdax_hamilton._runtime.slow_waits import slow_waits
from sdax_hamilton._wording import counted, listing

if TYPE_CHECKING:
    from sdax_hamilton._runtime.run.plan_run import PlanRun


class Borrowers(dict["PlanRun", Collection[int]]):
    """Each borrower, with the points of the lender's release order that it keeps from going.

    A borrower in flight will end by itself, so a lender that is closing waits for it. An idle
    one, a scope that was left open, never would, so it is dismissed.
    """

    wanted_back: tuple[Collection[int], ...] = ()
    """The points of each `scope.release` that is waiting for borrowers."""

    @contextlib.contextmanager
    def turned_away_from(self, points: Collection[int]) -> Iterator[None]:
        """Meanwhile, no new run may borrow these."""
        self.wanted_back += (points,)
        try:
            yield
        finally:
            self.wanted_back = tuple(each for each in self.wanted_back if each is not points)

    def make_way(self, points: Collection[int]) -> bool:
        """Dismiss the idle borrowers of these points, and say whether they now have none."""
        in_the_way = [run for run, held in self.items() if any(each in points for each in held)]
        for run in in_the_way:
            run.dismiss_if_idle()
        return self.keys().isdisjoint(in_the_way)

    def log_if_slow(self, lender: "PlanRun") -> None:
        """The lender has begun to wait for them."""

        def describe(lender: "PlanRun") -> str:
            if not (self and (lender.stopping or self.wanted_back)):
                slow_waits(lender.loop).end(lender)
                return ""
            whom = f"{counted(len(self), 'borrower')} after {{age}}{lender.holding()}"
            return f"The scope of {listing(lender.selection.outputs)} is still waiting for {whom}."

        if self:
            slow_waits(lender.loop).begin(lender.loop, lender, describe)

    def dismiss_idle(self) -> None:
        """The lender is closing."""
        for run in list(self):
            run.dismiss_if_idle()

    def abort(self) -> None:
        """The lender has failed or been aborted."""
        for run in list(self):
            run.abort("the enclosing scope was aborted")

    def abandon_blocks_of(self, task: object) -> None:
        """End the blocks that generators entered in this task, which is leaving the lender's block.

        Those generators are suspended, and the task that could resume them now waits for them.
        """
        for run in list(self):
            run.borrowers.abandon_blocks_of(task)
            if run.forget_block_of(task):
                run.dismiss()
                run.advance()
