"""What the notebook may know of runs, and do to them. It is its one way into the runtime."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from sdax_hamilton._history import History
from sdax_hamilton._phase import RunPhase
from sdax_hamilton._runtime.run import ending, live
from sdax_hamilton._runtime.run.blocking import block_on
from sdax_hamilton._runtime.run.interrupts import guard_runs
from sdax_hamilton._runtime.run.live import abort_all, abort_everything
from sdax_hamilton._runtime.run.plan_run import PlanRun
from sdax_hamilton._runtime.run.tasks import runs_waiting_for_this_task
from sdax_hamilton.acquisition import Acquisition
from sdax_hamilton.errors import Report
from sdax_hamilton.events import Observer
from sdax_hamilton.scope import Scope

__all__ = ["abort_all", "abort_everything", "block_on", "guard_runs"]


class RunView:
    """One run, from any thread. It keeps the run's values alive, so drop it when the run ends."""

    def __init__(self, run: PlanRun) -> None:
        self._run = run
        self.number = run.number
        self.selection = run.selection
        self.loop = run.loop
        self.mode = run.mode
        self.is_drill = run.is_drill
        self.plan_key: object = run.program
        """The same object for every run of one plan, for as long as that plan lives."""

    @property
    def phase(self) -> RunPhase:
        """Where the run is in its life."""
        return self._run.phase

    @property
    def can_abort(self) -> bool:
        """False once cleanup has begun, since the shutdowns have then been given their `error`."""
        return not self._run.settled

    @property
    def block_task(self) -> "asyncio.Task[Any] | None":
        """The task whose `async with` block is using the resources."""
        block = self._run.block
        return block.task if block else None

    @property
    def records(self) -> Mapping[str, Acquisition[Any]]:
        """As `Scope.records`, but a copy, which the run's own thread cannot change."""
        return dict(self._run.records)

    def report(self) -> Report | None:
        """What has failed so far, with the root cause first."""
        run = self._run
        if not (failures := list(run.failures)):
            return None
        failures.sort(key=lambda failure: failure.exception is not run.error)
        results = run.plain_results() if run.closed else {}
        return Report(tuple(failures), results, tuple(run.holdings()))

    def history(self) -> History:
        """The history that a scope keeps, or else a new one. Ask before the run starts."""
        for listener in self._run.listeners:
            if isinstance(owner := getattr(listener, "__self__", None), History):
                return owner
        history = History(self.selection)
        self.listen(history.record)
        return history

    def listen(self, observer: Observer) -> None:
        """Add an observer. Added mid-run, it is sure only of `RunStopping` and `RunEnded`."""
        self._run.listeners.append(observer)

    def scope(self, history: History) -> Scope:
        """The commands that end the run or release a part of it."""
        return Scope(self._run, history)

    async def abort(self, reason: str) -> None:
        """As `Scope.abort`, with the reason that the cancellation will give."""

        async def abort_with_reason() -> None:
            self._run.abort(reason)
            await ending.abort(self._run)

        await ending.on_its_loop(self._run, "abort", abort_with_reason)


def live_runs() -> list[RunView]:
    """The runs of this process that have not ended, oldest first."""
    return [RunView(run) for run in list(live.runs.values())]


def live_run(number: int) -> RunView | None:
    """The run with that number, unless it has ended."""
    run = live.runs.get(number)
    return RunView(run) if run else None


def is_inside_a_run() -> bool:
    """Whether the current task works for a node or a shutdown."""
    return bool(runs_waiting_for_this_task())


def on_new_run(hook: Callable[[RunView], None]) -> Callable[[], None]:
    """Call the hook in the caller's task just before each run starts. Call the result to stop."""

    def watcher(run: PlanRun) -> None:
        hook(RunView(run))

    live.watchers.append(watcher)
    return partial(live.watchers.remove, watcher)
