"""Recognises a wait for a turn, or for a place in a `concurrency`, that could never end.

A run that waits does not end, and so keeps what it has. If two items each have what the other waits
for, both are stuck. A turn is kept by one run, but a `concurrency` has several places, and a wait
for one of those is stuck only if all who hold them are.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple, cast

from sdax_hamilton._graph.order import upstream_of
from sdax_hamilton._runtime.connections.places import Place, Places
from sdax_hamilton._runtime.connections.turns import Claim, Turns
from sdax_hamilton._runtime.libraries.stdlib import awaits
from sdax_hamilton._runtime.run.plan_run import PlanRun
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._runtime.run.tasks import Mark, runs_waiting_for
from sdax_hamilton._wording import listing, position

Wait = Claim | Place


class _Obstacle(NamedTuple):
    """A turn or a quota that is taken. It is free once any one of its holders lets go."""

    label: str
    holders: list[tuple[Run, Collection[str]]]
    """Each with the resources whose release would be its letting go."""

    def kept_by(self) -> str:
        """The resource or source that keeps it, in the user's words."""
        run, resources = self.holders[0]
        node = run.program.selection.nodes.get(min(resources, default=""))
        return node.label if node else self.label


def why_endless(wait: Wait, mark: Mark | None) -> RuntimeError | None:
    """The error for the wait, if any. `mark` is that of the task which waits."""
    for turn in wait.turns if isinstance(wait, Claim) else ():
        if turn.user and _awaits_run_of(turn.user.task, wait):
            cause = f"node {turn.user.node!r} is using it, and is waiting for this run"
            return _error(
                wait, turn.label, cause, "Pass the connection to the inner plan as an input."
            )
        for keeper in turn.keepers:
            if isinstance(keeper, PlanRun) and keeper.is_idle() and keeper not in wait.lineage:
                cause = f"{_who(keeper)} made a resource from it, and is a scope that was left open"
                return _error(wait, turn.label, cause, "Close that scope, or prepare within it.")
    if not any(_obstacles(wait)):
        return None
    found = _find_cycle(wait, runs_waiting_for(mark))
    return _explain_cycle(wait, *found) if found else None


def _find_cycle(start: Wait, enclosing: list[Run]) -> tuple[_Obstacle, Wait] | None:
    """If the wait is in its own way: what it waits for, and what a holder of that waits for."""
    # For each wait that can be reached, its obstacles, with the waits that hold up each holder.
    behind: dict[Wait, list[tuple[_Obstacle, list[list[Wait]]]]] = {}
    unvisited = [start]
    while unvisited:
        if (wait := unvisited.pop()) not in behind:
            behind[wait] = []
            for obstacle in _obstacles(wait):
                waits = [_holding_up(*each, start, enclosing) for each in obstacle.holders]
                if all(waits):
                    behind[wait].append((obstacle, waits))
                    unvisited += [each for some in waits for each in some]
    # Strike out the waits that may end, and then those that were only behind these, and so on.
    while may_end := [wait for wait, obstacles in behind.items() if not obstacles]:
        for wait in may_end:
            del behind[wait]
        for obstacles in behind.values():
            obstacles[:] = [
                (obstacle, waits)
                for obstacle, waits in obstacles
                if all(any(each in behind for each in some) for some in waits)
            ]
    # One that only queues behind a cycle will be served once a wait in that cycle is refused.
    for obstacle, waits in behind.get(start, ()):
        reached = [each for some in waits for each in some if each in behind]
        for wait in reached:
            further = {each for _, more in behind[wait] for some in more for each in some}
            reached += (further & behind.keys()).difference(reached)
        if start in reached:
            return obstacle, reached[0]
    return None


def _obstacles(wait: Wait) -> Iterator[_Obstacle]:
    if isinstance(wait, Claim):
        for turn, keeper in wait.keepers_in_the_way():
            yield _Obstacle(turn.label, [(keeper, keeper.part(Turns).unreleased)])
    else:
        for count, takers in wait.takers():
            holders = [holder for each in takers for holder in _holders_for(each)]
            if len(holders) >= count:
                yield _Obstacle(wait.node, holders)


def _holders_for(place: Place) -> list[tuple[Run, Collection[str]]]:
    """Of a source's items, only those that wait are found. Any other will free its place."""
    run = place.lineage[0]
    if not place.is_source:
        return [(run, [place.name])]
    inner = (each for wait in _waits_inside(run) for each in wait.lineage if each.outer is run)
    return [(i, ()) for i in dict.fromkeys(inner) if i.item and place.name in i.program.slots]


def _waits_inside(run: Run) -> list[Wait]:
    waits: list[Wait] = list(run.part(Places).waiting) if run.has_part(Places) else []
    for line in run.part(Turns).lines.values() if run.has_part(Turns) else ():
        waits += line
    return [each for each in waits if each.is_waiting and not each.lineage[0].stopping]


def _holding_up(
    run: Run, resources: Collection[str], start: Wait, enclosing: list[Run]
) -> list[Wait]:
    """The waits that must end before the run releases these resources or, with none, ends."""
    waits = _waits_inside(run)
    block = run.block if isinstance(run, PlanRun) else None
    if run in enclosing or run in start.lineage or (block and _awaits_run_of(block.task, start)):
        waits.append(start)
    nodes = run.program.selection.nodes
    if (
        waits
        and resources
        and all(name in nodes and nodes[name].policy.release for name in resources)
    ):
        # They are released early, and so outlast only the nodes that take them.
        takers = [n for n in nodes.values() if any(need.source in resources for need in n.needs)]
        needed = {node.label for node in upstream_of(takers, nodes)}
        waits = [each for each in waits if each.node in needed]
    return waits


def _awaits_run_of(task: object, wait: Wait) -> bool:
    owner = cast(PlanRun, wait.lineage[0].root).owner_task
    return owner is not None and awaits(task, owner)


def _explain_cycle(wait: Wait, obstacle: _Obstacle, other: Wait) -> RuntimeError:
    holder = obstacle.holders[0][0]
    has = "made a resource from it" if isinstance(wait, Claim) else "holds one"
    cause = f"{_who(holder)} {has}, and the two runs are waiting for each other"
    if other is wait and isinstance(wait, Place):
        return _error(wait, obstacle.label, cause, "Prepare within it, or raise the concurrency.")
    if other is wait or (isinstance(wait, Claim) and isinstance(other, Claim) and not holder.item):
        return _error(wait, obstacle.label, cause, "Prepare one within the other, or use a pool.")
    further = next(_obstacles(other))
    wanted = f"a turn on {further.label!r}" if isinstance(other, Claim) else "a place"
    cause = f"{_who(holder)} {has}, and waits at {other.node!r} for {wanted}, in a cycle"
    way_out = (
        f"Have one of {obstacle.kept_by()!r} and {further.kept_by()!r} take the other as a "
        "parameter, so that they always come in the same order."
    )
    return _error(wait, obstacle.label, cause, way_out)


def _who(run: Run) -> str:
    if run.item:
        return f"item {position(run.item)}"
    return f"the run for {listing(run.program.selection.outputs)}"


def _error(wait: Wait, label: str, cause: str, way_out: str) -> RuntimeError:
    what = f"its turn on {label!r}" if isinstance(wait, Claim) else "a place in its concurrency"
    return RuntimeError(f"Node {wait.node!r} would wait for ever for {what}: {cause}. {way_out}")
