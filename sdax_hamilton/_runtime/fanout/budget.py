"""Bounds the items in flight of a fan-out that states no `concurrency`, and of those inside it."""

from sdax_hamilton._runtime.waiting import Waiters

ITEMS_IN_FLIGHT = 64


class Budget:
    """The places for items beyond the first of each pass over a source.

    A pass may always have one item, which works in the place of the item that encloses it. So an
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
        """The pass wants no place for now."""
        self._waiting.pop(waiters, None)
