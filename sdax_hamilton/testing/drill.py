"""A drill for a plan's shutdowns: fail and cancel it at every node, and see what cleanup does."""

import asyncio
import threading
from collections.abc import Awaitable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from sdax_hamilton._plain_text import for_any_stream
from sdax_hamilton._render.drill import report_html, report_text
from sdax_hamilton._render.picture import shutdown_name
from sdax_hamilton._runtime.call.step import Arguments, Call, Step
from sdax_hamilton._runtime.compile.compiler import compile_plan
from sdax_hamilton._runtime.resources.holder import count_as_started
from sdax_hamilton._runtime.run import live
from sdax_hamilton._runtime.run.giving_up import ReleaseGivenUp, under_way
from sdax_hamilton._runtime.run.plan_run import PlanRun
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._runtime.run.tasks import runs_waiting_for_this_task
from sdax_hamilton.errors import Failure, report_of
from sdax_hamilton.events import Event, ReleaseEnded, ReleaseStarted
from sdax_hamilton.plan import PreparedPlan

Fault = Literal["failure", "cancellation"]


class InjectedFailure(Exception):
    """What a drill raises in place of a node's call."""


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that went wrong under one fault."""

    problem: Literal["raised", "hung", "failed before the fault"]
    """The last is a node's own failure, which kept the drill from getting as far as `at`."""
    node: str
    """The resource, or the node that failed."""
    shutdown: str | None
    """The shutdown's name; `None` if it was the node that failed."""
    fault: Fault
    at: str | None
    """The node that the fault was injected in; `None` for after every node had finished."""
    exception: BaseException


@dataclass(frozen=True, slots=True, repr=False)
class CleanupReport:
    """What a drill found. It shows as a table in a notebook, and is true if `ok`."""

    findings: tuple[Finding, ...]
    runs: int

    @property
    def ok(self) -> bool:
        """Whether there are no findings."""
        return not self.findings

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return report_text(self)

    def __str__(self) -> str:
        return for_any_stream(repr(self))

    def _repr_html_(self) -> str:
        return report_html(self)


async def check_cleanup(
    plan: PreparedPlan,
    *,
    inputs: Mapping[str, Any] | None = None,
    overrides: Mapping[str, Any] | None = None,
    timeout: float = 2.0,
) -> CleanupReport:
    """Really run the plan, twice for each node, and report the shutdowns that raise or hang.

    One run fails in place of the node's call, and the other is cancelled there. An acquisition
    hit that way counts as started, with no value. If an output is a resource, two more runs get
    their fault once every node has finished. No resource ever sees `error is None`, so
    transactions roll back; any other side effect of the nodes does happen.

    Args:
        plan: The plan to drill.
        inputs: As for `execute`.
        overrides: As for `execute`.
        timeout: Seconds after which a release counts as hung, and is given up.
            A shutdown with a longer timeout of its own gets that.
    """
    if not timeout > 0:
        raise ValueError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
    selection = plan._selection
    places: list[str | None] = list(selection.nodes)
    if any(name in selection.owners for name in selection.outputs):
        places.append(None)
    faults: tuple[Fault, ...] = ("failure", "cancellation")
    findings: list[Finding] = []
    drills: dict[int, _Drill] = {}

    def inject_faults(step: Step, inner: Call, run: Run, arguments: Arguments) -> Awaitable[Any]:
        drill = drills[run.number]
        return drill.strike(step, run) if step.node.name == drill.at else inner(run, arguments)

    layers = [lambda _step: inject_faults]
    program = compile_plan(replace(plan._setting, raises_first=False, added_layers=layers))
    for at in places:
        for fault in faults:
            run = plan._make_run(inputs, overrides, "execute", program)
            drills[run.number] = _Drill(run, fault, at, timeout)
            findings += await drills[run.number].findings()
            del drills[run.number]
    return CleanupReport(tuple(findings), len(places) * len(faults))


class _Drill:
    """One run with one fault."""

    def __init__(self, run: PlanRun, fault: Fault, at: str | None, timeout: float) -> None:
        self._run = run
        self._fault = fault
        self.at = at
        self._timeout = timeout
        self._has_struck = False
        self._timers: dict[tuple[str, tuple[int, ...]], threading.Timer] = {}
        """They are threads, since a release may block the loop."""
        self._error = (InjectedFailure if fault == "failure" else asyncio.CancelledError)(
            f"A drill's {fault}, " + (f"in node {at!r}." if at else "after the last node.")
        )
        run.doom(self._error, as_drill=True)
        run.bypass_cache(at)
        run.listeners.append(self._time_releases)

    async def findings(self) -> list[Finding]:
        run = self._run
        failed: tuple[Failure, ...] = ()
        live.watchers.append(self._doom_nested)
        try:
            await run.start_and_wait()
        except BaseExceptionGroup as group:
            report = report_of(group)
            failed = report.failures if report else ()
        finally:
            live.watchers.remove(self._doom_nested)
        return list(self._among(failed))

    def _doom_nested(self, run: PlanRun) -> None:
        if self._run in runs_waiting_for_this_task():
            run.doom(self._error, as_drill=True)

    async def strike(self, step: Step, run: Run) -> None:
        """Fail or hang in place of a node's call. `run` may be an item of the drilled run."""
        self._has_struck = True
        if step.node.cleanup:
            count_as_started(run, step)
        # Stopping first rules out retries, and a collector that would take the failure.
        self._run.stop(self._error)
        if self._fault == "failure":
            raise self._error
        await asyncio.Event().wait()

    def _time_releases(self, event: Event) -> None:
        if isinstance(event, ReleaseStarted):
            give_up = under_way[asyncio.current_task()].give_up
            timer = threading.Timer(self._patience(event.node), give_up, ["it is still running"])
            self._timers[event.node, event.item] = timer
            timer.start()
        elif isinstance(event, ReleaseEnded):
            self._timers.pop((event.node, event.item)).cancel()

    def _patience(self, name: str) -> float:
        cleanup = self._run.selection.nodes[name].cleanup
        return max(self._timeout, (cleanup.policy.timeout or 0) * 1.1 if cleanup else 0)

    def _among(self, failed: tuple[Failure, ...]) -> Iterator[Finding]:
        seen = set()
        for failure in failed:
            name = failure.node
            if name is None or (name, failure.phase) in seen or failure.exception is self._error:
                continue
            seen.add((name, failure.phase))
            if failure.phase == "run":
                if not self._has_struck:
                    yield self._finding("failed before the fault", name, failure.exception)
            elif isinstance(failure.exception, ReleaseGivenUp):
                hung = TimeoutError(f"still running after {self._patience(name):g} s")
                yield self._finding(
                    "hung", name, hung.with_traceback(failure.exception.__traceback__)
                )
            else:
                yield self._finding("raised", name, failure.exception)

    def _finding(self, problem: Any, name: str, error: BaseException) -> Finding:
        node = self._run.selection.nodes[name]
        shutdown = shutdown_name(node) if problem in ("raised", "hung") else None
        return Finding(problem, node.label, shutdown, self._fault, self.at, error)
