"""Keeps the half-done work of an item or a borrower from being committed by someone else.

A run that writes to a connection from outside, with no transaction or savepoint of its own, cannot
take that back. If it then fails, the transaction holds half of its work, and is *spoiled*. The run
that will end that transaction is its *guardian*: the nearest one outwards that owns the connection,
or has a resource of its own around the write. It must not commit.

A guardian that does not own the connection may release its resource and leave the transaction open,
with the writes still in it: it succeeded, or its resource was only a cursor. They then pass to the
next guardian outwards, as if it had never had a resource.

An item's failure is then not tolerated, and so stops its guardian like any other failure. A
borrower's failure does not stop its lender, which instead objects to lending or committing.

Runs that share a transaction can also end it for each other. One that commits has committed the
others' work so far, which stays half done if they then fail. One that fails and rolls back has
*lost* work that the others report as done, so the run around them all objects for good.
"""

from collections.abc import Reversible, Sequence
from typing import NamedTuple

from sdax_hamilton._graph.model import Node
from sdax_hamilton._graph.order import upstream_of
from sdax_hamilton._runtime.connections.transactions import has_failed_transaction, hides_endings
from sdax_hamilton._runtime.connections.turns import Claim, Turn, Turns
from sdax_hamilton._runtime.run.parts import Part
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._types import declared_classes
from sdax_hamilton._wording import listing
from sdax_hamilton.errors import add_note_once

_WAY_OUT = (
    "Give each {who} a transaction or savepoint of its own, as a resource made from {label!r}. "
    "If {node!r} only reads, give it @execution(read_only=True)."
)
_NOT_UNDONE = (
    " Releasing {resources} left the transaction open, and showed no savepoint. If there is one, "
    "put that word in the resource's name."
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
    remark: str = ""


class Writes(Part):
    """What one run has written to connections from outside, and what others spoiled of its own."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._written: dict[Turn, _Write] = {}
        """Those that the run has not itself committed or rolled back."""
        self._guarded: dict[Turn, tuple[int, dict[Node, None]]] = {}
        """The transaction that was written to inside a resource of the run, and by which nodes."""
        self._spoiled: dict[Turn, tuple[int, str, BaseException]] = {}
        self._lost: tuple[str, BaseException] | None = None
        self._hidden_failures: dict[Turn, str] = {}
        """For each transaction that can no longer commit, the node that caught its error."""

    def has_half_done_work(self) -> bool:
        return bool(self._written)

    def on_failure(self, error: BaseException) -> None:
        for turn, write in self._written.items():
            is_open = turn.transaction() == write.transaction
            words = _explain(self.run, turn, write.node, is_open=is_open) + write.remark
            if type(error) is not RuntimeError or str(error) != words:  # Ours may say so already.
                add_note_once(error, words)
            if is_open and not write.guardian.item:
                spoiled = write.guardian.part(Writes)._spoiled
                spoiled[turn] = write.transaction, words, error

    def on_release(self, name: str) -> None:
        for turn in [each for each in self._guarded if self.run not in each.keepers]:
            transaction, nodes = self._guarded.pop(turn)
            if turn.transaction() == transaction:
                self._pass_on(turn, transaction, nodes)

    def on_close(self) -> None:
        self.on_release("")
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

    def _pass_on(self, turn: Turn, transaction: int, nodes: Reversible[Node]) -> None:
        """The run has released what it made from the connection, and its transaction goes on."""
        run, lineage = self.run, self.run.lineage()
        for node in reversed(nodes):  # The last writer is the likeliest to have really written.
            failed = _released_as_failures(run, turn, node)
            if failed and _may_have_undone(failed, turn):
                continue
            labels = listing(each.label for each in failed)
            remark = _NOT_UNDONE.format(resources=labels) if failed else ""
            for writer in _leave_to_guardian(lineage, turn, transaction, node, remark):
                error = RuntimeError(_explain(writer, turn, node.label) + remark)
                error.__cause__ = writer.doomed_by
                writer.fail_later(node.name, error)


def note_write(lineage: Sequence[Run], turn: Turn, transaction: int, node: Node) -> None:
    """A call has written. Raises if it did so for an item whose failure was already tolerated."""
    who = repr(node.label)
    turn.writers[who] = [run for run in turn.writers.get(who, lineage) if run in lineage]
    for run in _leave_to_guardian(lineage, turn, transaction, node):
        raise RuntimeError(_explain(run, turn, node.label)) from run.doomed_by


def _leave_to_guardian(
    lineage: Sequence[Run], turn: Turn, transaction: int, node: Node, remark: str = ""
) -> list[Run]:
    """Note the write in each run up to its guardian. Give those whose failure was tolerated."""
    guardian = _guardian(lineage, turn, node)
    if guardian is not turn.owner:
        guarded = guardian.part(Writes)._guarded
        if turn not in guarded or guarded[turn][0] != transaction:
            guarded[turn] = transaction, {}
        guarded[turn][1][node] = None
    writers = lineage[: lineage.index(guardian)]
    for run in writers:
        writes = run.part(Writes)
        writes._written[turn] = _Write(node.label, transaction, guardian, remark)
        if run.error is not None or run.failures:
            writes.on_failure(run.failures[0].exception if run.error is None else run.error)
    return [
        run
        for run in writers
        if run.doomed_by is not None and run.error is None and not (run.is_drill or run.failures)
    ]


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
    for run in lineage:
        if run is turn.owner or _can_undo(run, turn, node):
            break
    return run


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


def _released_as_failures(run: Run, turn: Turn, node: Node) -> list[Node]:
    """Those of the run's resources around the node's write that were told to roll back."""
    selection, resources = run.program.selection, run.program.level.resources
    failed = [
        each
        for name, each in resources.items()
        if run.records[each.label].error is not None
        and name in selection.exclusive
        and turn in run.part(Turns).of([name])
    ]
    if failed and selection.nodes.get(node.name) is node:  # Otherwise a borrower wrote.
        around = upstream_of([node], selection.nodes)
        return [each for each in failed if each in around]
    return failed


def _may_have_undone(resources: Sequence[Node], turn: Turn) -> bool:
    """Whether their releases did, although the connection is still in a transaction."""
    from sdax_hamilton._runtime.connections.savepoints import sets_savepoint

    if any(map(hides_endings, turn.connections)):
        kinds = (declared_classes(each.type) for each in resources)
        if not all(any(hasattr(cls, "fetchone") for cls in kind) for kind in kinds):
            return True  # It shows no rollback either, so anything but a cursor is believed.
    return any(map(sets_savepoint, resources))


def _explain(run: Run, turn: Turn, node: str, *, is_open: bool = True) -> str:
    who = "item" if run.item else "run"
    outcome = "its transaction holds" if is_open else "another call may have committed"
    return (
        f"Node {node!r} wrote to {turn.label!r} for {'an' if run.item else 'a'} {who} that "
        f"failed, so {outcome} half-done work. "
    ) + _WAY_OUT.format(who=who, label=turn.label, node=node)
