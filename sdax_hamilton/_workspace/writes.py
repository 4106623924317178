"""Notes which nodes have uncommitted writes on each connection that a workspace holds.

If such a node ran again on the same transaction, its rows would be there twice. And if it failed,
half of them are there. Either way the connection is released as by an abort, and acquired again.
"""

from collections.abc import Awaitable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from sdax_hamilton._graph.connections import taken_by
from sdax_hamilton._graph.model import Graph
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._runtime.call.step import Arguments, Call, Layer, Step
from sdax_hamilton._runtime.connections.layers import outlast_statements
from sdax_hamilton._runtime.connections.transactions import (
    change_count,
    has_failed_transaction,
    is_in_transaction,
    may_have_written,
)
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._wording import listing
from sdax_hamilton._workspace.entries import Entries, Entry
from sdax_hamilton._workspace.review import Work
from sdax_hamilton.errors import add_note_once


@dataclass(slots=True, eq=False)
class _Transaction:
    """What is open on one connection."""

    connection: Entry
    resource: str
    """The connection's name, or that of the resource which it is a part of."""
    writers: dict[str, Entry | None] = field(default_factory=dict)
    """Each with the entry that it had before. If it still has that one, it never finished."""
    ruined_by: str | None = None
    """Set once the writes of nodes that finished are lost, or can only be rolled back.

    A connection does not say whether its transaction ended in a commit or in a rollback, so this
    stays set even if the user has put an end to that transaction."""

    def is_held(self) -> bool:
        """Whether the connection is."""
        return bool(self.connection.owner and self.connection.owner.state == "held")

    def is_open(self) -> bool:
        """Whether it is. If not, its writers are forgotten."""
        if self.is_held() and is_in_transaction(self.connection.value):
            return True
        self.writers.clear()
        return False


class Writes:
    """Those of one workspace."""

    def __init__(self, entries: Entries) -> None:
        self._entries = entries
        self._transactions: dict[str, _Transaction] = {}
        self._callers: dict[str, set[str]] = {}
        """The nodes that have been called on each connection, by its resource."""
        self.wrappers: set[str] = set()
        """The nodes whose values may hold a resource, as a repository holds its connection."""

    def layer_for(self, selection: Selection) -> Layer:
        """For the nodes that follow from a held connection. Only some turn out to use it."""
        connections = {
            name: selection.owners[name]
            for name in selection.connections
            if name in selection.owners and name not in selection.nesting
        }
        behind: dict[str, set[str]] = {}
        for name, node in selection.nodes.items() if connections else ():
            found = {each for need in node.needs for each in behind.get(need.source, ())}
            if found := found | ({name} & connections.keys()):
                behind[name] = found
        callers = {resource: set(names) for resource, names in self._callers.items()}

        def call(step: Step, inner: Call, run: Run, arguments: Arguments) -> Awaitable[Any]:
            used = {
                each: connections[each]
                for name in taken_by(step.node, behind)
                if name in connections or name in selection.exclusive or name in self.wrappers
                for each in ([name] if name in connections else behind[name])
            }
            again = [each for each in used.values() if step.node.name in callers.get(each, ())]
            labels = [selection.nodes[each].label for each in again]
            return self._call(used, labels, step, inner, run, arguments)

        return lambda step: call if behind and taken_by(step.node, behind) else None

    def roll_back_for(self, work: Work, graph: Graph) -> list[str]:
        """Add each connection that must go to the work. Warn of writes that it will not redo."""
        entries = self._entries
        left = [
            each
            for each in self._transactions.values()
            if each.is_open() or (each.ruined_by and each.is_held())
        ]
        going: list[_Transaction] = []

        def why_it_must_go(transaction: _Transaction) -> str | None:
            if transaction.resource in work.outdated:
                return work.outdated[transaction.resource]
            for name, before in transaction.writers.items():
                is_unfinished = entries.get(name, before) is before
                if is_unfinished or name in work.redo or name not in graph.nodes:
                    return f"it has uncommitted writes of `{name}`, which failed or must be redone"
            if has_failed_transaction(transaction.connection.value):
                return "a statement has failed in its transaction"
            return transaction.ruined_by

        while found := next(((t, why) for t in left if (why := why_it_must_go(t))), None):
            left.remove(found[0])
            going.append(found[0])
            work.discard(found[0].resource, found[1])
        return [
            f"{each.resource!r} is rolled back, as {work.outdated[each.resource]}. That undoes the "
            f"writes of {listing(lost)} too, which this call does not need. Execute those again."
            for each in going
            if (
                lost := [
                    n
                    for n in self._finished_writers(each)
                    if n in graph.nodes and n not in work.redo
                ]
            )
        ]

    def note_failure(self) -> None:
        """A call has failed. The user may now roll back by hand what it has left half done."""
        for each in self._transactions.values():
            finished = self._finished_writers(each) if each.is_open() else []
            is_half_done = len(finished) < len(each.writers)
            if finished and (is_half_done or has_failed_transaction(each.connection.value)):
                each.ruined_by = "a node failed in its transaction"

    def forget_calls_on(self, resources: Collection[str]) -> None:
        """They have been refreshed."""
        for name in resources:
            self._callers.pop(name, None)

    def _finished_writers(self, transaction: _Transaction) -> list[str]:
        writers = transaction.writers.items()
        return [name for name, before in writers if self._entries.get(name, before) is not before]

    async def _call(
        self,
        held: dict[str, str],
        used_before: Sequence[str],
        step: Step,
        inner: Call,
        run: Run,
        arguments: Arguments,
    ) -> Any:
        name = step.node.name
        transactions = [self._transaction(*each) for each in held.items()]
        counts = [change_count(each.connection.value) for each in transactions]
        for each in transactions:
            each.is_open()  # Notices a commit that was made between calls.
            self._callers.setdefault(each.resource, set()).add(name)
        try:
            return await inner(run, arguments)
        except BaseException as error:
            await outlast_statements(each.connection.value for each in transactions)
            if not isinstance(error, Exception):
                raise
            for each in transactions:
                # pandas and `with connection:` roll back when a statement fails.
                if each.writers.keys() - {name} and not each.is_open():
                    each.ruined_by = f"`{name}` ended its transaction as it failed"
            for label in used_before:
                add_note_once(
                    error,
                    f"{step.node.label!r} has run on {label!r} before. If what it left there is in "
                    f'the way, `await ws.refresh("{label}")` starts again on a new connection.',
                )
            raise
        finally:
            for each, count in zip(transactions, counts, strict=True):
                read_only = step.node.policy.read_only
                if each.is_open() and may_have_written(each.connection.value, count, read_only):
                    each.writers[name] = self._entries.get(name)

    def _transaction(self, name: str, resource: str) -> _Transaction:
        found, entry = self._transactions.get(name), self._entries[name]
        if found is None or found.connection.value is not entry.value or not found.is_held():
            found = self._transactions[name] = _Transaction(entry, resource)
        found.connection = entry
        return found
