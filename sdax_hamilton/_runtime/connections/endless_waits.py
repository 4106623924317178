"""Recognises a wait for a turn that could never end."""

from sdax_hamilton._runtime.connections.turns import Claim, Turn, Turns
from sdax_hamilton._runtime.libraries.stdlib import awaits
from sdax_hamilton._runtime.run.plan_run import PlanRun
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._wording import listing


def why_endless(claim: Claim, enclosing: list[Run]) -> RuntimeError | None:
    """The error for the claim, if any. `enclosing` are the runs whose nodes it is working for."""
    run = next(each for each in claim.lineage if isinstance(each, PlanRun))

    def awaits_our_run(task: object) -> bool:
        return run.owner_task is not None and awaits(task, run.owner_task)

    for turn in claim.turns:
        if turn.user and awaits_our_run(turn.user.task):
            cause = f"node {turn.user.node!r} is using it, and is waiting for this run"
            return _error(claim, turn, cause, "Pass the connection to the inner plan as an input.")
    # Follow who waits for whom: the keepers in our way, then those in the way of their claims.
    blocked = list(claim.keepers_in_the_way())
    seen = {keeper for _, keeper in blocked}
    for turn, keeper in blocked:
        who = f"the run for {listing(keeper.program.selection.outputs)}"
        if isinstance(keeper, PlanRun) and keeper.is_idle():
            cause = f"{who} made a resource from it, and is a scope that was left open"
            return _error(claim, turn, cause, "Close that scope, or prepare within it.")
        block = keeper.block if isinstance(keeper, PlanRun) else None
        if keeper in enclosing or keeper in claim.lineage or (block and awaits_our_run(block.task)):
            cause = f"{who} made a resource from it, and the two runs are waiting for each other"
            return _error(claim, turn, cause, "Prepare one within the other, or use a pool.")
        for line in keeper.part(Turns).lines.values():
            for other in line:
                for _, further in other.keepers_in_the_way():
                    if further not in seen:
                        seen.add(further)
                        blocked.append((turn, further))
    return None


def _error(claim: Claim, turn: Turn, cause: str, way_out: str) -> RuntimeError:
    return RuntimeError(
        f"Node {claim.node!r} would wait for ever for its turn on {turn.label!r}: "
        f"{cause}. {way_out}"
    )
