"""The layers that make a call wait for its turn."""

import asyncio
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from sdax_hamilton._graph.iterators import is_stream
from sdax_hamilton._runtime.call.step import Arguments, Around, Call, Step
from sdax_hamilton._runtime.connections.endless_waits import why_endless
from sdax_hamilton._runtime.connections.places import Place, quotas_of
from sdax_hamilton._runtime.connections.transactions import (
    change_count,
    may_have_written,
    until_idle,
    works_in_background,
)
from sdax_hamilton._runtime.connections.turns import Claim, Turns
from sdax_hamilton._runtime.connections.writes import (
    forget_writes,
    note_endings,
    note_hidden_failures,
    note_write,
)
from sdax_hamilton._runtime.libraries.sdax_ import Halt
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._runtime.run.tasks import Mark, current_mark
from sdax_hamilton._runtime.slow_waits import slow_waits
from sdax_hamilton._runtime.waiting import outlast
from sdax_hamilton._wording import listing
from sdax_hamilton.events import AttemptQueued


def keep_turns(step: Step) -> Around | None:
    """For a resource that keeps others waiting until it is released.

    One that is made from an exclusive value gives its run that value alone from now on. One that
    has a `concurrency` keeps a place in it, and so do the items of a source that has one.
    """
    if step.node.fans_out and quotas_of(step):
        return _keep_place
    if not step.node.cleanup:
        return None
    if quotas_of(step):
        return _keep_turns_and_place if step.takes_turns_on else _keep_place
    return _keep_turns if step.takes_turns_on else None


def take_turns(step: Step) -> Around | None:
    """A stream's code runs in its reader's turn, and a source takes a turn for each item."""
    is_lazy = step.node.fans_out or is_stream(step.node)
    return call_in_turn if step.takes_turns_on and not is_lazy else None


async def call_in_turn(step: Step, inner: Call, run: Run, arguments: Arguments) -> Any:
    """Make the call alone, and note whether it wrote."""
    claim = Claim(run, step.node.label, run.part(Turns).of(step.takes_turns_on))
    try:
        await _wait_for(claim, step)
        counts = [list(map(change_count, turn.connections)) for turn in claim.turns]
        _notice_commits(claim)
        try:
            value = await inner(run, arguments)
        except BaseException as error:
            await outlast_statements(each for turn in claim.turns for each in turn.connections)
            note_endings(claim, error)
            raise
        else:
            note_endings(claim, None)
            note_hidden_failures(claim, step.node)
            return value
        finally:
            _note_writes(claim, step, counts)
    finally:
        claim.give_back()


async def turn_for_cleanup(run: Run, step: Step) -> Claim:
    """Wait, through any cancellation, until no call is using what the step took.

    The caller must give the claim back.
    """
    claim = Claim(run, step.node.label, run.part(Turns).of(step.takes_turns_on), overrules=True)
    if claim.is_free():
        claim.grant()
    else:
        await outlast(claim.join_lines())
    _notice_commits(claim)
    return claim


def _notice_commits(claim: Claim) -> None:
    """Code outside the graph may have ended a transaction since the last call."""
    for turn in claim.turns:
        turn.transaction()


async def _keep_turns(step: Step, inner: Call, run: Run, arguments: Arguments) -> Any:
    turns = run.part(Turns)
    shares_turn = step.node.name in run.program.selection.exclusive
    if shares_turn and any(turn.owner is not run for turn in turns.of([step.node.name])):
        claim = Claim(run, step.node.label, turns.to_keep(), keeps=True)
        try:
            await _wait_for(claim, step)
        finally:
            claim.give_back()
    return await inner(run, arguments)


async def _keep_place(step: Step, inner: Call, run: Run, arguments: Arguments) -> Any:
    place, mark, has_value = Place(run, step), current_mark(), False

    def look(place: Place) -> str:
        place.note_wait()
        if not run.stopping and (error := why_endless(place, mark)):
            run.fail(step.node.name, error)
        return ""  # A resource's holder logs its wait.

    # Most such waits are short, and there may be many holders, so only a slow one is checked.
    slow_waits(run.loop).begin(run.loop, place, look)
    try:
        value = await inner(run, arguments)
        has_value = True
        return value
    finally:
        slow_waits(run.loop).end(place)
        place.end_call(has_value=has_value)


def _keep_turns_and_place(step: Step, inner: Call, run: Run, arguments: Arguments) -> Any:
    return _keep_turns(step, partial(_keep_place, step, inner), run, arguments)


async def _wait_for(claim: Claim, step: Step) -> None:
    run = claim.lineage[0]
    if claim.is_free():
        claim.grant()
    else:
        await _wait_in_line(claim, step)
    if run.stopping:
        raise Halt
    # A call that went ahead on a spoiled connection could commit the half-done work in it.
    for outer in claim.lineage[1:]:
        if objection := outer.objection():
            raise objection


async def _wait_in_line(claim: Claim, step: Step) -> None:
    run, mark = claim.lineage[0], current_mark()
    if error := why_endless(claim, mark):
        raise error
    if run.listeners:
        run.emit(AttemptQueued, step.node.name, _wanted_by(claim))
    slow = slow_waits(run.loop)
    slow.begin(run.loop, claim, partial(_look_again, mark))
    try:
        await claim.join_lines()
    finally:
        slow.end(claim)


def _look_again(mark: Mark | None, claim: Claim) -> str:
    """A keeper can become a scope left open, or start to wait for us, after we began to wait."""
    if error := why_endless(claim, mark):
        claim.refuse(error)
    holding = claim.lineage[0].holding()
    return f"Node {claim.node!r} is still waiting for {_wanted_by(claim)} after {{age}}{holding}."


def _wanted_by(claim: Claim) -> str:
    return f"a turn on {listing(turn.label for turn in claim.turns)}"


async def outlast_statements(connections: Iterable[Any]) -> None:
    """A call that timed out or was cancelled is not over until its statement has ended."""
    for connection in filter(works_in_background, connections):
        await outlast(asyncio.ensure_future(until_idle(connection)))


def _note_writes(claim: Claim, step: Step, counts_before: Sequence[list[int | None]]) -> None:
    for turn, before in zip(claim.turns, counts_before, strict=True):
        transaction, read_only = turn.transaction(), step.node.policy.read_only
        # A connection that joined the turn during the call has no count from before it.
        for connection, count in zip(turn.connections, before, strict=False):
            if transaction is None:
                if change_count(connection) != count:
                    forget_writes(claim.lineage, turn)  # The call wrote, and ended that by itself.
            elif may_have_written(connection, count, read_only):
                note_write(claim.lineage, turn, transaction, step.node)
