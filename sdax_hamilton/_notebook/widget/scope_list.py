"""What `%scopes` shows in a notebook."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ipywidgets

from sdax_hamilton._notebook.widget import markup
from sdax_hamilton._notebook.widget.cell_output import BUTTON, CellOutput
from sdax_hamilton._notebook.widget.painter import View
from sdax_hamilton._notebook.widget.watch import Watch
from sdax_hamilton._render.failures import report_html
from sdax_hamilton._run_view import RunView

MOST_ROWS = 20


class _Row(NamedTuple):
    watch: Watch
    label: Any
    close: Any
    abort: Any


class ScopeList(View):
    """A line and two buttons for each run that was open when the list was asked for."""

    def __init__(self, runs: Sequence[RunView], repaint: Callable[[], None]) -> None:
        self._output = output = CellOutput(repaint)
        self._rows = [self._row(Watch(run, record=False)) for run in runs[:MOST_ROWS]]
        lines = [output.make(ipywidgets.HBox, r.close, r.abort, r.label) for r in self._rows]
        output.stack("scopes", *lines)
        self._paint_rows()
        output.publish(self._html(), self._text())

    def paint(self) -> int:
        if not self.is_finished:
            self._paint_rows()
            if not any(row.watch.run or row.watch.is_acting for row in self._rows):
                self.finish()
        return self._output.take_message_count()

    def finish(self) -> None:
        if not self.is_finished:
            self._output.make_static(self._html(), self._text())
            self._rows.clear()
            self.is_finished = True

    def _row(self, watch: Watch) -> _Row:
        output = self._output
        close = output.button("Close", lambda: watch.act("close"), css=BUTTON)
        abort = output.button("Abort", lambda: watch.act("abort"), css=BUTTON)
        return _Row(watch, output.make(ipywidgets.HTML, css="margin:2px 0 0 8px"), close, abort)

    def _paint_rows(self) -> None:
        change = self._output.change
        for watch, label, close, abort in self._rows:
            change(close, disabled=not watch.may_close)
            change(abort, disabled=not watch.may_abort)
            change(label, value=_line(watch))

    def _html(self) -> str:
        return "".join(_line(row.watch) for row in self._rows)

    def _text(self) -> str:
        return "\n".join(markup.scope_text(row.watch.outputs, row.watch.run) for row in self._rows)


def _line(watch: Watch) -> str:
    line = markup.scope_line(watch.outputs, watch.run)
    report = watch.report
    return line + (report_html(report) if report else watch.notice and markup.remark(watch.notice))
