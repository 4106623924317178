"""A drill for a plan's cleanup: fail and cancel it at every node, and see what is left."""

import gc
from collections import Counter
from collections.abc import Awaitable, Collection, Mapping
from dataclasses import replace
from typing import Any, Never

from sdax_hamilton._graph.iterators import is_stream
from sdax_hamilton._runtime.call.step import Arguments, Call, Step
from sdax_hamilton._runtime.compile.compiler import compile_plan
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._runtime.run.tasks import runs_waiting_for_this_task
from sdax_hamilton._wording import listing
from sdax_hamilton.plan import PreparedPlan, Values
from sdax_hamilton.testing import leftovers
from sdax_hamilton.testing.blame import Blame
from sdax_hamilton.testing.leftovers import Lookout, Thing
from sdax_hamilton.testing.report import CleanupReport, Fault, Finding
from sdax_hamilton.testing.trial import Trial


async def check_cleanup(
    plan: PreparedPlan,
    *misplaced: Never,
    inputs: Mapping[str, Any] | None = None,
    overrides: Mapping[str, Any] | None = None,
    timeout: float = 2.0,
    commit: bool = False,
) -> CleanupReport:
    """Really run the plan, twice for each node, and report what its cleanup gets wrong.

    One run fails in place of the node's call, and the other is cancelled there. The drill finds
    shutdowns that raise or hang, and what a run leaves behind: temporary files, descriptors,
    threads, child processes, tasks, and coroutines that were never awaited. Unless `commit` is
    set, transactions roll back; any other side effect of the nodes does happen.

    Args:
        plan: The plan to drill.
        inputs: As for `execute`.
        overrides: As for `execute`.
        timeout: Seconds after which a release counts as hung, and is given up.
            A shutdown with a longer timeout of its own gets that.
        commit: End with one run that has no fault, and so really commits.
    """
    if not isinstance(plan, PreparedPlan):
        raise TypeError(
            f"check_cleanup takes a plan, not a {type(plan).__name__}. "
            'Write check_cleanup(driver.prepare(["output"]), inputs=...).'
        )
    if misplaced:
        raise TypeError(
            "check_cleanup takes inputs by keyword. "
            'Write check_cleanup(plan, inputs={"name": value}).'
        )
    if not timeout > 0:
        raise ValueError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
    if not isinstance(commit, bool):
        raise TypeError(f"commit must be True or False, not {commit!r}.")
    if any(run.is_drill for run in runs_waiting_for_this_task()):
        raise RuntimeError("A drill cannot run inside another. Call check_cleanup from the test.")
    selection = plan._selection
    places: list[str | None] = list(selection.nodes)
    if commit or any(name in selection.owners for name in selection.outputs):
        places.append(None)
    async with leftovers.watching() as lookout:
        drill = _Drill(plan, inputs, overrides, timeout, lookout)
        for at in places:
            await drill.try_fault("failure", at)
            await drill.try_fault("cancellation", at)
        if commit:
            await drill.try_success()
    # A stream's code runs only as it is read, and the drill reads no output.
    streams = {name for name, node in selection.nodes.items() if is_stream(node)}
    ran = drill.called - streams.intersection(selection.outputs)
    never_ran = tuple(name for name in selection.nodes if name not in ran)
    untested = [f"the code of {listing(never_ran)}, which never ran"] if never_ran else []
    untested += [] if commit else ["success, which commit=True adds"]
    untested += [] if leftovers.SEES_DESCRIPTORS else ["descriptors, on this platform"]
    return CleanupReport(tuple(drill.findings), drill.runs, never_ran, tuple(untested))


class _Drill:
    """Makes the runs, one after another, and gathers their findings."""

    def __init__(
        self,
        plan: PreparedPlan,
        inputs: Values,
        overrides: Values,
        timeout: float,
        lookout: Lookout,
    ) -> None:
        self._plan, self._inputs, self._overrides = plan, inputs, overrides
        self._timeout = timeout
        self._lookout = lookout
        self._trials: dict[int, Trial] = {}
        layers = [lambda _step: self._call]
        self._program = compile_plan(
            replace(plan._setting, raises_first=False, added_layers=layers)
        )
        self.findings: list[Finding] = []
        self.called: set[str] = set()
        self._last_called: set[str] = set()
        self.runs = 0

    async def try_fault(self, fault: Fault, at: str | None) -> None:
        """A leftover counts only if a second run leaves its like.

        What a library sets up on first use, and keeps, is no leak.
        """
        found, first = await self._run(fault, at, blames=False)
        self.findings += found
        if first and not any(each.problem == "hung" for each in found):
            # A cached node that the first run called would now hit, and so leave nothing.
            _, again = await self._run(fault, at, blames=True, repeats=self._last_called)
            counts = [Counter(thing.kind for thing in left) for left in (first, again)]
            self._report({thing: each for thing, each in again.items() if thing.kind in counts[0]})
            if counts[0]["file"] == counts[1]["file"]:  # Or one of them may be a library's own.
                leftovers.remove_files(first)

    async def try_success(self) -> None:
        """It is made only once, as it commits. Earlier runs have called every node already."""
        found, left = await self._run("success", None, blames=True)
        self.findings += found
        self._report(left)

    def _report(self, left: Mapping[Thing, Finding]) -> None:
        self.findings += left.values()
        leftovers.remove_files(left)

    async def _run(
        self, fault: Fault, at: str | None, *, blames: bool, repeats: Collection[str] = ()
    ) -> tuple[list[Finding], dict[Thing, Finding]]:
        if blames:
            gc.collect()  # If an earlier run's leftovers went during this one, they would hide its.
        run = self._plan._make_run(self._inputs, self._overrides, "execute", self._program)
        run.bypass_cache({at, *repeats})
        before = self._lookout.snapshot()
        blame = Blame(self._lookout, run.selection, before)
        if blames:
            run.listeners.append(blame)
        trial = self._trials[run.number] = Trial(run, fault, at, self._timeout)
        self.runs += 1
        try:
            found = await trial.findings()
            things = await self._lookout.left_since(before)
        finally:
            del self._trials[run.number]
            trial.records.clear()
        self._last_called = trial.called
        self.called |= trial.called
        return found, {
            thing: trial.finding(
                "left behind", blame.maker_of(thing), ResourceWarning(thing.words), thing.place
            )
            for thing in things
        }

    def _call(self, step: Step, inner: Call, run: Run, arguments: Arguments) -> Awaitable[Any]:
        return self._trials[run.number].call(step, inner, run, arguments)
