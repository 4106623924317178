"""The explorer of a run: it adds buttons and tabs, and leaves static HTML when the run closes."""

import time
from collections.abc import Mapping
from functools import partial
from typing import Any, get_args

from markupsafe import Markup

from sdax_hamilton._notebook.widget import markup
from sdax_hamilton._notebook.widget.buttons import Button, button
from sdax_hamilton._notebook.widget.cell_displays import Display
from sdax_hamilton._notebook.widget.cell_output import CellOutput
from sdax_hamilton._notebook.widget.explorer import Explorer
from sdax_hamilton._notebook.widget.graph_pane import GraphPane, layout_of_plan
from sdax_hamilton._notebook.widget.painter import Painter
from sdax_hamilton._notebook.widget.watch import Watch
from sdax_hamilton._render.drawing import Subject, image_html
from sdax_hamilton._render.failures import failures_html
from sdax_hamilton._render.paints import Progress
from sdax_hamilton._render.states import SLOW
from sdax_hamilton._render.style import RULE, collapsible, panel
from sdax_hamilton._render.table import NOT_RECORDED, as_of, table_html, table_text
from sdax_hamilton._render.timeline import timeline
from sdax_hamilton._render.viewpoint import Viewpoint
from sdax_hamilton._run_view import Command

_TABS = ("Resources", "Timeline", "Failures")
_MOST_NODES_UNASKED = 60
"""A larger graph is laid out, and so saved, only on request: that would slow the run."""
_COPY_PAUSE = 5.0
"""Seconds by which the copy that a save keeps may lag behind a run."""


class Inspector(Explorer, Display):
    """Shows one run at a time. One that is being explored stays after its run has closed."""

    _failed_clicks: int
    _is_static: bool

    def __init__(self, watch: Watch, painter: Painter) -> None:
        self._has_cell_ended = False
        self._tab = _TABS[0]
        super().__init__(*self._take(watch), painter)
        self._output = CellOutput(self.wake)
        self._output.adopt(self.widget)
        self.paint()

    def show(self, watch: Watch) -> None:
        self.follow(*self._take(watch))

    def end_cell(self) -> None:
        self._has_cell_ended = True

    def paint(self) -> int:
        if self.watch.failed_clicks > self._failed_clicks:
            self._failed_clicks, self._tab = self.watch.failed_clicks, "Failures"
        if not self._is_static and (self._is_live() or self.is_in_use):
            messages = super().paint()
            self._refresh_copy()
            return messages + self._output.take_message_count()
        if self.graph.is_shown:
            self.graph.catch_up()
        if not (self.graph.is_busy and self._is_static):
            self._make_static()
        self.is_finished = not self.graph.is_busy
        return self._output.take_message_count()

    def finish(self) -> None:
        self._make_static()
        self.is_finished = True

    def _take(self, watch: Watch) -> tuple[Subject, GraphPane]:
        self.watch = watch
        self._failed_clicks = 0
        self._is_static = False
        self._copied: object = None
        self._copied_at = time.monotonic()
        history, run = watch.history, watch.run
        subject = Subject(
            history.selection,
            Viewpoint(),
            Progress(history),
            watch.value_of,
            run.loop if run else None,
        )
        first = partial(layout_of_plan, watch.plan_key, subject) if history.is_recorded else None
        is_small = len(history.nodes) <= _MOST_NODES_UNASKED
        return subject, GraphPane(subject, first, is_shown=is_small, may_hide=True)

    def _answer(self, message: Mapping[str, Any]) -> None:
        ask = message["ask"]
        if ask in get_args(Command):
            self.watch.act(ask, self.panel.name if ask == "release" else None)
            return
        if ask == "turn" and message["tab"] in _TABS:
            self._tab = message["tab"]
        super()._answer(message)

    def _is_live(self) -> bool:
        return super()._is_live() or self.watch.is_acting or not self._has_cell_ended

    def _state(self) -> tuple[object, ...]:
        watch = self.watch
        clicks = watch.was_just_clicked, watch.is_acting, watch.is_aborting, watch.notice
        return *super()._state(), *clicks, watch.is_in_block, self._has_cell_ended, self._tab

    def _heading(self) -> dict[str, Any]:
        watch = self.watch
        return {
            "html": markup.title(watch.outputs, self._aside()),
            "notice": watch.notice,
            "buttons": self._buttons() if watch.history.phase != "closed" else [],
        }

    def _aside(self) -> str:
        watch = self.watch
        if watch.is_aborting:
            return "aborting: nothing more will start or commit"
        if watch.history.phase != "open":
            return as_of(watch.history, watch.now(), live=True)
        if watch.is_in_block:
            return "in use by an async with block"
        order = watch.release_order
        return "next to release: " + markup.names(order[:1]) if order else ""

    def _buttons(self) -> list[Button]:
        watch = self.watch
        stop = "Cancel" if watch.history.phase in ("pending", "running") else "Abort"
        tip = "Cancel the releases under way, count them as failed, and let those beneath go"
        give_up = [button("give up", "Give up", tip, watch.may("give up"))]
        return [
            *(give_up if self._has_slow_release() else []),
            button("step", "Step", "Release the next resource, as a success", self._may("step")),
            button("close", "Close", "End as a success: shutdowns commit", self._may("close")),
            button("abort", stop, "End as a cancellation: they roll back", watch.may("abort")),
        ]

    def _has_slow_release(self) -> bool:
        spans = (each.latest("releasing") for each in self.watch.history.resources.values())
        latest = self.watch.now() - SLOW
        return any(span and span.end is None and span.start < latest for span in spans)

    def _node_buttons(self) -> list[Button]:
        name = self.panel.name
        if name not in self.watch.history.resources:
            return []
        tip = "Release it as a success, after whatever depends on it"
        return [button("release", "Release this", tip, self._may("release", name))]

    def _may(self, command: Command, name: str | None = None) -> bool:
        return self.watch.may(command, name) and not self.watch.is_acting

    def _page(self) -> dict[str, Any]:
        report = self.watch.report
        failures = self.watch.history.tolerated_count + (len(report.failures) if report else 0)
        tabs = {tab: tab for tab in _TABS}
        tabs["Failures"] += f" ({failures:,})" if failures else ""
        return {"tabs": tabs, "tab": (tab := self._tab), "html": self._html_of(tab, live=True)}

    def _html_of(self, tab: str, *, live: bool = False) -> Markup:
        history, now = self.watch.history, self.watch.now()
        if tab == "Resources":
            return table_html(history, now, live=live)
        if tab == "Failures":
            return failures_html(history, self.watch.report)
        if not history.is_recorded:
            return markup.remark(NOT_RECORDED)
        return timeline(history, now, live=live).html()

    def _refresh_copy(self) -> None:
        """At once when the run is at rest, and now and then in case the kernel dies before that."""
        history, now = self.watch.history, time.monotonic()
        is_at_rest = self._has_cell_ended and history.phase in ("open", "closed")
        is_due = is_at_rest or now - self._copied_at > _COPY_PAUSE or not self._output.is_shown
        state = history.version, history.phase == "closed" and (self._tab, self.graph.layout)
        if is_due and state != self._copied:
            self._copied, self._copied_at = state, now
            self._output.publish(*self._static())

    def _make_static(self) -> None:
        self._output.make_static(*self._static())
        self._is_static = True
        self._close_widget()

    def _static(self) -> tuple[Markup, str]:
        """The table, and for a run that has closed, its charts. A tree has source in it."""
        history, layout = self.watch.history, self.graph.layout
        html = markup.title(self.watch.outputs) + self._html_of("Resources")
        if self._tab == "Failures":
            html += self._html_of("Failures")
        elif history.tolerated_count:
            html += failures_html(history, None)
        if history.phase == "closed" and history.is_recorded:
            if layout:
                image = image_html(layout.painted(Progress(history)), layout.description)
                html += collapsible("Graph", image, is_open=False)
            is_open = self._tab == "Timeline"
            html += collapsible("Timeline", self._html_of("Timeline"), is_open=is_open)
        frame = f"padding:4px 12px 8px;border:{RULE};border-radius:8px"
        return panel("inspector", html, frame), table_text(history, self.watch.now())
