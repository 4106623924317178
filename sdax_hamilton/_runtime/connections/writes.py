"""Keeps the half-done work of an item or a borrower from being committed by someone else.

A run that writes to a connection from outside, with no transaction or savepoint of its own, cannot
take that back. If it then fails, the transaction holds half of its work, and is *spoiled*. The run
that will end that transaction is its *guardian*: the nearest one outwards that owns the connection,
or has a resource of its own around the write. It must not commit.

An item's failure is then not tolerated, and so stops its guardian like any other failure. A
borrower's failure does not stop its lender, which instead objects to lending or committing.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sdax_hamilton._graph.model import Node
from sdax_hamilton._runtime.connections.turns import Turn, Turns
from sdax_hamilton._runtime.run.parts import Part
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton.errors import add_note_once

_WAY_OUT = (
    "Give each {who} a transaction or savepoint of its own, as a resource made from {label!r}. "
    "If {node!r} only reads, give it @execution(read_only=True)."
)


class _Write(NamedTuple):
    node: str
    transaction: int
    guardian: Run


class Writes(Part):
    """What one run has written to connections from outside, and what others spoiled of its own."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._written: dict[Turn, _Write] = {}
        self._spoiled: dict[Turn, tuple[int, str, BaseException]] = {}

    def has_half_done_work(self) -> bool:
        return any(turn.transaction() == each.transaction for turn, each in self._written.items())

    def on_failure(self, error: BaseException) -> None:
        for turn, write in self._written.items():
            if turn.transaction() == write.transaction:
                words = _explain(self.run, turn, write.node)
                add_note_once(error, words)
                if not write.guardian.item:
                    spoiled = write.guardian.part(Writes)._spoiled
                    spoiled[turn] = write.transaction, words, error

    def on_close(self) -> None:
        if self.run.error is None and self.run.failures:  # Only a release failed.
            self.on_failure(self.run.failures[0].exception)

    def objection(self) -> BaseException | None:
        for turn, (transaction, words, cause) in list(self._spoiled.items()):
            if turn.transaction() == transaction:
                error = RuntimeError(f"{turn.label!r} must be rolled back. {words}")
                error.__cause__ = cause
                return error
            del self._spoiled[turn]
        return None


def note_write(lineage: Sequence[Run], turn: Turn, transaction: int, node: Node) -> None:
    """A call has written. Raises if it did so for an item whose failure was already tolerated."""
    guardian = next(run for run in lineage if run is turn.owner or _can_undo(run, turn, node))
    writers = lineage[: lineage.index(guardian)]
    for run in writers:
        writes = run.part(Writes)
        writes._written[turn] = _Write(node.label, transaction, guardian)
        if run.error is not None or run.failures:
            writes.on_failure(run.failures[0].exception if run.error is None else run.error)
    for run in writers:
        if run.doomed_by is not None and not (run.is_drill or run.stopping or run.failures):
            raise RuntimeError(_explain(run, turn, node.label)) from run.doomed_by


def _can_undo(run: Run, turn: Turn, node: Node) -> bool:
    """Whether the node works inside a resource that the run made from the connection.

    The graph must say so. A node that only happened to run while one was held does not count, or
    the outcome would depend on timing.
    """
    if run not in turn.keepers:
        return False
    if not run.computing:  # It is a scope, and lends to the writer.
        return True
    sources = run.program.selection.nesting.get(node.name, ())[len(run.item) :]
    around = run.program.transactions_around.get(sources[0] if sources else node.name, ())
    return turn in run.part(Turns).of(around)


def _explain(run: Run, turn: Turn, node: str) -> str:
    who = "item" if run.item else "run"
    return (
        f"Node {node!r} wrote to {turn.label!r} for {'an' if run.item else 'a'} {who} that "
        "failed, so its transaction holds half-done work. "
    ) + _WAY_OUT.format(who=who, label=turn.label, node=node)
