"""One run as the notebook sees it from any thread, and what its buttons do."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

from sdax_hamilton._history import History
from sdax_hamilton._notebook import uncaught
from sdax_hamilton._plain_text import describe
from sdax_hamilton._runtime.plan_run import PlanRun
from sdax_hamilton.errors import Report, report_of
from sdax_hamilton.events import Event, ReleaseStarted, RunEnded
from sdax_hamilton.scope import Scope

Action = Callable[[Scope], Awaitable[Any]]

_DOUBLE_CLICK = 0.4
"""Seconds for which the buttons rest after a click, so that a double click never steps twice."""


class Remote:
    """Acts on a run, and keeps what failed. It lets go of the run and its values at the end."""

    def __init__(self, run: PlanRun, history: History | None = None) -> None:
        self.run: PlanRun | None = run
        self.outputs = run.selection.outputs
        self.history = history or History(run.selection)
        self.notice = ""
        """Why the last click was refused."""
        self.failed_clicks = 0
        self.verdicts: dict[str, str | None] = {}
        """The `error` that each shutdown was given, in words."""
        self._last_report: Report | None = None
        self._action: Future[None] | None = None
        self._clicked_at = -_DOUBLE_CLICK
        run.listeners.append(self._listen)
        if run.closed:  # On another thread, just now.
            self.run = None

    @property
    def report(self) -> Report | None:
        """What has failed so far, if anything."""
        run = self.run
        return (run and _report_of(run, {})) or self._last_report

    @property
    def release_order(self) -> list[str]:
        """As `Scope.release_order`."""
        run = self.run
        return Scope(run, self.history).release_order if run else []

    @property
    def is_resting(self) -> bool:
        """Whether a click now would be the second of a double click."""
        return time.monotonic() - self._clicked_at < _DOUBLE_CLICK

    @property
    def is_acting(self) -> bool:
        """Whether what the last click began is still going on."""
        return self._action is not None and not self._action.done()

    def act(self, action: Action) -> None:
        """Do it on the run's loop. A click can come on any thread, and prints reach no cell."""
        run = self.run
        if run is None or self.is_resting:
            return
        self._clicked_at, self.notice = time.monotonic(), ""
        if run.loop.is_running():
            self._action = asyncio.run_coroutine_threadsafe(self._act(run, action), run.loop)
        else:
            self.notice = "The event loop of this scope is not running."

    async def _act(self, run: PlanRun, action: Action) -> None:
        try:
            await action(Scope(run, self.history))
        except BaseException as error:
            if report_of(error):
                uncaught.remember(error)
                self.failed_clicks += 1
            else:
                self.notice = describe(error)

    def _listen(self, event: Event) -> None:
        if type(event) is ReleaseStarted:
            self.verdicts[event.node] = None if event.reason is None else describe(event.reason)
        elif type(event) is RunEnded and self.run:
            self._last_report = _report_of(self.run, self.run.plain_results())
            self.run = None


class Watch(Remote):
    """A remote with a history that follows the run."""

    def __init__(self, run: PlanRun, history: History | None = None) -> None:
        """With no `history`, the run must not have started."""
        super().__init__(run, history or _history_of(run))
        self.program = run.program
        self.now = run.loop.time

    def refresh(self) -> None:
        """Bring the history up to date, if events alone do not."""


def _history_of(run: PlanRun) -> History:
    """The one that a scope keeps for itself, or else a new one."""
    for listener in run.listeners:
        if isinstance(owner := getattr(listener, "__self__", None), History):
            return owner
    history = History(run.selection)
    run.listeners.append(history.record)
    return history


def _report_of(run: PlanRun, results: dict[str, Any]) -> Report | None:
    if not (failures := list(run.failures)):
        return None
    failures.sort(key=lambda failure: failure.exception is not run.error)
    return Report(tuple(failures), results, run.holdings())
