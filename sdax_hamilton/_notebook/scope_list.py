"""What `%scopes` shows in a notebook."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ipywidgets

from sdax_hamilton._notebook import pages
from sdax_hamilton._notebook.output import Output
from sdax_hamilton._notebook.watch import Action, Remote
from sdax_hamilton._render.failures import report_html
from sdax_hamilton._runtime.plan_run import PlanRun
from sdax_hamilton.scope import Scope

MOST_ROWS = 20


class _Row(NamedTuple):
    remote: Remote
    label: Any
    close: Any
    abort: Any


class ScopeList:
    """A line and two buttons for each run that was open when the list was asked for."""

    def __init__(self, runs: Sequence[PlanRun], nudge: Callable[[], None]) -> None:
        self.is_finished = False
        self._nudge = nudge
        self._output = output = Output()
        self._rows = [self._row(Remote(run)) for run in runs[:MOST_ROWS]]
        lines = [output.make(ipywidgets.HBox, r.close, r.abort, r.label) for r in self._rows]
        output.stack("scopes", *lines)
        self._paint_rows()
        output.publish(self._html(), self._text())

    def paint(self) -> int:
        """Send whatever is out of date, and return how many messages that took."""
        if not self.is_finished:
            self._paint_rows()
            if not any(row.remote.run or row.remote.is_acting for row in self._rows):
                self.finish()
        return self._output.take_message_count()

    def finish(self) -> None:
        """Leave static output in place of the widget."""
        if not self.is_finished:
            self._output.make_static(self._html(), self._text())
            self._rows.clear()
            self.is_finished = True

    def _row(self, remote: Remote) -> _Row:
        def button(label: str, action: Action) -> Any:
            def click(_button: object) -> None:
                remote.act(action)
                self._nudge()

            made = self._output.make(ipywidgets.Button, css=css, description=label)
            made.on_click(click)
            return made

        css = "width:80px;flex:0 0 auto"
        label = self._output.make(ipywidgets.HTML, css="margin:2px 0 0 8px")
        return _Row(remote, label, button("Close", Scope.aclose), button("Abort", Scope.abort))

    def _paint_rows(self) -> None:
        change = self._output.change
        for remote, label, close, abort in self._rows:
            run = remote.run
            may_close = run and run.is_idle() and not (run.stopping or remote.is_resting)
            change(close, disabled=not may_close)
            change(abort, disabled=run is None or run.settled or remote.is_resting)
            change(label, value=_line(remote))

    def _html(self) -> str:
        return "".join(_line(row.remote) for row in self._rows)

    def _text(self) -> str:
        return "\n".join(pages.scope_text(row.remote.outputs, row.remote.run) for row in self._rows)


def _line(remote: Remote) -> str:
    line = pages.scope_line(remote.outputs, remote.run)
    report = remote.report
    return line + (report_html(report) if report else remote.notice and pages.remark(remote.notice))
