"""One run of a drill, with one fault."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Iterator
from typing import Any

from sdax_hamilton._render import shell_terms, tracebacks
from sdax_hamilton._render.drill import likeness
from sdax_hamilton._render.picture import shutdown_name
from sdax_hamilton._runtime.call.step import Arguments, Call, Step
from sdax_hamilton._runtime.resources.holder import count_as_started
from sdax_hamilton._runtime.run import live
from sdax_hamilton._runtime.run.giving_up import ReleaseGivenUp, under_way
from sdax_hamilton._runtime.run.plan_run import PlanRun
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._runtime.run.tasks import runs_waiting_for_this_task
from sdax_hamilton.errors import Failure, report_of
from sdax_hamilton.events import AttemptStarted, Event, ReleaseEnded, ReleaseStarted
from sdax_hamilton.testing.report import Fault, Finding, Problem


class InjectedFailure(Exception):
    """What a drill raises in place of a node's call."""


class Trial:
    """Strikes a run with its fault, and reads what came of it."""

    def __init__(self, run: PlanRun, fault: Fault, at: str | None, timeout: float) -> None:
        self._run = run
        self._fault = fault
        self._at = at
        self._timeout = timeout
        self._has_struck = False
        self._timers: dict[tuple[str, tuple[int, ...]], threading.Timer] = {}
        """They are threads, since a release may block the loop."""
        self.called: set[str] = set()
        """The nodes whose own code ran."""
        self.records: list[object] = []
        """They keep the resources alive, or the garbage collector would close what was left."""
        self._error = (asyncio.CancelledError if fault == "cancellation" else InjectedFailure)(
            f"A drill's {fault}, " + (f"in node {at!r}." if at else "after the last node.")
        )
        run.is_drill = True
        if fault != "success":
            run.doom(self._error, as_drill=True)
        run.listeners.append(self._on_event)

    async def findings(self) -> list[Finding]:
        """Make the run."""
        failed: tuple[Failure, ...] = ()
        live.watchers.append(self._doom_nested)
        try:
            await self._run.start_and_wait()
        except BaseExceptionGroup as group:
            report = report_of(group)
            failed = report.failures if report else ()
        finally:
            live.watchers.remove(self._doom_nested)
        found = list({likeness(each): each for each in self._among(failed)}.values())
        if self._at and not self._has_struck and not found:
            why = "no run came to it, as when a fan-out has no items. Use inputs that reach it."
            found.append(self.finding("never reached", self._at, AssertionError(why)))
        return found

    def call(self, step: Step, inner: Call, run: Run, arguments: Arguments) -> Awaitable[Any]:
        """The layer around each node's call. `run` may be an item of the drilled run."""
        if step.node.cleanup:
            self.records.append(run.records[step.node.label])
        return self._strike(step, run) if step.node.name == self._at else inner(run, arguments)

    def finding(
        self, problem: Problem, name: str | None, error: BaseException, place: str | None = None
    ) -> Finding:
        """Its place is the one given, or where the error was raised, or the function's start."""
        node = self._run.selection.nodes.get(name or "")  # A nested plan has names of its own.
        shutdown = shutdown_name(node) if node and problem in ("raised", "hung") else None
        if origin := tracebacks.origin(error):
            place = shell_terms.line_of(*origin)
        elif node and not place:
            function = shutdown and node.cleanup and node.cleanup.shutdown
            place = _start_of(function or node.origin or node.function)
        return Finding(
            problem, node.label if node else name, shutdown, self._fault, self._at, error, place
        )

    def _doom_nested(self, run: PlanRun) -> None:
        if self._fault != "success" and self._run in runs_waiting_for_this_task():
            run.doom(self._error, as_drill=True)

    async def _strike(self, step: Step, run: Run) -> None:
        self._has_struck = True
        if step.node.cleanup:
            count_as_started(run, step)
        # Stopping first rules out retries, and a collector that would take the failure.
        self._run.stop(self._error)
        if self._fault == "failure":
            raise self._error
        await asyncio.Event().wait()

    def _on_event(self, event: Event) -> None:
        if isinstance(event, AttemptStarted) and event.node != self._at:
            self.called.add(event.node)
        elif isinstance(event, ReleaseStarted):
            give_up = under_way[asyncio.current_task()].give_up
            timer = threading.Timer(self._patience(event.node), give_up, ["it is still running"])
            timer.name = "sdax drill timer"
            self._timers[event.node, event.item] = timer
            timer.start()
        elif isinstance(event, ReleaseEnded):
            self._timers.pop((event.node, event.item)).cancel()

    def _patience(self, name: str) -> float:
        cleanup = self._run.selection.nodes[name].cleanup
        return max(self._timeout, (cleanup.policy.timeout or 0) * 1.1 if cleanup else 0)

    def _among(self, failed: tuple[Failure, ...]) -> Iterator[Finding]:
        for failure in failed:
            name, error = failure.node, failure.exception
            if name is None or error is self._error:
                continue
            if isinstance(error, ReleaseGivenUp):
                hung = TimeoutError(f"still running after {self._patience(name):g} s")
                yield self.finding("hung", name, hung.with_traceback(error.__traceback__))
            elif failure.phase != "run":
                yield self.finding("raised", name, error)
            elif self._fault == "success":
                yield self.finding("failed", name, error)
            elif not self._has_struck:
                yield self.finding("failed before the fault", name, error)


def _start_of(function: Any) -> str | None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return shell_terms.line_of(code.co_filename, code.co_firstlineno) if code else None
