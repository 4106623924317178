"""One run as the notebook sees it from any thread, and what its buttons do."""

import time
from concurrent.futures import Future

from sdax_hamilton._history import History
from sdax_hamilton._notebook.kernel import uncaught
from sdax_hamilton._plain_text import describe
from sdax_hamilton._run_view import Command, RunView
from sdax_hamilton.errors import Report, report_of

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
        self._last_report: Report | None = None
        self._action: Future[None] | None = None
        self._clicked_at = -_DOUBLE_CLICK
        self.history.at_end = self._let_go
        if not record:
            run.listen(self.history.record)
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
        return run.release_order if run else []

    @property
    def is_in_block(self) -> bool:
        """Whether an `async with` block owns the run, so that a click may only abort it."""
        run = self.run
        return run is not None and run.is_in_block

    @property
    def may_close(self) -> bool:
        """Whether a click may now end the run as a success."""
        return self.may("close")

    @property
    def may_abort(self) -> bool:
        """Whether a click may now abort the run."""
        return self.may("abort")

    @property
    def is_aborting(self) -> bool:
        """Whether a click has asked for an abort, and the run has not ended yet."""
        run = self.run
        return run is not None and run.is_aborting

    @property
    def was_just_clicked(self) -> bool:
        """Whether a click now would be the second of a double click."""
        return time.monotonic() - self._clicked_at < _DOUBLE_CLICK

    @property
    def is_acting(self) -> bool:
        """Whether what the last click began is still going on."""
        return self._action is not None

    def value_of(self, name: str) -> object:
        """As `RunView.value_of`, until the run ends."""
        if (run := self.run) is None:
            raise KeyError(name)
        return run.value_of(name)

    def may(self, command: Command, name: str | None = None) -> bool:
        """Whether the command's button should be enabled. `name` is a node's."""
        run = self.run
        is_too_soon = self.was_just_clicked and command not in ("abort", "give up")
        return run is not None and not is_too_soon and run.can(command, name)

    def act(self, command: Command, name: str | None = None) -> None:
        """Take a click, on any thread. One whose button should be disabled by now does nothing.

        Nothing printed during a click reaches a cell, so its errors are kept for the display.
        """
        run = self.run
        if run and not run.loop.is_running():
            self.notice = "The event loop of this scope is not running."
        elif run and self.may(command, name):
            self._clicked_at, self.notice = time.monotonic(), ""
            self._action = run.ask(command, name)
            self._action.add_done_callback(self._note_outcome)

    def _note_outcome(self, action: Future[None]) -> None:
        error = None if action.cancelled() else action.exception()
        if error is not None and report_of(error):
            uncaught.remember(error)
            self.failed_clicks += 1
        elif error is not None:
            self.notice = describe(error)
        if self._action is action:
            self._action = None

    def _let_go(self) -> None:
        if self.run:
            self._last_report = self.run.report()
            self.run = None
