"""One run as the notebook sees it from any thread, and what its buttons do."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

from sdax_hamilton._history import History
from sdax_hamilton._notebook.kernel import uncaught
from sdax_hamilton._plain_text import describe
from sdax_hamilton._run_view import RunView
from sdax_hamilton.errors import Report, report_of
from sdax_hamilton.events import Event, ReleaseStarted, RunEnded, RunStopping
from sdax_hamilton.scope import Scope

Action = Callable[[Scope], Awaitable[Any]]

_DOUBLE_CLICK = 0.4
"""Seconds for which a click disables the buttons, so that a double click never steps twice."""


class Watch:
    """Follows a run, acts on it, and keeps what failed. It lets go of the run when that ends."""

    def __init__(self, run: RunView, *, record: bool) -> None:
        """Only a run that has not started can be recorded. Any other shows just its phase."""
        self.run: RunView | None = run
        self.outputs = run.selection.outputs
        self.plan_key = run.plan_key
        self.now = run.loop.time
        self.history = run.history() if record else History(run.selection, joined_in=run.phase)
        self.notice = ""
        """Why the last click was refused."""
        self.failed_clicks = 0
        self.shutdown_errors: dict[str, str | None] = {}
        """The `error` that each shutdown was given, in words."""
        self._last_report: Report | None = None
        self._action: Future[None] | None = None
        self._clicked_at = -_DOUBLE_CLICK
        run.listen(self._listen)
        if run.phase == "closed":  # It ended on its own thread before the listener was added.
            self.run = None

    @property
    def report(self) -> Report | None:
        """What has failed so far, if anything."""
        run = self.run
        return (run and run.report()) or self._last_report

    @property
    def release_order(self) -> list[str]:
        """As `Scope.release_order`."""
        run = self.run
        return run.scope(self.history).release_order if run else []

    @property
    def is_in_block(self) -> bool:
        """Whether an `async with` block owns the run, so that a click may only abort it."""
        run = self.run
        return run is not None and (run.mode == "block" or run.block_task is not None)

    @property
    def may_close(self) -> bool:
        """Whether a click may now end the run as a success."""
        run = self.run
        return bool(run and run.phase == "open" and not (self.is_in_block or self.was_just_clicked))

    @property
    def may_abort(self) -> bool:
        """Whether a click may now abort the run."""
        run = self.run
        return bool(run and run.can_abort and not self.was_just_clicked)

    @property
    def was_just_clicked(self) -> bool:
        """Whether a click now would be the second of a double click."""
        return time.monotonic() - self._clicked_at < _DOUBLE_CLICK

    @property
    def is_acting(self) -> bool:
        """Whether what the last click began is still going on."""
        return self._action is not None and not self._action.done()

    def act(self, action: Action) -> None:
        """Do the action on the run's loop, since a click can arrive on any thread.

        Nothing printed during a click reaches a cell, so its errors are kept for the display.
        """
        run = self.run
        if run is None or self.was_just_clicked:
            return
        self._clicked_at, self.notice = time.monotonic(), ""
        if run.loop.is_running():
            self._action = asyncio.run_coroutine_threadsafe(self._act(run, action), run.loop)
        else:
            self.notice = "The event loop of this scope is not running."

    async def _act(self, run: RunView, action: Action) -> None:
        try:
            await action(run.scope(self.history))
        except BaseException as error:
            if report_of(error):
                uncaught.remember(error)
                self.failed_clicks += 1
            else:
                self.notice = describe(error)

    def _listen(self, event: Event) -> None:
        if not self.history.is_recorded and type(event) in (RunStopping, RunEnded):
            self.history.record(event)
        if type(event) is ReleaseStarted:
            error = event.reason
            self.shutdown_errors[event.node] = None if error is None else describe(error)
        elif type(event) is RunEnded and self.run:
            self._last_report = self.run.report()
            self.run = None
