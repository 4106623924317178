"""Who may use an exclusive value next.

A `Turn` is a lock with two ways of being held:

* A call *uses* it. There is one such user at a time.
* An item or a borrower *keeps* it, from when it makes a resource from the value (a transaction)
  until that is released. Meanwhile only that run, and the runs inside it, may use or keep it.

A claim names all the turns that it needs, and is granted when all are free at once. It holds none
while it waits, so two calls cannot each hold what the other needs. Keepers still can, and can be
left open; `endless_waits` finds those cases.
"""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sdax_hamilton._runtime.connections.transactions import change_count, is_in_transaction
from sdax_hamilton._runtime.run.parts import Part
from sdax_hamilton._runtime.run.state import Run

Line = OrderedDict["Claim", None]


class Turn:
    """The lock that one exclusive value shares with all that is made from it."""

    def __init__(self, owner: Run, name: str) -> None:
        self.owner = owner
        node = owner.program.selection.nodes.get(name)
        self.label = node.label if node else name
        self.user: Claim | None = None
        self.keepers: list[Run] = []
        """The runs that keep it. Each is an item or a borrower of the one before it."""
        self.writers: dict[str, list[Run]] = {}
        """Who wrote in the open transaction, in words, with the runs around all those writes."""
        self.slots = [owner.program.slots[name]]
        """Where the owner has the value, and any other connection that it made from the value."""
        self._transactions_ended = 0
        # A resource's own code takes no turn, and nor do the nodes of a plan that is all sync.
        if any(is_in_transaction(each) and change_count(each) for each in self.connections):
            self.writers["earlier code"] = owner.lineage()

    @property
    def connections(self) -> list[Any]:
        """The values in `slots`."""
        return [self.owner.values[slot] for slot in self.slots]

    def transaction(self) -> int | None:
        """A number for the open transaction, if any. It changes once that is seen to end."""
        values = self.owner.values
        for slot in self.slots:
            if is_in_transaction(values[slot]):
                return self._transactions_ended
        self.writers = {}
        self._transactions_ended += 1
        return None

    def grant_next(self) -> None:
        """Serve, in order of arrival, the waiting claims that can now be served."""
        while self.user is None:
            innermost = self.keepers[-1] if self.keepers else self.owner
            for claim in innermost.part(Turns).lines.get(self, ()):
                if claim.is_free():
                    claim.grant()
                    break
            else:
                return


class Claim:
    """A request to use some turns for one call, or to keep them for a run."""

    __slots__ = ("_granted", "_lines", "keeps", "lineage", "node", "overrules", "task", "turns")

    def __init__(
        self,
        run: Run,
        node: str,
        turns: Sequence[Turn],
        *,
        keeps: bool = False,
        overrules: bool = False,
    ) -> None:
        """A claim that `overrules` keepers waits only for users. Cleanup must never be refused."""
        self.lineage = run.lineage()
        self.node = node
        self.turns = turns
        self.keeps = keeps
        self.overrules = overrules
        self.task = asyncio.current_task()
        self._granted: asyncio.Future[None] | None = None
        self._lines: list[Line] = []

    @property
    def is_waiting(self) -> bool:
        """Whether it is in line, and has been neither granted nor refused."""
        return self._granted is not None and not self._granted.done()

    def is_free(self) -> bool:
        """Whether it can be granted now."""
        for turn in self.turns:
            if turn.user or (turn.keepers and any(self.keepers_in_the_way())):
                return False
        return True

    def keepers_in_the_way(self) -> Iterator[tuple[Turn, Run]]:
        """Those that the claim's run is not inside."""
        for turn in () if self.overrules else self.turns:
            for keeper in turn.keepers:
                if keeper not in self.lineage:
                    yield turn, keeper

    def join_lines(self) -> "asyncio.Future[None]":
        """Start to wait. The future is done once the claim is granted or refused.

        It joins a line in each run that it is inside, so that a keeper finds its own at once.
        """
        self._granted = self.lineage[0].loop.create_future()
        for turn in self.turns:
            runs = self.lineage[: self.lineage.index(turn.owner) + 1]
            for run in runs + turn.keepers if self.overrules else runs:
                line = run.part(Turns).lines[turn]
                line[self] = None
                self._lines.append(line)
        return self._granted

    def leave_lines(self) -> None:
        """Stop waiting, if it was."""
        self._granted = None
        while self._lines:
            self._lines.pop().pop(self, None)

    def grant(self) -> None:
        """Take the turns."""
        granted, run = self._granted, self.lineage[0]
        self.leave_lines()
        for turn in self.turns:
            if not self.keeps:
                turn.user = self
            elif run not in turn.keepers:
                turn.keepers.append(run)
                run.part(Turns).kept.append(turn)
        if granted and not granted.done():
            granted.set_result(None)
        for turn in self.turns if granted and self.keeps else ():
            turn.grant_next()  # The new keeper's own calls may have been waiting too.

    def refuse(self, error: Exception) -> None:
        """End the wait with an error."""
        granted = self._granted
        if granted and not granted.done():
            granted.set_exception(error)

    def give_back(self) -> None:
        """The call has ended, or has given up waiting."""
        self.leave_lines()
        used = [turn for turn in self.turns if turn.user is self]
        for turn in used:
            turn.user = None
        for turn in used:
            turn.grant_next()


class Turns(Part):
    """The turns of one run's values, those that it keeps, and the claims that wait inside it."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.lines: defaultdict[Turn, Line] = defaultdict(OrderedDict)
        self.kept: list[Turn] = []
        self._by_name: dict[str, tuple[Turn, ...]] = {}
        self.unreleased: set[str] = set()
        """The resources for which it keeps turns."""

    def of(self, names: Iterable[str]) -> tuple[Turn, ...]:
        """The distinct turns of these exclusive values."""
        found: tuple[Turn, ...] = ()
        for name in names:
            turns = self._of(name)
            found = tuple(dict.fromkeys(found + turns)) if found else turns
        return found

    def to_keep(self) -> list[Turn]:
        """The turns from outside that any resource of the run shares. It takes them all at once."""
        program = self.run.program
        outside = {
            name: [turn for turn in self._of(name) if turn.owner is not self.run]
            for name in program.level.resources
            if name in program.selection.exclusive
        }
        if not self.kept:
            self.unreleased = {name for name, turns in outside.items() if turns}
        return list(dict.fromkeys(turn for turns in outside.values() for turn in turns))

    def on_release(self, name: str) -> None:
        self.unreleased.discard(name)
        if not self.unreleased:
            self.on_close()

    def on_close(self) -> None:
        kept, self.kept = self.kept, []
        for turn in kept:
            turn.keepers.remove(self.run)
        for turn in kept:
            turn.grant_next()

    def _of(self, name: str) -> tuple[Turn, ...]:
        if name not in self._by_name:
            home = self.run.home_of(name)
            if home is not self.run:
                self._by_name[name] = home.part(Turns)._of(name)
            else:
                program = self.run.program
                shared = self.of(program.selection.exclusive[name].made_from)
                self._by_name[name] = shared or (Turn(self.run, name),)
                # It may be a second database, whose address was read from the first.
                for turn in shared if name in program.selection.connections else ():
                    if turn.owner is self.run:
                        turn.slots.append(program.slots[name])
        return self._by_name[name]
