"""Keeps the half-done work of an item or a borrower from being committed by someone else.

A run that writes to a connection from outside, with no transaction or savepoint of its own, cannot
take that back. If it then fails, the transaction holds half of its work, and is *spoiled*. The run
that will end that transaction is its *guardian*: the nearest one outwards that owns the connection,
or has a resource of its own around the write. It must not commit.

An item's failure is then not tolerated, and so stops its guardian like any other failure. A
borrower's failure does not stop its lender, which instead objects to lending or committing.

Runs that share a transaction can also end it for each other. One that commits has committed the
others' work so far, which stays half done if they then fail. One that fails and rolls back has
*lost* work that the others report as done, so the run around them all objects for good.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sdax_hamilton._graph.model import Node
from sdax_hamilton._runtime.connections.transactions import has_failed_transaction
from sdax_hamilton._runtime.connections.turns import Claim, Turn, Turns
from sdax_hamilton._runtime.run.parts import Part
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton.errors import add_note_once

_WAY_OUT = (
    "Give each {who} a transaction or savepoint of its own, as a resource made from {label!r}. "
    "If {node!r} only reads, give it @execution(read_only=True)."
)
_HIDDEN = (
    "A statement failed on {label!r} in node {node!r}, which went on. PostgreSQL would silently "
    "roll back the whole transaction at the commit. Put a savepoint around that statement."
)
_LOST = (
    "A failure ended the transaction on {label!r} in {culprit!r}, and so may have rolled back what "
    "{who} had written. Commit that first, or use a savepoint in {culprit!r}. A node that only "
    "reads needs @execution(read_only=True)."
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
        """Those that the run has not itself committed or rolled back."""
        self._spoiled: dict[Turn, tuple[int, str, BaseException]] = {}
        self._lost: tuple[str, BaseException] | None = None
        self._hidden_failures: dict[Turn, str] = {}
        """For each transaction that can no longer commit, the node that caught its error."""

    def has_half_done_work(self) -> bool:
        return bool(self._written)

    def on_failure(self, error: BaseException) -> None:
        for turn, write in self._written.items():
            is_open = turn.transaction() == write.transaction
            words = _explain(self.run, turn, write.node, is_open=is_open)
            add_note_once(error, words)
            if is_open and not write.guardian.item:
                spoiled = write.guardian.part(Writes)._spoiled
                spoiled[turn] = write.transaction, words, error

    def on_close(self) -> None:
        if self.run.error is None and self.run.failures:  # Only a release failed.
            self.on_failure(self.run.failures[0].exception)

    def objection(self) -> BaseException | None:
        if self._lost:
            return _caused_by(*self._lost)
        for turn, (transaction, words, cause) in list(self._spoiled.items()):
            if turn.transaction() == transaction:
                return _caused_by(f"{turn.label!r} must be rolled back. {words}", cause)
            del self._spoiled[turn]
        for turn, node in list(self._hidden_failures.items()):
            if not any(map(has_failed_transaction, turn.connections)):
                del self._hidden_failures[turn]
            elif self.run.doomed_by is None:  # Otherwise it rolls back, and says so, anyway.
                words = _HIDDEN.format(node=node, label=turn.label)
                return _caused_by(words, RuntimeError("The transaction has failed."))
        return None


def note_write(lineage: Sequence[Run], turn: Turn, transaction: int, node: Node) -> None:
    """A call has written. Raises if it did so for an item whose failure was already tolerated."""
    who = repr(node.label)
    turn.writers[who] = [run for run in turn.writers.get(who, lineage) if run in lineage]
    guardian = _guardian(lineage, turn, node)
    writers = lineage[: lineage.index(guardian)]
    for run in writers:
        writes = run.part(Writes)
        writes._written[turn] = _Write(node.label, transaction, guardian)
        if run.error is not None or run.failures:
            writes.on_failure(run.failures[0].exception if run.error is None else run.error)
    for run in writers:
        if run.doomed_by is not None and not (run.is_drill or run.stopping or run.failures):
            raise RuntimeError(_explain(run, turn, node.label)) from run.doomed_by


def note_endings(claim: Claim, error: BaseException | None) -> None:
    """A call or a release is over. With an error, a transaction that it ended was rolled back."""
    run = claim.lineage[0]
    for turn in claim.turns:
        writers = turn.writers
        if not writers or turn.transaction() is not None:
            continue
        forget_writes(claim.lineage, turn)
        for who, around in writers.items():
            if error is not None and run not in around and not run.is_drill:
                words = _LOST.format(culprit=claim.node, label=turn.label, who=who)
                outer = next(each for each in claim.lineage if each in around).root
                outer.part(Writes)._lost = words, error


def note_hidden_failures(claim: Claim, node: Node) -> None:
    """A call has succeeded. If it caught a database error, the commit might only seem to."""
    for turn in claim.turns:
        has_work = turn.writers or not node.policy.read_only
        if has_work and any(map(has_failed_transaction, turn.connections)):
            guardian = _guardian(claim.lineage, turn, node)
            guardian.part(Writes)._hidden_failures.setdefault(turn, node.label)


def forget_writes(lineage: Sequence[Run], turn: Turn) -> None:
    """These runs have ended the transaction themselves, so none of their work is half done."""
    for run in lineage:
        if run.has_part(Writes):
            run.part(Writes)._written.pop(turn, None)


def _caused_by(words: str, cause: BaseException) -> RuntimeError:
    error = RuntimeError(words)
    error.__cause__ = cause
    return error


def _guardian(lineage: Sequence[Run], turn: Turn, node: Node) -> Run:
    return next(run for run in lineage if run is turn.owner or _can_undo(run, turn, node))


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


def _explain(run: Run, turn: Turn, node: str, *, is_open: bool = True) -> str:
    who = "item" if run.item else "run"
    outcome = "its transaction holds" if is_open else "another call may have committed"
    return (
        f"Node {node!r} wrote to {turn.label!r} for {'an' if run.item else 'a'} {who} that "
        f"failed, so {outcome} half-done work. "
    ) + _WAY_OUT.format(who=who, label=turn.label, node=node)
