"""What `%scopes` shows in a notebook, as does a cell that opens what another still holds."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ipywidgets
from markupsafe import Markup

from sdax_hamilton._notebook.kernel import scope_names
from sdax_hamilton._notebook.widget import markup
from sdax_hamilton._notebook.widget.cell_output import BUTTON, CellOutput
from sdax_hamilton._notebook.widget.painter import View
from sdax_hamilton._notebook.widget.watch import Watch
from sdax_hamilton._plain_text import one_line
from sdax_hamilton._render import style
from sdax_hamilton._render.failures import report_html
from sdax_hamilton._render.style import AMBER, FAINT, panel, span, state_pill, tag
from sdax_hamilton._run_view import Command, RunView

MOST_ROWS = 20

_BUTTONS: dict[Command, str] = {"close": "Close", "abort": "Abort", "give up": "Give up"}


class _Row(NamedTuple):
    watch: Watch
    variables: list[str]
    cell: str
    label: Any
    buttons: dict[Command, Any]


class ScopeList(View):
    """A line and its buttons for each run that was open when the list was asked for."""

    def __init__(
        self, runs: Sequence[RunView], repaint: Callable[[], None], warning: str = ""
    ) -> None:
        self._output = output = CellOutput(repaint)
        self._warning = warning
        self._rows = [self._row(run) for run in runs[:MOST_ROWS]]
        lines = [output.make(ipywidgets.HBox, *r.buttons.values(), r.label) for r in self._rows]
        heading = [output.make(ipywidgets.HTML, value=self._heading())] if warning else []
        output.stack("scopes", *heading, *lines)
        self._saved: object = None
        self.paint()

    def paint(self) -> int:
        if self.is_finished:
            return self._output.take_message_count()
        for row in self._rows:
            for command, button in row.buttons.items():
                self._output.change(button, disabled=not row.watch.may(command))
            self._output.change(row.label, value=_line(row))
        state = [(row.watch.history.status, _held(row)) for row in self._rows]
        if not any(row.watch.run or row.watch.is_acting for row in self._rows):
            self.finish()
        elif state != self._saved:
            self._saved = state
            self._output.publish(self._html(), self._text())
        return self._output.take_message_count()

    def finish(self) -> None:
        if not self.is_finished:
            self._output.make_static(self._html(), self._text())
            self._rows.clear()
            self.is_finished = True

    def _row(self, run: RunView) -> _Row:
        watch, output = Watch(run, record=False), self._output

        def button(command: Command, label: str) -> Any:
            is_urgent = command != "close"
            return output.button(label, lambda: watch.act(command), css=BUTTON, is_urgent=is_urgent)

        buttons = {command: button(command, label) for command, label in _BUTTONS.items()}
        label = output.make(ipywidgets.HTML, css="margin:2px 0 0 8px")
        return _Row(watch, scope_names.variables(run), scope_names.cell_words(run), label, buttons)

    def _heading(self) -> Markup:
        warning = span(f"color:{AMBER};font-weight:bold", "! ") + one_line(self._warning, 600)
        return panel("warning", warning) if self._warning else Markup()

    def _as_of(self) -> list[str]:
        return [style.as_of()] if any(row.watch.run for row in self._rows) else []

    def _html(self) -> Markup:
        return style.joined(
            [self._heading(), *map(_line, self._rows), *map(markup.remark, self._as_of())]
        )

    def _text(self) -> str:
        lines = (
            scope_names.line(row.watch.history.status, row.watch.outputs, _held(row), _where(row))
            for row in self._rows
        )
        return "\n".join(filter(None, [self._warning, *lines, *self._as_of()]))


def _held(row: _Row) -> list[str]:
    run = row.watch.run
    return run.held if run else []


def _where(row: _Row) -> str:
    run = row.watch.run
    return scope_names.whereabouts(run, row.variables) if run else f"from {row.cell}"


def _line(row: _Row) -> Markup:
    watch, aside = row.watch, f"{FAINT};margin-left:12px"
    status = watch.history.status
    parts: list[str] = [
        state_pill("closing", "aborting") if watch.is_aborting else state_pill(status),
        " ",
        tag("b", markup.names(watch.outputs, 4)),
        span(aside, one_line(_where(row))),
    ]
    if held := _held(row):
        parts.append(span(aside, "holding ", markup.names(held, 6)))
    report, notice = watch.report, watch.notice
    below = report_html(report) if report else markup.remark(notice) if notice else ""
    return panel("scope", style.joined(parts), "padding:3px 0") + below
