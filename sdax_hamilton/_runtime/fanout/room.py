"""Bounds the items that are in flight."""

from sdax_hamilton._runtime.call.limits import Limits
from sdax_hamilton._runtime.waiting import Waiters

ITEMS_IN_FLIGHT = 64


class Budget:
    """The places of a fan-out that states no `concurrency`, and of those inside it.

    They are for the items beyond the first of each sweep over a source.
    A sweep may always have one item, which works in the place of the item that encloses it. So an
    inner fan-out can never be starved by the outer items that are waiting for it, and yet nesting
    does not multiply the number that are at work.
    """

    def __init__(self, most_at_work: int) -> None:
        self._free = most_at_work - 1
        self._waiting: dict[Waiters, None] = {}

    def take(self, waiters: Waiters) -> bool:
        """Take a place if there is one. If not, the waiters are woken when there may be."""
        if self._free:
            self._free -= 1
            return True
        self._waiting[waiters] = None
        return False

    def give_back(self, giver: Waiters) -> None:
        """Free a place. If the giver is itself waiting for one, only it is woken to take it."""
        self._free += 1
        for waiters in [giver] if giver in self._waiting else list(self._waiting):
            del self._waiting[waiters]
            waiters.wake()

    def stop_waiting(self, waiters: Waiters) -> None:
        """The sweep wants no place for now."""
        self._waiting.pop(waiters, None)


class Room:
    """One sweep's share of its budget and of its source's own limits, if it has either."""

    def __init__(self, budget: Budget | None, limits: Limits | None, waiters: Waiters) -> None:
        self._budget = budget
        self._limits = limits
        self._waiters = waiters
        self._inside = 0
        """Its items in flight, and the one that is about to be read."""
        self._is_queueing = False

    async def enter(self) -> None:
        """Wait until one more item may start. Unless this raises, `leave` must follow."""
        budget = self._budget
        try:
            while budget and self._inside and not budget.take(self._waiters):
                await self._waiters.next_wake()
        finally:
            if budget:
                budget.stop_waiting(self._waiters)
        self._inside += 1
        if self._limits:
            self._is_queueing = True
            try:
                await self._limits.enter()
            except BaseException:
                self._leave_budget()
                raise
            finally:
                self._is_queueing = False

    def leave(self) -> None:
        """An item has ended, or was not started after all."""
        if self._limits:
            self._limits.leave()
        self._leave_budget()

    def may_keep(self) -> bool:
        """Whether a new item may take the room of one that has ended, and overtake nobody."""
        return not self._limits or self._limits.may_keep_place(self._is_queueing)

    def _leave_budget(self) -> None:
        self._inside -= 1
        if self._budget and self._inside:
            self._budget.give_back(self._waiters)
        elif self._budget:
            self._waiters.wake()
